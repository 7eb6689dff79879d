# Reading X where it lies, whatever its layout and type.

cimport numpy as cnp
cimport simd
from libc.stdint cimport int32_t, int64_t, uint8_t
from simd cimport lanes, store
from softmax.blocks cimport BLOCK_ROWS, rows_in

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    uint8_t

cdef struct Column:
    const char* data
    Py_ssize_t stride  # In elements.
    int type_number, itemsize

cdef struct Source:
    Py_ssize_t rows, features
    Column* columns


cdef inline int readable_type(cnp.ndarray array) except -1:
    cdef int known, found = cnp.PyArray_TYPE(array)
    for known in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT, cnp.NPY_INT64, cnp.NPY_INT32, cnp.NPY_UINT8,
                  cnp.NPY_BOOL):
        if found == known or cnp.PyArray_EquivTypenums(found, known):
            return known
    raise ValueError("a kernel was given an array of a type that it cannot read")


cdef inline void read_numbers(
    double* to, Py_ssize_t panel_stride, const number* source, Py_ssize_t stride, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t i, _panel, n = lanes(to), rest = rows % (2 * n)
    for _panel in range(rows // (2 * n)):
        store(to, simd.gather(to, source, stride))
        store(to + n, simd.gather(to, source + n * stride, stride))
        to += panel_stride
        source += 2 * n * stride
    if rest:
        for i in range(2 * n):
            to[i] = source[min(i, rest - 1) * stride]


cdef inline void read_column(
    const Source* source, double* to, Py_ssize_t panel_stride, Py_ssize_t j, Py_ssize_t block,
) noexcept nogil:
    """A block of column j, as panels of doubles. The last row is repeated to fill its panel."""
    cdef Column column = source.columns[j]
    cdef Py_ssize_t start = block * BLOCK_ROWS * column.stride, rows = rows_in(block, source.rows)
    # The next block's columns may be interleaved: each read then fetches its part of them all.
    cdef Py_ssize_t ahead = start + BLOCK_ROWS * column.stride
    if column.stride == source.features:
        ahead += j * (BLOCK_ROWS - 1)
    if column.stride in (1, source.features):
        simd.prefetch_row(column.data + ahead * column.itemsize, BLOCK_ROWS * column.itemsize)
    if column.type_number == cnp.NPY_DOUBLE:
        read_numbers(to, panel_stride, <const double*>column.data + start, column.stride, rows)
    elif column.type_number == cnp.NPY_FLOAT:
        read_numbers(to, panel_stride, <const float*>column.data + start, column.stride, rows)
    elif column.type_number == cnp.NPY_INT64:
        read_numbers(to, panel_stride, <const int64_t*>column.data + start, column.stride, rows)
    elif column.type_number == cnp.NPY_INT32:
        read_numbers(to, panel_stride, <const int32_t*>column.data + start, column.stride, rows)
    else:
        read_numbers(to, panel_stride, <const uint8_t*>column.data + start, column.stride, rows)


cdef inline void prefetch_block(
    const Source* source, Py_ssize_t block, Py_ssize_t first, Py_ssize_t rows,
) noexcept nogil:
    """Asks early for some rows of a block, if X's rows follow one another."""
    cdef Column column = source.columns[0]
    cdef Py_ssize_t row_bytes = source.features * column.itemsize
    if column.stride == source.features and (block + 1) * BLOCK_ROWS <= source.rows:
        simd.prefetch_row(column.data + (block * BLOCK_ROWS + first) * row_bytes, rows * row_bytes)
