"""The primitives of csrc/ on whole arrays, so that each can be tested and timed alone."""

cimport numpy as cnp
cimport simd
from buffers cimport ANY, CACHE_LINE, allocate, data_of, real_type_of, round_up, size_of
from cython cimport floating
from simd cimport Vec, lanes, load, splat, store, value

import numpy as np

cnp.import_array()

VECTOR_BYTES = simd.VECTOR_BYTES
FUNCTIONS = ("exp", "log", "sigmoid", "tanh")


cdef void apply_in_place(int function, floating* values, Py_ssize_t count) noexcept nogil:
    cdef Vec[floating] x
    cdef Py_ssize_t _vector
    for _vector in range(count // lanes(values)):
        x = load(values)
        if function == 0:
            x = simd.exp(x)
        elif function == 1:
            x = simd.log(x)
        elif function == 2:
            x = value(simd.sigmoid(x))
        else:
            x = value(simd.tanh(x))
        store(values, x)
        values += lanes(values)


def apply(name, values):
    """One of FUNCTIONS on each element of a vector."""
    cdef Py_ssize_t count = size_of(values, 0)
    out = np.pad(values, (0, CACHE_LINE))
    cdef int real = real_type_of(out)
    cdef void* data = data_of(out, real, 1, ANY)
    if real == cnp.NPY_FLOAT:
        apply_in_place(<int>FUNCTIONS.index(name), <float*>data, count + CACHE_LINE)
    else:
        apply_in_place(<int>FUNCTIONS.index(name), <double*>data, count + CACHE_LINE)
    return out[:count]


cdef void add_product(
    floating* out, floating* left, floating* right, floating* panels,
    Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns, bint backwards,
) noexcept nogil:
    cdef Py_ssize_t stride = round_up(columns, CACHE_LINE)
    simd.pack(panels, simd.strided(right, columns, 1), depth, columns)
    simd.multiply(out, stride, out, stride, simd.strided(left, depth, 1),
                  simd.packed(panels, depth), rows, depth, columns, backwards)


def product(left, right, bint backwards=False):
    """`left @ right`, through the packing and the tiles."""
    cdef Py_ssize_t rows = size_of(left, 0), depth = size_of(left, 1), columns = size_of(right, 1)
    cdef int real = real_type_of(left)
    out = np.zeros((rows, round_up(columns, CACHE_LINE)), left.dtype)
    cdef list memory = []
    cdef void* panels = allocate(memory, depth * round_up(columns, CACHE_LINE), left.itemsize)
    cdef void* a = data_of(left, real, 2, rows, depth)
    cdef void* b = data_of(right, real, 2, depth, columns)
    cdef void* c = data_of(out, real, 2, rows)
    if real == cnp.NPY_FLOAT:
        add_product(<float*>c, <float*>a, <float*>b, <float*>panels,
                    rows, depth, columns, backwards)
    else:
        add_product(<double*>c, <double*>a, <double*>b, <double*>panels,
                    rows, depth, columns, backwards)
    return out[:, :columns]


def spin_multiply_adds(Py_ssize_t rounds, float factor):
    """Keep the multiply-add units full. Returns the float32 operations done, and their result."""
    cdef Vec[float] f = splat(factor)
    cdef Vec[float] sums[12]
    cdef Py_ssize_t _round, i
    for i in range(12):
        sums[i] = f * <double>i
    for _round in range(rounds):
        for i in range(12):
            sums[i] = sums[i] * f + f
    for i in range(1, 12):
        sums[0] = sums[0] + sums[i]
    return 2.0 * 12 * lanes(&factor) * rounds, simd.lane_sum(sums[0])
