"""Products of float32 rows with int16 or int8 weights.

Each row is rounded to integers on a scale of its own, so no calibration is needed and no row
affects another. The sums are exact 32-bit integers, and become floats again as they are stored.
"""

cimport numpy as cnp
from buffers cimport ANY, CACHE_LINE, allocate, allocate_rows, data_of, round_up, size_of
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_New, PyCapsule_SetContext
from cpython.ref cimport Py_DECREF, Py_INCREF
from integer_matrix cimport IntegerMatrix, integer_matrix
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int8_t, int16_t, int32_t
from libc.stdlib cimport abs
from libc.string cimport memcpy
from simd cimport lanes

cnp.import_array()

cdef extern from "quantized.hpp" namespace "tinyml" nogil:
    float quantize_row[W](
        const W* like, void* integers, const float* row, Py_ssize_t depth, float limit)
    Py_ssize_t quantized_row_bytes[W](const W* like, Py_ssize_t depth)
    void pack_integers[W](
        W* panels, int32_t* first_sums, const W* weights, Py_ssize_t depth, Py_ssize_t columns)
    void multiply_integers[W](
        float* out, Py_ssize_t out_stride, const float* start, Py_ssize_t start_stride,
        const void* integers, const float* row_scales, const W* panels, const float* column_scales,
        const int32_t* first_sums, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t run,
        Py_ssize_t first, Py_ssize_t end, bint backwards)

ctypedef fused weight:
    int16_t
    int8_t

cdef enum:
    # Rounded rows wait on the stack: at most so many, in at most so many bytes.
    MOST_ROWS = 72
    ROUNDED_BYTES = 36 * 1024

FEWEST_INPUTS = 16  # A row fills the widest vector.
MOST_INPUTS = 16384  # A rounded row fits on the stack.


