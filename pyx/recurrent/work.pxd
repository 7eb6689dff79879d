# One thread's working memory, for blocks of up to `rows` rows and `steps` steps.

from buffers cimport allocate_rows
from cython cimport floating
from recurrent.blocks cimport Series, Span, absent
from recurrent.sharing cimport fewest_rows
from recurrent.watch cimport Watch, count_work
from recurrent.weights cimport Direction, Net, output_width, whole_panels, widest_input

cdef enum:
    # Steps × rows whose gradients are gathered before they go into the weights' gradient.
    BACKWARD_ROWS = 96
    # Integer weights are small to read again, and a longer span's sums would crowd them out.
    QUANTIZED_SPAN_ROWS = 18

# Rows of gates are `gate_stride` apart, of units `unit_stride`, and of records `record_stride`.
cdef cppclass Work[T]:
    Watch* watch
    Py_ssize_t span_rows  # The steps × rows that `inputs` and `sums` have room for.
    T* inputs             # A span's inputs, with no gaps.
    T* sums               # A span's gates, before their activations.
    T* recurrent_sums     # The state's share of one step's gates, if the cell sums it apart.
    T* h                  # The state of the direction that is running.
    T* c                  # NULL for a cell that has none.
    T* records            # One step's records, or NULL if the cell needs none.
    Series[2] between     # One layer's outputs on their way to the next, or their gradients.
    # While taping, `inputs` and `records` keep every step of every direction, for the way back.
    bint taping
    Py_ssize_t tape_rows  # The steps × rows that each direction has on the tape; else 0.

# The way back's: each d_x is the loss's gradient for x.
cdef cppclass BackWork[T]:
    T* d_sums             # For up to BACKWARD_ROWS steps × rows.
    T* d_recurrent_sums   # Likewise. It is `d_sums` unless the cell sums the two apart.
    T* d_inputs           # Likewise, in rows of whole panels.
    T* d_output           # One step's, from the layer above.
    T* d_h                # From the step after.
    T* d_c
    T* d_reset_h          # For reset gate × h, in a GRU that resets before its product.


cdef inline int set_up_work(
    Work[floating]* work, list memory, const Net* net, Py_ssize_t rows, Py_ssize_t steps,
    bint has_output, bint taping, Watch* watch,
) except -1:
    cdef Py_ssize_t size = sizeof(floating), wide = output_width(net), spare
    cdef Py_ssize_t tapes = net.layers * net.directions
    work.watch, work.taping, work.tape_rows = watch, taping, 0
    work.span_rows = fewest_rows(net) if net.integers == NULL else QUANTIZED_SPAN_ROWS
    work.span_rows = min(max(rows, work.span_rows), rows * steps)
    work.sums = <floating*>allocate_rows(memory, work.span_rows, net.gate_stride, size)
    work.h = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    work.c = work.recurrent_sums = work.records = NULL
    if net.cell.state_parts == 2:
        work.c = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    if net.cell.sums_apart:
        work.recurrent_sums = <floating*>allocate_rows(memory, rows, net.gate_stride, size)

    if taping:
        work.tape_rows = steps * rows
        work.inputs = <floating*>allocate_rows(
            memory, work.tape_rows, tapes * widest_input(net), size)
        work.records = <floating*>allocate_rows(
            memory, work.tape_rows, tapes * net.record_stride, size)
    else:
        work.inputs = <floating*>allocate_rows(memory, work.span_rows, widest_input(net), size)
        if net.cell.sums_apart:
            work.records = <floating*>allocate_rows(memory, rows, net.record_stride, size)

    # One-way layers overwrite their input. Two-way layers take turns between two places, of which
    # the caller's output can be one.
    work.between[0] = work.between[1] = absent()
    if net.layers > 1:
        for spare in range(has_output, net.directions):
            work.between[spare] = Series(
                allocate_rows(memory, steps * rows, wide, size), rows * wide, wide, NULL)
    return 0


cdef inline int set_up_back_work(
    BackWork[floating]* back, list memory, const Net* net, Py_ssize_t rows, Py_ssize_t steps,
) except -1:
    cdef Py_ssize_t size = sizeof(floating), gathered = min(BACKWARD_ROWS, steps * rows)
    back.d_sums = <floating*>allocate_rows(memory, gathered, net.gate_stride, size)
    back.d_recurrent_sums = back.d_sums
    if net.cell.sums_apart:
        back.d_recurrent_sums = <floating*>allocate_rows(memory, gathered, net.gate_stride, size)
    back.d_inputs = <floating*>allocate_rows(
        memory, gathered, whole_panels(net, widest_input(net)), size)
    back.d_output = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    back.d_h = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    back.d_c = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    back.d_reset_h = <floating*>allocate_rows(memory, rows, net.unit_stride, size)
    return 0


cdef inline floating* inputs_of(
    const Net* net, const Direction* d, Work[floating]* work,
) noexcept nogil:
    return work.inputs + d.index * work.tape_rows * widest_input(net)


cdef inline floating* records_of(
    const Net* net, const Direction* d, Work[floating]* work,
) noexcept nogil:
    return work.records + d.index * work.tape_rows * net.record_stride


cdef inline Series place_after(
    const Net* net, Work[floating]* work, Py_ssize_t layer, Series y,
) noexcept nogil:
    """Where a layer's output, or its gradient, goes. `y` is the last layer's, if it has one."""
    if net.directions == 2 and (net.layers - layer) % 2 == 0:
        return work.between[1]
    if y.data != NULL or layer == net.layers - 1:
        return y
    return work.between[0]


cdef inline int count_span(
    Watch* watch, const Net* net, const Direction* d, Span span,
) except -1 nogil:
    # The activations cost about as much as 32 more inputs.
    return count_work(
        watch, span.steps * span.rows * (d.inputs + net.hidden + 32) * net.gate_stride)
