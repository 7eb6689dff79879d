# A block of batch rows, its working memory, and the moves between that and users' arrays.

cdef enum:
    MOST_ROWS = 72
    # Steps × rows whose gradients are gathered before they go into the weights' gradient.
    BACKWARD_ROWS = 96
    # Multiply-adds between two looks for Ctrl-C: tens of milliseconds.
    WATCH_INTERVAL = 1_000_000_000

cdef Py_ssize_t[MOST_ROWS] IN_ORDER = list(range(MOST_ROWS))

# Rows are longest first, so those still running at any step come first.
cdef struct Block:
    Py_ssize_t count
    Py_ssize_t[MOST_ROWS] rows
    Py_ssize_t[MOST_ROWS] lengths

# A (steps, rows, features) array as a block sees it. In a state, a step is one direction's h or c.
cdef struct Series:
    void* data  # NULL if there is none.
    Py_ssize_t step_stride, row_stride
    const Py_ssize_t* rows

# Steps in a row for which the same rows are running.
cdef struct Span:
    Py_ssize_t first, steps, rows
    bint reverse

cdef struct Work:
    Py_ssize_t span_rows  # Room in `inputs` and `sums`.
    void* inputs
    void* sums
    void* recurrent_sums
    void* h
    void* c
    void* records
    Series[2] between     # Outputs of one layer on their way to the next.
    # For training only: the inputs and records of every step, and the gradients on their way back.
    bint taping
    Py_ssize_t tape_rows
    void* d_sums
    void* d_recurrent_sums
    void* d_inputs
    void* d_output
    void* d_h
    void* d_c
    # For a stack with a head.
    void* normalised
    void* last_state
    void* d_last_state
    void* features
    void* head_scratch
    # For `watch`.
    Py_ssize_t unwatched
    simd.FloatMode callers_mode
    atomic[int]* abandoned


class NotFinite(ValueError):
    """An input was NaN or infinite, or the state became so."""


class Abandoned(Exception):
    """Another thread of the same call failed."""


cdef Py_ssize_t fewest_rows(const Net* net) noexcept nogil:
    """The rows that repay a sweep over the weights, from the cache that holds them."""
    cdef Py_ssize_t size = (net.inputs + net.hidden) * net.columns * net.itemsize
    return 12 if size < 1 << 17 else 36 if size < 1 << 19 else MOST_ROWS


cdef inline Py_ssize_t widest_input(const Net* net) noexcept nogil:
    return max(net.inputs, net.directions * net.hidden if net.layers > 1 else 0)


