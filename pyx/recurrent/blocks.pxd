# A block of batch rows, and the moves between users' arrays and working memory.

cimport numpy as cnp
from buffers cimport ANY, data_of, itemsize_of
from cython cimport floating
from libc.string cimport memset
from recurrent.weights cimport Net
from simd cimport copy_row

cdef enum:
    MOST_ROWS = 72

# Rows are longest first, so those still running at any step come first.
cdef struct Block:
    Py_ssize_t count
    Py_ssize_t[MOST_ROWS] rows     # Their places in the batch.
    Py_ssize_t[MOST_ROWS] lengths

# A (steps, rows, features) array as a block sees it. In a state, a step is one direction's h or c.
cdef struct Series:
    void* data                     # NULL if there is none.
    Py_ssize_t step_stride, row_stride
    const Py_ssize_t* rows         # The array's row for each of the block's; NULL for 0, 1, 2…

# Steps in a row for which the same rows are running.
cdef struct Span:
    Py_ssize_t first, steps, rows
    bint reverse

cdef enum Move:
    READ
    WRITE


cdef inline void fill_block(
    Block* block, Py_ssize_t number, Py_ssize_t blocks, Py_ssize_t batch, Py_ssize_t steps,
    const Py_ssize_t* order, const Py_ssize_t* lengths,
) noexcept nogil:
    """One of `blocks` even shares of a batch, whose rows `order` lists longest first."""
    cdef Py_ssize_t first = number * (batch // blocks) + min(number, batch % blocks), r
    block.count = batch // blocks + (number < batch % blocks)
    for r in range(block.count):
        block.rows[r] = order[first + r] if order != NULL else first + r
        block.lengths[r] = lengths[block.rows[r]] if lengths != NULL else steps


cdef inline Series absent() noexcept nogil:
    return Series(NULL, 0, 0, NULL)


cdef inline Series series_of(
    object array, int real, Py_ssize_t steps, Py_ssize_t batch, Py_ssize_t width, bint writable,
) except *:
    if array is None:
        return absent()
    cdef void* data = data_of(array, real, 3, steps, batch, width, ANY, False, writable)
    return Series(data, cnp.PyArray_STRIDE(<cnp.ndarray>array, 0) // itemsize_of(real),
                  cnp.PyArray_STRIDE(<cnp.ndarray>array, 1) // itemsize_of(real), NULL)


cdef inline Series seen_by(Series series, const Block* block) noexcept nogil:
    series.rows = &block.rows[0]
    return series


cdef inline Series from_column(Series series, Py_ssize_t column, const Net* net) noexcept nogil:
    if series.data != NULL:
        series.data = <char*>series.data + column * net.itemsize
    return series


cdef inline Py_ssize_t offset_in(Series series, Py_ssize_t step, Py_ssize_t r) noexcept nogil:
    cdef Py_ssize_t row = series.rows[r] if series.rows != NULL else r
    return step * series.step_stride + row * series.row_stride


cdef inline void move_rows(
    Move move, Series series, const Block* block, Span span, floating* buffer, Py_ssize_t stride,
    Py_ssize_t width,
) noexcept nogil:
    """Between a span of a series and consecutive rows of a buffer.

    In reverse, each row starts from its own end.
    """
    cdef floating* place
    cdef Py_ssize_t step, r, time
    for step in range(span.first, span.first + span.steps):
        for r in range(span.rows):
            time = block.lengths[r] - 1 - step if span.reverse else step
            place = <floating*>series.data + offset_in(series, time, r)
            if move == READ:
                copy_row(buffer, place, width)
            else:
                copy_row(place, buffer, width)
            buffer += stride


cdef inline void move_state(
    Move move, const Net* net, Series state, const Block* block, Py_ssize_t index, floating* h,
    floating* c,
) noexcept nogil:
    """One direction's part of a state. An absent state reads as zero."""
    cdef Py_ssize_t part
    cdef floating* buffer
    for part in range(net.cell.state_parts):
        buffer = c if part else h
        if state.data != NULL:
            move_rows(move, state, block,
                      Span(part * net.layers * net.directions + index, 1, block.count, False),
                      buffer, net.unit_stride, net.hidden)
        elif move == READ:
            memset(buffer, 0, block.count * net.unit_stride * sizeof(floating))


cdef inline void clear_padding(
    const Net* net, Series series, const Block* block, Py_ssize_t steps, Py_ssize_t width,
) noexcept nogil:
    """Write zeros past each row's length."""
    cdef Py_ssize_t r, step
    if series.data == NULL:
        return
    for r in range(block.count):
        for step in range(block.lengths[r], steps):
            memset(<char*>series.data + net.itemsize * offset_in(series, step, r), 0,
                   width * net.itemsize)
