# Many sums of weight·x·xᵀ at once. Each queues its rows, to add them a tile at a time.

cimport simd
from buffers cimport allocate, allocate_rows, round_up
from libc.math cimport sqrt
from libc.string cimport memset
from simd cimport Vec, lanes, load, splat, store
from softmax.vectors cimport set_scaled

cdef enum:
    BAND = 6  # Rows of the upper triangle that one product covers.

cdef struct Grams:
    Py_ssize_t count     # Of sums.
    Py_ssize_t size      # Of x.
    Py_ssize_t stride    # `size`, in whole vectors.
    Py_ssize_t capacity  # Of each queue, in rows.
    double* sums         # (count × size × stride), right from the diagonal onwards.
    double* queues       # (count × capacity × stride): √weight·x, not yet in the sums.
    Py_ssize_t* lengths  # Of the queues.


cdef inline int allocate_grams(
    Grams* grams, list owner, Py_ssize_t count, Py_ssize_t size,
) except -1:
    grams.count, grams.size, grams.stride = count, size, round_up(size, lanes(<double*>NULL))
    grams.capacity = 16 if size < 48 else 32
    grams.sums = <double*>allocate_rows(owner, count, size * grams.stride, sizeof(double))
    grams.queues = <double*>allocate_rows(
        owner, count, grams.capacity * grams.stride, sizeof(double))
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


cdef inline void flush_queue(const Grams* grams, Py_ssize_t which) noexcept nogil:
    cdef Py_ssize_t i, start, stride = grams.stride, length = grams.lengths[which]
    cdef double* queue = grams.queues + which * grams.capacity * stride
    cdef double* sums
    if length == 0:
        return
    for i from 0 <= i < grams.size by BAND:
        start = i - i % lanes(queue)
        sums = gram_row(grams, which, i) + start
        simd.multiply(sums, stride, sums, stride, simd.strided(queue + i, 1, stride),
                      simd.row_major(queue + start, stride),
                      min(<Py_ssize_t>BAND, grams.size - i), length, grams.size - start, False)
    grams.lengths[which] = 0


cdef inline void add_term(
    const Grams* grams, Py_ssize_t which, const double* x, double weight,
) noexcept nogil:
    """`x` has `stride` numbers, and zeros past `size`."""
    cdef Py_ssize_t j, stride = grams.stride
    cdef double* place = grams.queues + (which * grams.capacity + grams.lengths[which]) * stride
    cdef Vec[double] root = splat(sqrt(weight))
    for j from 0 <= j < stride by lanes(x):
        store(place + j, load(x + j) * root)
    grams.lengths[which] += 1
    if grams.lengths[which] == grams.capacity:
        flush_queue(grams, which)
