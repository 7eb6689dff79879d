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


cdef inline void affine_across_rows(
    floating* y, Py_ssize_t y_stride, const floating* x, const floating* ones,
    const floating* parameters, Py_ssize_t rows, Py_ssize_t inputs, Py_ssize_t outputs,
) noexcept nogil:
    """The transpose of `affine`, which fills every lane however few the outputs are.

    `x` is (inputs × rows) in panels, and `y` is (outputs × rows). `parameters` holds the weights,
    (outputs × inputs), and then the bias, which is the weight of one more input: `ones`.
    """
    simd.multiply_two(
        y, y_stride, <floating*>NULL, simd.term(parameters, inputs, x, inputs),
        simd.term(parameters + outputs * inputs, 1, ones, 1), outputs, rows, False)
