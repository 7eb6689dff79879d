# The time loop, for one block of rows.

cdef inline void advance(
    const Net* net, Style style, const Direction* d, Work* work, Py_ssize_t rows,
    const floating* inputs, floating* sums, floating* records, bint backwards,
) noexcept nogil:
    """One step. With no `inputs`, their share of the gates is already in `sums`."""
    cdef floating* h = <floating*>work.h
    cdef floating* recurrent_sums = <floating*>work.recurrent_sums
    cdef const floating* weights = <floating*>net.panels + d.recurrent_weights
    cdef const floating* bias = <floating*>net.panels + d.recurrent_bias
    cdef Py_ssize_t stride = net.gate_stride, size = net.hidden, skipped
    if not net.gru:
        if inputs != NULL:
            simd.multiply_two(
                sums, stride, <floating*>net.panels + d.input_bias,
                simd.term(inputs, d.inputs, <floating*>net.panels + d.input_weights, d.inputs),
                simd.term(h, net.unit_stride, weights, size), rows, net.columns, backwards)
        else:
            multiply(sums, stride, sums, stride, strided(h, net.unit_stride, 1),
                     packed(weights, size), rows, size, net.columns, backwards)
        lstm_step(net[0], style, rows, sums, h, <floating*>work.c, records)
        return

    multiply(recurrent_sums, stride, bias, 0, strided(h, net.unit_stride, 1), packed(weights, size),
             rows, size, 2 * size if net.reset_before else net.columns, backwards)
    gru_gates(net[0], style, rows, sums, recurrent_sums, h, records)
    if net.reset_before:
        # From the panel in which the candidate starts; the gates before it have been read.
        skipped = whole_panels(net, 2 * size + 1) - whole_panels(net, 1)
        multiply(recurrent_sums + skipped, stride, bias + skipped, 0,
                 strided(records + RESET_OPERAND * net.padded, record_stride(net), 1),
                 packed(weights + skipped * size, size), rows, size, net.columns - skipped, False)
    gru_update(net[0], style, rows, sums, recurrent_sums, h, records, work.taping)


cdef inline Py_ssize_t tape_start(const Work* work, const Direction* d) noexcept nogil:
    return d.index * work.tape_rows if work.taping else 0


cdef int run_direction(
    const Net* net, Direction* d, const Block* block, Series x, Series y, Work* work, floating* h,
) except -1 nogil:
    """Take the state in `work` through a block's steps."""
    cdef const floating* panels = <floating*>net.panels
    cdef floating* inputs = <floating*>work.inputs + tape_start(work, d) * widest_input(net)
    cdef floating* records = <floating*>work.records + tape_start(work, d) * record_stride(net)
    cdef floating* sums
    cdef floating* pending
    cdef bint usual = net.gate_slope == 0 and net.activation == TANH
    cdef bint fits_first_cache = (d.inputs + net.hidden) * net.columns * net.itemsize < 24_000
    cdef Span span = Span(0, 0, block.count, d.reverse)
    cdef Py_ssize_t step, count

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
        # Otherwise an LSTM's wait, to be summed with the state's.
        sums = <floating*>work.sums
        pending = inputs
        if net.gru or (span.steps > 1 and not fits_first_cache):
            pending = NULL
            multiply(sums, net.gate_stride, panels + d.input_bias, 0, strided(inputs, d.inputs, 1),
                     packed(panels + d.input_weights, d.inputs), count, d.inputs, net.columns,
                     False)

        for step in range(span.first, span.first + span.steps):
            # Alternate sweeps find the end of the weights still in cache.
            if usual:
                advance(net, Usual(0), d, work, span.rows, pending, sums, records, step & 1)
            else:
                advance(net, Unusual(net.gate_slope, net.activation), d, work, span.rows, pending,
                        sums, records, step & 1)
            if y.data != NULL:
                move_rows(WRITE, y, block, Span(step, 1, span.rows, d.reverse), h, net.unit_stride,
                          net.hidden)
            if pending != NULL:
                pending += span.rows * d.inputs
            else:
                sums += span.rows * net.gate_stride
            if work.taping:
                records += span.rows * record_stride(net)
        if work.taping:
            inputs += count * d.inputs
        span.first += span.steps
        watch(work, net, d, span)
    return 0


cdef inline Series place_after(
    const Net* net, const Work* work, Py_ssize_t layer, Series y,
) noexcept nogil:
    """Where a layer's output, or its gradient, goes. `y` is the last layer's, if it has one."""
    if net.directions == 2 and (net.layers - layer) % 2 == 0:
        return work.between[1]
    return y if y.data != NULL or layer == net.layers - 1 else work.between[0]


cdef int run_layer(
    const Net* net, Py_ssize_t layer, const Block* block, Series x, Series y, Series first_state,
    Series last_state, Work* work, floating* h,
) except -1 nogil:
    cdef floating* c = <floating*>work.c
    cdef Py_ssize_t index, r
    cdef Direction d
    for index in range(layer * net.directions, (layer + 1) * net.directions):
        d = direction_of(net, index)
        move_state(READ, net, first_state, block, index, h, c)
        run_direction(net, &d, block, x, from_column(y, d.reverse * net.hidden, net), work, h)
        # A NaN never leaves the state, so one look at the end finds any overflow on the way.
        for r in range(block.count):
            if not all_finite(h + r * net.unit_stride, net.hidden) or (
                    c != NULL and not all_finite(c + r * net.unit_stride, net.hidden)):
                refuse_not_finite()
        move_state(WRITE, net, last_state, block, index, h, c)
    return 0


cdef int run_block(
    const Net* net, const Block* block, Series x, Series y, Series first_state, Series last_state,
    Work* work,
) except -1 nogil:
    cdef Py_ssize_t layer
    cdef Series output
    for layer in range(net.layers):
        output = place_after(net, work, layer, y)
        if net.itemsize == 4:
            run_layer(net, layer, block, x, output, first_state, last_state, work, <float*>work.h)
        else:
            run_layer(net, layer, block, x, output, first_state, last_state, work, <double*>work.h)
        x = output
    return 0
