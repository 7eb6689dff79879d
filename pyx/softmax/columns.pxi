# Reading X where it lies, whatever its layout and type, and cutting its rows into shares.

from libc.stdint cimport int64_t, uint8_t

ctypedef fused source_t:
    double
    float
    int64_t
    int32_t
    uint8_t

cdef struct Column:
    const char* data
    Py_ssize_t stride  # In elements.
    int type_number, itemsize

cdef enum:
    SHARE_WORK = 2_000_000  # Multiply-adds: enough to hide the Python call that starts a share.
    MOST_SHARES = 64
    READ_WORK = 16  # Reading one number takes as long as this many multiply-adds.
    EXP_WORK = 50  # And so does one class's part of a row's softmax.


cdef inline Py_ssize_t blocks_for(Py_ssize_t rows) noexcept nogil:
    return (rows + BLOCK_ROWS - 1) // BLOCK_ROWS


cdef inline Py_ssize_t rows_in(Py_ssize_t block, Py_ssize_t rows) noexcept nogil:
    return min(<Py_ssize_t>BLOCK_ROWS, rows - block * BLOCK_ROWS)


cdef inline Py_ssize_t shares_for(double work, Py_ssize_t most) noexcept nogil:
    """A power of two where it can be, which the usual numbers of threads divide."""
    cdef Py_ssize_t shares = 1
    while 2 * shares <= min(most, <Py_ssize_t>MOST_SHARES) and 2.0 * shares * SHARE_WORK <= work:
        shares *= 2
    return shares


cdef inline (Py_ssize_t, Py_ssize_t) share_of(
    Py_ssize_t count, Py_ssize_t share, Py_ssize_t shares
) except *:
    if not 0 <= share < shares:
        raise ValueError("no such share")
    return count * share // shares, count * (share + 1) // shares


cdef void read_numbers(
    double* to, Py_ssize_t panel_stride, const source_t* source, Py_ssize_t stride, Py_ssize_t rows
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


@cython.final
cdef class Columns:
    """The columns of a matrix, or a list of vectors. Each has one of the types of `source_t`."""

    cdef readonly Py_ssize_t rows, features
    cdef readonly bint single  # All are float32.
    cdef object arrays
    cdef Buffer table

    def __cinit__(self, source):
        cdef bint listed = isinstance(source, list)
        self.arrays = tuple(source) if listed else source
        self.rows = size_of(source[0] if listed else source, 0)
        self.features = len(source) if listed else size_of(source, 1)
        self.table = Buffer(self.features, sizeof(Column))
        self.single = True
        cdef Column* columns = <Column*>self.table.data
        cdef cnp.ndarray array
        cdef Py_ssize_t j
        for j in range(self.features):
            if listed or j == 0:
                array = <cnp.ndarray?>(self.arrays[j] if listed else source)
                if (cnp.PyArray_NDIM(array) != 2 - listed or cnp.PyArray_DIM(array, 0) != self.rows
                        or not cnp.PyArray_ISBEHAVED_RO(array)):
                    raise ValueError("a kernel was given an array of the wrong shape or layout")
                columns[j].data = <char*>cnp.PyArray_DATA(array)
                columns[j].itemsize = cnp.PyArray_ITEMSIZE(array)
                columns[j].stride = cnp.PyArray_STRIDE(array, 0) // columns[j].itemsize
                columns[j].type_number = readable_type(array)
                self.single &= columns[j].type_number == cnp.NPY_FLOAT
            else:
                columns[j] = columns[0]
                columns[j].data += j * cnp.PyArray_STRIDE(array, 1)

    cdef (const char*, Py_ssize_t) bytes_of(self, Py_ssize_t block) noexcept nogil:
        """Where a block lies and its size, to fetch it early. 0 unless rows follow one another."""
        cdef Column column = (<Column*>self.table.data)[0]
        cdef Py_ssize_t size = BLOCK_ROWS * self.features * column.itemsize
        if column.stride != self.features or (block + 1) * BLOCK_ROWS > self.rows:
            return column.data, 0
        return column.data + block * size, size

    cdef void read(
        self, double* to, Py_ssize_t panel_stride, Py_ssize_t j, Py_ssize_t block
    ) noexcept nogil:
        """A block of column j, as panels of doubles. The last row is repeated to fill its panel."""
        cdef Column column = (<Column*>self.table.data)[j]
        cdef Py_ssize_t start = block * BLOCK_ROWS * column.stride, rows = rows_in(block, self.rows)
        # The next block's columns may be interleaved: each read then fetches its part of them all.
        cdef Py_ssize_t ahead = start + BLOCK_ROWS * column.stride
        if column.stride == self.features:
            ahead += j * (BLOCK_ROWS - 1)
        if column.stride in (1, self.features):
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


cdef int readable_type(cnp.ndarray array) except -1:
    cdef int known, found = cnp.PyArray_TYPE(array)
    for known in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT, cnp.NPY_INT64, cnp.NPY_INT32, cnp.NPY_UINT8,
                  cnp.NPY_BOOL):
        if found == known or cnp.PyArray_EquivTypenums(found, known):
            return known
    raise ValueError("a kernel was given an array of a type that it cannot read")
