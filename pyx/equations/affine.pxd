# y = x·W + b, and its diagonal form. Rows have room for whole vectors.

cimport simd
from cython cimport floating
from simd cimport Panels, lanes, load, store


cdef inline void affine(
    floating* y, Py_ssize_t y_stride, const floating* x, Py_ssize_t x_stride,
    const floating* bias, Panels[floating] weights, Py_ssize_t rows, Py_ssize_t inputs,
    Py_ssize_t outputs,
) noexcept nogil:
    """Vectors run along the outputs. `weights` is (inputs × outputs)."""
    simd.multiply(y, y_stride, bias, 0, simd.strided(x, x_stride, 1), weights, rows, inputs,
                  outputs, False)


cdef inline void rescale(
    floating* row, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t size, const floating* mean,
    const floating* factor, const floating* offset,
) noexcept nogil:
    """(x - mean)·factor + offset, in place."""
    cdef Py_ssize_t j
    for _ in range(rows):
        for j from 0 <= j < size by lanes(row):
            store(row + j, (load(row + j) - load(mean + j)) * load(factor + j) + load(offset + j))
        row += stride