cdef inline void multiply(
    const weight* panels, const IntegerMatrix* matrix, float* out, Py_ssize_t out_stride,
    const float* start, Py_ssize_t start_stride, const float* x, Py_ssize_t x_stride,
    Py_ssize_t rows, Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    cdef char[ROUNDED_BYTES + CACHE_LINE] memory
    cdef char* rounded = &memory[0] + (-<size_t>&memory[0]) % CACHE_LINE
    cdef float[MOST_ROWS] row_scales
    cdef Py_ssize_t r, count, depth = matrix.inputs, row_bytes = quantized_row_bytes(panels, depth)
    cdef float largest, limit = matrix.input_limit
    while rows > 0:
        count = min(rows, <Py_ssize_t>MOST_ROWS)
        if count * row_bytes > ROUNDED_BYTES:
            count = ROUNDED_BYTES // row_bytes
        for r in range(count):
            largest = quantize_row(panels, rounded + r * row_bytes, x + r * x_stride, depth, limit)
            row_scales[r] = NAN if largest > matrix.largest_input else largest / limit
        multiply_integers(out, out_stride, start, start_stride, rounded, row_scales, panels,
                          matrix.scales, matrix.first_sums, count, depth, matrix.run, first, end,
                          backwards)
        out += count * out_stride
        start += count * start_stride
        x += count * x_stride
        rows -= count


cdef void multiply_int16(
    const IntegerMatrix* matrix, float* out, Py_ssize_t out_stride, const float* start,
    Py_ssize_t start_stride, const float* x, Py_ssize_t x_stride, Py_ssize_t rows,
    Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    multiply(<const int16_t*>matrix.panels, matrix, out, out_stride, start, start_stride, x,
             x_stride, rows, first, end, backwards)


cdef void multiply_int8(
    const IntegerMatrix* matrix, float* out, Py_ssize_t out_stride, const float* start,
    Py_ssize_t start_stride, const float* x, Py_ssize_t x_stride, Py_ssize_t rows,
    Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    multiply(<const int8_t*>matrix.panels, matrix, out, out_stride, start, start_stride, x,
             x_stride, rows, first, end, backwards)


cdef int fill(IntegerMatrix* matrix, const weight* weights, list memory) except -1:
    cdef Py_ssize_t j, k, first, total, heaviest = 0, depth = matrix.inputs
    if matrix.run != depth and (weight is int8_t or not 0 < matrix.run < depth or matrix.run % 2):
        raise ValueError("only int16 is summed in runs, of whole pairs")
    for j in range(matrix.outputs):
        for first from 0 <= first < depth by matrix.run:
            total = 0
            for k in range(first, min(first + matrix.run, depth)):
                total += abs(weights[j * depth + k])
            heaviest = max(heaviest, total)
    cdef int widest = 32767 if weight is int16_t else 127
    if not 1 <= matrix.input_limit <= min(widest, INT32_MAX // max(heaviest, 1)):
        raise ValueError("with this limit on the inputs, an integer sum could overflow")
    cdef Py_ssize_t columns = round_up(matrix.outputs, 2 * lanes(matrix.scales))
    matrix.multiply = &multiply_int16 if weight is int16_t else &multiply_int8
    matrix.panels = allocate_rows(memory, columns, round_up(depth, 4), sizeof(weight))
    matrix.first_sums = <int32_t*>allocate(memory, columns, sizeof(int32_t))
    pack_integers(<weight*>matrix.panels, matrix.first_sums, weights, depth, matrix.outputs)
    return 0


cdef void release_memory(object capsule) noexcept:
    Py_DECREF(<object>PyCapsule_GetContext(capsule))


def pack(cnp.ndarray weights not None, scales, int run, int input_limit, float largest_input):
    """An `IntegerMatrix`, from (outputs × inputs) `weights` and a scale for each output."""
    cdef list memory = []
    cdef IntegerMatrix* matrix = <IntegerMatrix*>allocate(memory, 1, sizeof(IntegerMatrix))
    matrix.outputs, matrix.inputs = size_of(weights, 0), size_of(weights, 1)
    matrix.run, matrix.input_limit, matrix.largest_input = run, input_limit, largest_input
    if matrix.outputs < 1 or not FEWEST_INPUTS <= matrix.inputs <= MOST_INPUTS:
        raise ValueError("a kernel was given integer weights of the wrong shape")
    matrix.scales = <float*>allocate(memory, round_up(matrix.outputs, CACHE_LINE), sizeof(float))
    memcpy(matrix.scales, data_of(<cnp.ndarray?>scales, cnp.NPY_FLOAT, 1, matrix.outputs),
           matrix.outputs * sizeof(float))
    if cnp.PyArray_TYPE(weights) == cnp.NPY_INT16:
        fill(matrix, <const int16_t*>data_of(weights, cnp.NPY_INT16, 2, ANY), memory)
    else:
        fill(matrix, <const int8_t*>data_of(weights, cnp.NPY_INT8, 2, ANY), memory)
    capsule = PyCapsule_New(matrix, b"integer matrix", release_memory)
    PyCapsule_SetContext(capsule, <void*>memory)
    Py_INCREF(memory)
    return capsule


def product(x, packed, Py_ssize_t outputs, bint backwards=False):
    """`x` times what `pack` returned, so that the tiles can be tested alone."""
    cdef Py_ssize_t rows = size_of(x, 0), depth = size_of(x, 1)
    cdef const IntegerMatrix* matrix = integer_matrix(packed, depth, outputs)
    cdef cnp.npy_intp[2] shape = [rows, round_up(outputs, CACHE_LINE)]
    out = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT, 0)
    cdef float* sums = <float*>cnp.PyArray_DATA(out)
    matrix.multiply(matrix, sums, shape[1], sums, shape[1],
                    <float*>data_of(x, cnp.NPY_FLOAT, 2, rows, depth), depth, rows, 0, outputs,
                    backwards)
    return out[:, :outputs]
