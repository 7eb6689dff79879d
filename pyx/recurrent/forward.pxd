# The time loop, for one block of rows.

from cython cimport floating
from recurrent.blocks cimport (
    READ, WRITE, Block, Series, Span, from_column, move_rows, move_state, offset_in,
)
from recurrent.cells.activations cimport Usual, is_usual
from recurrent.cells.dispatch cimport step, step_lone_row
from recurrent.lone_row cimport OneVector, PaddedWeights, TwoVectors, padded_weights_of
from recurrent.products cimport sum_inputs
from recurrent.watch cimport refuse_not_finite
from recurrent.weights cimport Direction, Net, direction_of
from recurrent.work cimport Work, count_span, inputs_of, place_after, records_of
from simd cimport all_finite, copy_row, lanes

cdef enum:
    FIRST_CACHE_BYTES = 24_000  # What weights may take of the smallest usual one, 32 KiB.


cdef inline int run_direction(
    const Net* net, const Direction* d, const Block* block, Series x, Series y,
    Work[floating]* work,
) except -1 nogil:
    """Take the state in `work` through a block's steps."""
    cdef floating* inputs = inputs_of(net, d, work)
    cdef floating* records = records_of(net, d, work)
    cdef floating* sums
    cdef floating* pending
    cdef bint usual = is_usual(net.style)
    cdef bint cached = (d.inputs + net.hidden) * net.columns * net.itemsize < FIRST_CACHE_BYTES
    cdef bint summed_apart = (
        net.cell.sums_apart or d.input_integers != NULL or d.recurrent_integers != NULL)
    cdef Span span = Span(0, 0, block.count, d.reverse)
    cdef Py_ssize_t time, count

    while span.first < block.lengths[0]:
        while block.lengths[span.rows - 1] <= span.first:
            span.rows -= 1
        span.steps = min(work.span_rows // span.rows, block.lengths[span.rows - 1] - span.first)
        count = span.steps * span.rows
        move_rows(READ, x, block, span, inputs, d.inputs, d.inputs)
        # The gates would turn an infinity into a plausible 0 or 1.
        if d.index == 0 and not all_finite(inputs, count * d.inputs):
            refuse_not_finite()
        # With few rows, several steps' inputs make one product, which reads their weights once.
        # Otherwise they are pending, to be summed with the state where the cell allows that.
        sums, pending = work.sums, inputs
        if summed_apart or (span.steps > 1 and not cached):
            sum_inputs(net, d, sums, inputs, count)
            pending = NULL

        for time in range(span.first, span.first + span.steps):
            if usual:
                step(net, Usual(0), d, work, span.rows, pending, sums, records, time & 1)
            else:
                step(net, net.style, d, work, span.rows, pending, sums, records, time & 1)
            if y.data != NULL:
                move_rows(WRITE, y, block, Span(time, 1, span.rows, d.reverse), work.h,
                          net.unit_stride, net.hidden)
            if pending != NULL:
                pending += span.rows * d.inputs
            else:
                sums += span.rows * net.gate_stride
            if work.taping:
                records += span.rows * net.record_stride
        if work.taping:
            inputs += count * d.inputs
        span.first += span.steps
        count_span(work.watch, net, d, span)
    return 0


cdef inline int run_lone_row(
    const Net* net, const Direction* d, const Block* block, Series x, Series y,
    Work[floating]* work,
) except -1 nogil:
    """`run_direction` for a block of one row, on padded weights."""
    cdef PaddedWeights weights = padded_weights_of(net, d)
    cdef Py_ssize_t done, time, steps = block.lengths[0]
    cdef const floating* inputs
    for done in range(steps):
        time = steps - 1 - done if d.reverse else done
        inputs = <floating*>x.data + offset_in(x, time, 0)
        if d.index == 0 and not all_finite(inputs, d.inputs):
            refuse_not_finite()
        if net.padded == lanes(inputs):
            step_lone_row(net, <OneVector*>NULL, &weights, work, inputs)
        else:
            step_lone_row(net, <TwoVectors*>NULL, &weights, work, inputs)
        if y.data != NULL:
            copy_row(<floating*>y.data + offset_in(y, time, 0), work.h, net.hidden)
        count_span(work.watch, net, d, Span(done, 1, 1, d.reverse))
    return 0


cdef inline bint state_is_finite(
    const Net* net, Work[floating]* work, Py_ssize_t rows,
) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(rows):
        if not all_finite(work.h + r * net.unit_stride, net.hidden):
            return False
        if work.c != NULL and not all_finite(work.c + r * net.unit_stride, net.hidden):
            return False
    return True


cdef inline int run_block(
    const Net* net, const Block* block, Series x, Series y, Series first_state, Series last_state,
    Work[floating]* work,
) except -1 nogil:
    """Through every layer. Any series but `x` may be absent."""
    cdef Py_ssize_t layer, index
    cdef Series output, half
    cdef Direction d
    for layer in range(net.layers):
        output = place_after(net, work, layer, y)
        for index in range(layer * net.directions, (layer + 1) * net.directions):
            d = direction_of(net, index)
            move_state(READ, net, first_state, block, index, work.h, work.c)
            half = from_column(output, d.reverse * net.hidden, net)
            if block.count == 1 and net.padded_weights != NULL and not work.taping:
                run_lone_row(net, &d, block, x, half, work)
            else:
                run_direction(net, &d, block, x, half, work)
            # A NaN never leaves the state, so one look at the end finds any overflow on the way.
            if not state_is_finite(net, work, block.count):
                refuse_not_finite()
            move_state(WRITE, net, last_state, block, index, work.h, work.c)
        x = output
    return 0
