# Many sums of weight·x·xᵀ at once. Each queues its rows, to add them a tile at a time.

cimport numpy as cnp
cimport simd
from buffers cimport allocate, allocate_rows, round_up
from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memset
from simd cimport Vec, lanes, load, splat, store
from softmax.vectors cimport allocate_large, set_scaled

cdef enum:
    BAND = 6  # Rows of the upper triangle that one product covers.

cdef struct Grams:
    Py_ssize_t count     # Of sums.
    Py_ssize_t size      # Of x.
    Py_ssize_t stride    # `size`, in whole vectors.
    Py_ssize_t capacity  # Of each queue, in rows.
    double* sums         # (count × size × stride), right from the diagonal onwards.
    void* queues         # (count × capacity × stride): √weight·x, not yet in the sums.
    # Queues may hold floats, whose products take half the time. They pass through `band`.
    bint single
    float* band          # (BAND × stride)
    Py_ssize_t* lengths  # Of the queues.


cdef inline int allocate_grams(
    Grams* grams, list owner, Py_ssize_t count, Py_ssize_t size, bint single,
) except -1:
    cdef Py_ssize_t itemsize = 4 if single else 8
    grams.count, grams.size, grams.single = count, size, single
    grams.stride = round_up(size, simd.lanes_of(itemsize))
    grams.capacity = (128 if size < 48 else 256) // itemsize
    if single:
        grams.band = <float*>allocate_rows(owner, BAND, grams.stride, itemsize)
    grams.sums = <double*>allocate_large(owner, count * size * grams.stride, cnp.NPY_DOUBLE)
    memset(grams.sums, 0, count * size * grams.stride * sizeof(double))
    grams.queues = allocate_rows(owner, count, grams.capacity * grams.stride, itemsize)
    grams.lengths = <Py_ssize_t*>allocate(owner, count, sizeof(Py_ssize_t))
    return 0


cdef inline double* gram_row(const Grams* grams, Py_ssize_t which, Py_ssize_t i) noexcept nogil:
    return grams.sums + (which * grams.size + i) * grams.stride


cdef inline void scale_grams(const Grams* grams, double factor) noexcept nogil:
    cdef Py_ssize_t count = grams.count * grams.size * grams.stride
    if factor == 0:
        memset(grams.sums, 0, count * sizeof(double))
    else:
        set_scaled(grams.sums, factor, grams.sums, count)


cdef inline void add_products(
    const Grams* grams, Py_ssize_t which, const floating* queue,
) noexcept nogil:
    cdef Py_ssize_t i, j, r, start, rows, stride = grams.stride
    cdef double* sums
    cdef floating* out
    for i from 0 <= i < grams.size by BAND:
        start, rows = i - i % lanes(queue), min(<Py_ssize_t>BAND, grams.size - i)
        sums = gram_row(grams, which, i)
        out = <floating*>grams.band if grams.single else <floating*>sums
        simd.multiply(out + start, stride, <floating*>NULL if grams.single else out + start, stride,
                      simd.strided(queue + i, 1, stride), simd.row_major(queue + start, stride),
                      rows, grams.lengths[which], grams.size - start, False)
        if grams.single:
            for r in range(rows):
                for j in range(r * stride + start, (r + 1) * stride):
                    sums[j] += out[j]


cdef inline void flush_queue(const Grams* grams, Py_ssize_t which) noexcept nogil:
    cdef Py_ssize_t first = which * grams.capacity * grams.stride
    if grams.lengths[which] == 0:
        return
    if grams.single:
        add_products(grams, which, <const float*>grams.queues + first)
    else:
        add_products(grams, which, <const double*>grams.queues + first)
    grams.lengths[which] = 0


cdef inline void add_term(
    const Grams* grams, Py_ssize_t which, const double* x, double weight,
) noexcept nogil:
    """`x` has `stride` numbers, and zeros past `size`."""
    cdef Py_ssize_t j, stride = grams.stride
    cdef Py_ssize_t place = (which * grams.capacity + grams.lengths[which]) * stride
    cdef Vec[double] root = splat(sqrt(weight))
    for j from 0 <= j < stride by lanes(x):
        if grams.single:
            simd.store_as(<float*>grams.queues + place + j, load(x + j) * root)
        else:
            store(<double*>grams.queues + place + j, load(x + j) * root)
    grams.lengths[which] += 1
    if grams.lengths[which] == grams.capacity:
        flush_queue(grams, which)
