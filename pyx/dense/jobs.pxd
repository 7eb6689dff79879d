# Gathering users' rows into blocks, and putting the results back.

cimport numpy as cnp
from cython cimport floating
from dense.stages cimport Stage, through_stages
from libc.string cimport memset
from simd cimport Vec, all_finite, copy_row, lanes, load, splat, store

cdef enum:
    BLOCK_ROWS = 48
    NARROW_BAND = 16

# An array of shape (outer, inner, features). Strides count bytes.
cdef struct Grid:
    void* data
    Py_ssize_t outer_stride, inner_stride

# Places `first` to `end` of two grids. The inner axis is cut into bands, and places are counted
# along a band's width, then along the outer axis, and then band by band.
cdef struct Job:
    Grid x, y
    Py_ssize_t outer, inner, band  # Sizes.
    Py_ssize_t first, end
    const Py_ssize_t* lengths  # For each inner place, how many of the outer ones are real.

cdef struct Place:
    Py_ssize_t outer, inner
    Py_ssize_t band_start, band_end


cdef inline Grid grid_of(cnp.ndarray array) noexcept:
    return Grid(
        cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1))


cdef inline Py_ssize_t band_for(Grid x, Grid y, Py_ssize_t inner) noexcept:
    """Where a grid's memory runs along the outer axis, a narrow band keeps its lines in cache."""
    cdef bint x_along_outer = abs(x.outer_stride) < abs(x.inner_stride)
    cdef bint y_along_outer = abs(y.outer_stride) < abs(y.inner_stride)
    if x_along_outer and y_along_outer:
        return 1
    return NARROW_BAND if x_along_outer or y_along_outer else inner


cdef inline Place first_place(const Job* job) noexcept nogil:
    if job.first == 0:
        return Place(0, 0, 0, min(job.band, job.inner))
    cdef Py_ssize_t start = job.first // (job.outer * job.band) * job.band
    cdef Py_ssize_t width = min(job.band, job.inner - start), rest = job.first - start * job.outer
    return Place(rest // width, start + rest % width, start, start + width)


cdef inline void advance(Place* at, const Job* job) noexcept nogil:
    at.inner += 1
    if at.inner == at.band_end:
        at.outer += 1
        if at.outer == job.outer:
            at.outer, at.band_start = 0, at.band_end
            at.band_end = min(at.band_end + job.band, job.inner)
        at.inner = at.band_start


cdef inline void* row_at(Grid grid, Place at) noexcept nogil:
    return <char*>grid.data + at.outer * grid.outer_stride + at.inner * grid.inner_stride


cdef inline bint rows_are_finite(
    floating* block, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t size,
) noexcept nogil:
    cdef floating[64] seen
    cdef Py_ssize_t j, r
    cdef Vec[floating] x, total
    for j from 0 <= j < size by lanes(block):
        total = splat(<floating>0)
        for r in range(rows):
            x = load(block + r * stride + j)
            total = total + (x - x)
        store(&seen[0], total)
        if not all_finite(&seen[0], min(lanes(block), size - j)):
            return False
    return True


cdef inline bint work_through(
    const Stage* stages, Py_ssize_t count, Job job, floating* block, Py_ssize_t stride,
    Py_ssize_t room,
) noexcept nogil:
    """`block` holds two buffers of `room` rows. False if an input or output is not finite."""
    cdef Py_ssize_t inputs = stages[0].inputs, outputs = stages[count - 1].outputs, rows, r
    cdef Place at = first_place(&job)
    cdef floating* targets[BLOCK_ROWS]
    cdef floating* result
    while job.first < job.end:
        rows = 0
        while rows < room and job.first < job.end:
            targets[rows] = <floating*>row_at(job.y, at)
            if job.lengths == NULL or at.outer < job.lengths[at.inner]:
                copy_row(block + rows * stride, <floating*>row_at(job.x, at), inputs)
                rows += 1
            else:
                memset(targets[rows], 0, outputs * sizeof(floating))
            job.first += 1
            advance(&at, &job)
        if rows == 0:
            break
        if not rows_are_finite(block, stride, rows, inputs):
            return False
        result = through_stages(stages, count, block, block + room * stride, stride, rows)
        if not rows_are_finite(result, stride, rows, outputs):
            return False
        for r in range(rows):
            copy_row(targets[r], result + r * stride, outputs)
    return True
