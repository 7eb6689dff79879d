# Gathering users' rows into blocks, and putting the results back.

cimport numpy as cnp
from cython cimport floating
from dense.stages cimport Stage, through_stages
from libc.string cimport memset
from simd cimport Vec, all_finite, copy_row, lanes, load, splat, store

cdef enum:
    BLOCK_ROWS = 48

# An array of shape (outer, inner, features). Strides count bytes.
cdef struct Grid:
    void* data
    Py_ssize_t outer_stride, inner_stride

# Places `first` to `end` of two grids, counted along the inner axis first.
cdef struct Job:
    Grid x, y
    Py_ssize_t inner, first, end
    const Py_ssize_t* lengths  # For each inner place, how many of the outer ones are real.


cdef inline Grid grid_of(cnp.ndarray array) noexcept:
    return Grid(
        cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1))


cdef inline void* place(Grid grid, Py_ssize_t outer, Py_ssize_t inner) noexcept nogil:
    return <char*>grid.data + outer * grid.outer_stride + inner * grid.inner_stride


cdef inline bint rows_are_finite(
    floating* block, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t size,
) noexcept nogil:
    cdef floating[64] seen
    cdef Py_ssize_t j, r
    cdef Vec[floating] total
    for j from 0 <= j < size by lanes(block):
        total = splat(<floating>0)
        for r in range(rows):
            total = load(block + r * stride + j) * 0.0 + total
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
    cdef Py_ssize_t outer = job.first // job.inner, inner = job.first % job.inner
    cdef floating* targets[BLOCK_ROWS]
    cdef floating* result
    while job.first < job.end:
        rows = 0
        while rows < room and job.first < job.end:
            targets[rows] = <floating*>place(job.y, outer, inner)
            if job.lengths == NULL or outer < job.lengths[inner]:
                copy_row(block + rows * stride, <floating*>place(job.x, outer, inner), inputs)
                rows += 1
            else:
                memset(targets[rows], 0, outputs * sizeof(floating))
            job.first, inner = job.first + 1, inner + 1
            if inner == job.inner:
                outer, inner = outer + 1, 0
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
