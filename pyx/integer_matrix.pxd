# A matrix of quantised weights, as the layers use it. integers.pyx makes it and multiplies by it.
# Only that module is built for each dot-product extension, so the call goes through a pointer.

from cpython.pycapsule cimport PyCapsule_GetPointer
from cython cimport floating
from libc.stdint cimport int32_t

cdef struct IntegerMatrix

# out = start + x·matrix, for columns `first` to `end`. A panel must start at `first`.
# Rows of `out` and `start` have room for whole vectors, and a `start_stride` of 0 is a bias.
ctypedef void (*IntegerMultiply)(
    const IntegerMatrix* matrix, float* out, Py_ssize_t out_stride, const float* start,
    Py_ssize_t start_stride, const float* x, Py_ssize_t x_stride, Py_ssize_t rows,
    Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil

cdef struct IntegerMatrix:
    IntegerMultiply multiply
    Py_ssize_t inputs, outputs
    void* panels
    float* scales        # What a weight of 1 stands for, in each output.
    int32_t* first_sums  # What each output's sum starts from.
    Py_ssize_t run       # The terms of one integer sum. A row's runs are added as floats.
    float input_limit    # The integer to which the largest magnitude in a row of x is rounded.
    float largest_input  # A row with a larger magnitude gives NaN.


cdef inline const IntegerMatrix* integer_matrix(
    object capsule, Py_ssize_t inputs, Py_ssize_t outputs,
) except NULL:
    """What `integers.pack` returned, which the caller keeps alive."""
    cdef IntegerMatrix* matrix = <IntegerMatrix*>PyCapsule_GetPointer(capsule, b"integer matrix")
    if matrix.inputs != inputs or matrix.outputs != outputs:
        raise ValueError("a kernel was given integer weights of the wrong shape")
    return matrix


cdef inline void multiply_quantized(
    const IntegerMatrix* matrix, floating* out, Py_ssize_t out_stride, const floating* start,
    Py_ssize_t start_stride, const floating* x, Py_ssize_t x_stride, Py_ssize_t rows,
    Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    """`matrix.multiply`, for callers written for both precisions. Only float32 layers get here."""
    matrix.multiply(matrix, <float*>out, out_stride, <const float*>start, start_stride,
                    <const float*>x, x_stride, rows, first, end, backwards)