cdef void fill_block(
    Block* block, Py_ssize_t number, Py_ssize_t blocks, Py_ssize_t batch, Py_ssize_t steps,
    const Py_ssize_t* order, const Py_ssize_t* lengths,
) noexcept nogil:
    """One of `blocks` even shares of a batch, whose rows `order` lists longest first."""
    cdef Py_ssize_t first = number * (batch // blocks) + min(number, batch % blocks), r
    block.count = batch // blocks + (number < batch % blocks)
    for r in range(block.count):
        block.rows[r] = order[first + r] if order != NULL else first + r
        block.lengths[r] = lengths[block.rows[r]] if lengths != NULL else steps


cdef int check_rows(
    const Py_ssize_t* order, Py_ssize_t count, const Py_ssize_t* lengths, Py_ssize_t batch,
    Py_ssize_t steps,
) except -1:
    cdef Py_ssize_t i, row, longest = steps
    for i in range(count if order != NULL or lengths != NULL else 0):
        row = order[i] if order != NULL else i
        if not 0 <= row < batch or (lengths != NULL and not 0 <= lengths[row] <= longest):
            raise ValueError("a kernel was given rows that are out of range or out of order")
        if lengths != NULL:
            longest = lengths[row]
    return 0


cdef Series series_of(
    object array, int real, Py_ssize_t steps, Py_ssize_t batch, Py_ssize_t width, bint writable,
) except *:
    cdef Series series = Series(
        data_of(array, real, 3, steps, batch, width, ANY, False, writable), 0, 0, &IN_ORDER[0])
    cdef Py_ssize_t itemsize = 4 if real == cnp.NPY_FLOAT else 8
    if array is not None:
        series.step_stride = cnp.PyArray_STRIDE(<cnp.ndarray>array, 0) // itemsize
        series.row_stride = cnp.PyArray_STRIDE(<cnp.ndarray>array, 1) // itemsize
    return series


cdef inline Series seen_by(Series series, const Block* block) noexcept nogil:
    series.rows = &block.rows[0]
    return series


cdef inline Series from_column(Series series, Py_ssize_t column, const Net* net) noexcept nogil:
    if series.data != NULL:
        series.data = <char*>series.data + column * net.itemsize
    return series


cdef enum Move:
    READ, WRITE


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
            place = (<floating*>series.data + time * series.step_stride
                     + series.rows[r] * series.row_stride)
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
    for part in range(net.state_parts):
        buffer = c if part else h
        if state.data != NULL:
            move_rows(move, state, block,
                      Span(part * net.layers * net.directions + index, 1, block.count, False),
                      buffer, net.unit_stride, net.hidden)
        elif move == READ:
            memset(buffer, 0, block.count * net.unit_stride * sizeof(floating))


cdef void clear_padding(
    const Net* net, Series series, const Block* block, Py_ssize_t steps, Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t r, step
    for r in range(block.count if series.data != NULL else 0):
        for step in range(block.lengths[r], steps):
            memset(<char*>series.data + net.itemsize
                   * (step * series.step_stride + series.rows[r] * series.row_stride),
                   0, width * net.itemsize)


cdef int refuse_not_finite() except -1 with gil:
    raise NotFinite


cdef int look_for_signals(Work* work) except -1 with gil:
    work.unwatched = 0
    if work.abandoned != NULL and work.abandoned.load():
        raise Abandoned
    simd.set_float_mode(work.callers_mode)  # A handler is the caller's code.
    PyErr_CheckSignals()
    simd.flush_denormals()
    return 0


cdef inline int watch(Work* work, const Net* net, Direction* d, Span span) except -1 nogil:
    """Count a span's work, and now and then let Ctrl-C in."""
    # The activations cost about as much as 32 more inputs.
    work.unwatched += span.steps * span.rows * (d.inputs + net.hidden + 32) * net.gate_stride
    return look_for_signals(work) if work.unwatched > WATCH_INTERVAL else 0


@cython.final
cdef class Workspace:
    """One thread's working memory, for blocks of up to `rows` rows and `steps` steps."""

    cdef Work work
    cdef list buffers
    cdef Py_ssize_t rows, steps, itemsize

    def __cinit__(self, Stack stack not None, Py_ssize_t rows, Py_ssize_t steps, bint has_output,
                  bint taping):
        cdef Net* net = &stack.net
        cdef Work* work = &self.work
        cdef Py_ssize_t wide = net.directions * net.hidden, spare
        self.buffers, self.rows, self.steps, self.itemsize = [], rows, steps, net.itemsize
        work.span_rows = min(max(rows, fewest_rows(net)), rows * steps)
        work.sums = self.allocate(work.span_rows, net.gate_stride)
        work.h = self.allocate(rows, net.unit_stride)
        if net.gru:
            work.recurrent_sums = self.allocate(rows, net.gate_stride)
        else:
            work.c = self.allocate(rows, net.unit_stride)

        # One-way layers overwrite their input. Two-way layers take turns between two places, of
        # which the caller's output can be one.
        for spare in range(has_output, min(net.layers, net.directions) if net.layers > 1 else 0):
            work.between[spare] = Series(
                self.allocate(steps * rows, wide), rows * wide, wide, &IN_ORDER[0])

        work.taping, work.tape_rows = taping, steps * rows
        if not taping:
            work.inputs = self.allocate(work.span_rows, widest_input(net))
            work.records = self.allocate(rows, record_stride(net)) if net.gru else NULL
            return
        work.inputs = self.allocate(work.tape_rows, net.layers * net.directions * widest_input(net))
        work.records = self.allocate(
            work.tape_rows, net.layers * net.directions * record_stride(net))
        rows_back = min(BACKWARD_ROWS, work.tape_rows)
        work.d_sums = self.allocate(rows_back, net.gate_stride)
        work.d_recurrent_sums = (
            self.allocate(rows_back, net.gate_stride) if net.gru else work.d_sums)
        work.d_inputs = self.allocate(rows_back, whole_panels(net, widest_input(net)))
        work.d_output = self.allocate(rows, net.unit_stride)
        work.d_h = self.allocate(rows, net.unit_stride)
        work.d_c = self.allocate(rows, net.unit_stride)

    cdef void* allocate(self, Py_ssize_t rows, Py_ssize_t stride) except NULL:
        if <double>rows * stride * self.itemsize > 2.0 ** (8 * sizeof(size_t) - 2):
            raise MemoryError(f"cannot allocate {rows} × {stride} numbers of working memory")
        cdef Buffer buffer = Buffer(rows * stride, self.itemsize)
        self.buffers.append(buffer)
        return buffer.data
