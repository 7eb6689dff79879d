# Backpropagation through time, for one block of rows whose forward run was taped.

from cython cimport floating
from libc.string cimport memset
from recurrent.blocks cimport (
    READ, WRITE, Block, Series, Span, absent, from_column, move_rows, move_state,
)
from recurrent.cells.activations cimport Usual, is_usual
from recurrent.cells.dispatch cimport add_recurrent_gradient, step_back
from recurrent.products_back cimport add_bias_gradient, add_weight_gradient, back_to_inputs
from recurrent.weights cimport Direction, Net, direction_of, whole_panels
from recurrent.work cimport (
    BACKWARD_ROWS, BackWork, Work, count_span, inputs_of, place_after, records_of,
)


cdef inline void span_before(Span* span, const Block* block) noexcept nogil:
    """Move to the steps just before these, as many as can be gathered."""
    while span.rows < block.count and block.lengths[span.rows] >= span.first:
        span.rows += 1
    cdef Py_ssize_t next_row_ends = block.lengths[span.rows] if span.rows < block.count else 0
    span.steps = min(BACKWARD_ROWS // span.rows, span.first - next_row_ends)
    span.first -= span.steps


cdef inline void pass_to_inputs(
    const Net* net, const Direction* d, const Block* block, Span span, Series d_x,
    BackWork[floating]* back,
) noexcept nogil:
    cdef Py_ssize_t stride = whole_panels(net, d.inputs)
    cdef floating* start = NULL
    if d.reverse:  # It comes second, and adds to what the first direction wrote.
        start = back.d_inputs
        move_rows(READ, d_x, block, span, start, stride, d.inputs)
    back_to_inputs(net, d, back.d_inputs, start, stride, back.d_sums, span.steps * span.rows)
    move_rows(WRITE, d_x, block, span, back.d_inputs, stride, d.inputs)


cdef inline int run_direction_back(
    const Net* net, const Direction* d, const Block* block, Series d_y, Series d_x,
    Work[floating]* work, BackWork[floating]* back, floating* gradient,
) except -1 nogil:
    """Take the state's gradient in `back` to the first step."""
    cdef const floating* inputs = inputs_of(net, d, work)
    cdef const floating* records = records_of(net, d, work)
    cdef bint usual = is_usual(net.style)
    cdef Py_ssize_t stride = net.gate_stride, r, step, count, at
    cdef Span span = Span(block.lengths[0], 0, 0, d.reverse)

    for r in range(block.count):
        inputs += block.lengths[r] * d.inputs
        records += block.lengths[r] * net.record_stride
    memset(back.d_output, 0, block.count * net.unit_stride * sizeof(floating))

    while span.first > 0:
        span_before(&span, block)
        for step in reversed(range(span.steps)):
            records -= span.rows * net.record_stride
            at = step * span.rows * stride
            if d_y.data != NULL:
                move_rows(READ, d_y, block, Span(span.first + step, 1, span.rows, d.reverse),
                          back.d_output, net.unit_stride, net.hidden)
            if usual:
                step_back(net, Usual(0), d, back, span.rows, records, at, step & 1)
            else:
                step_back(net, net.style, d, back, span.rows, records, at, step & 1)

        count = span.steps * span.rows
        inputs -= count * d.inputs
        add_weight_gradient(gradient + d.input_weights, inputs, d.inputs, d.inputs, back.d_sums,
                            stride, count, net.columns)
        add_bias_gradient(gradient + d.input_bias, back.d_sums, stride, count, net.columns)
        add_recurrent_gradient(net, d, back, count, records, gradient)
        if d_x.data != NULL:
            pass_to_inputs(net, d, block, span, d_x, back)
        count_span(work.watch, net, d, span)
    return 0


cdef inline int run_block_back(
    const Net* net, const Block* block, Series d_y, Series d_x, Series d_last_state,
    Series d_first_state, Work[floating]* work, BackWork[floating]* back, floating* gradient,
) except -1 nogil:
    """Through every layer, adding to `gradient`. Any of the series may be absent."""
    cdef Py_ssize_t layer, index
    cdef Series d_input
    cdef Direction d
    for layer in reversed(range(net.layers)):
        d_input = place_after(net, work, layer - 1, absent()) if layer else d_x
        for index in range(layer * net.directions, (layer + 1) * net.directions):
            d = direction_of(net, index)
            move_state(READ, net, d_last_state, block, index, back.d_h, back.d_c)
            run_direction_back(net, &d, block, from_column(d_y, d.reverse * net.hidden, net),
                               d_input, work, back, gradient)
            move_state(WRITE, net, d_first_state, block, index, back.d_h, back.d_c)
        d_y = d_input
    return 0
