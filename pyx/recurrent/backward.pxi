# Backpropagation through time, for one block of rows whose forward run was taped.

cdef inline void add_weight_gradient(
    const Net* net, floating* gradient, const floating* operands, Py_ssize_t operand_stride,
    Py_ssize_t width, const floating* d_sums, Py_ssize_t count, bint with_bias,
) noexcept nogil:
    """Add operandsᵀ·d_sums to `width` rows of weights, and d_sums' total to the bias below them."""
    cdef Py_ssize_t stride = net.gate_stride
    cdef floating* bias = gradient + width * stride
    cdef floating one = 1
    multiply(gradient, stride, gradient, stride, strided(operands, 1, operand_stride),
             row_major(d_sums, stride), width, count, net.columns, False)
    if with_bias:
        multiply(bias, stride, bias, stride, strided(&one, 0, 0), row_major(d_sums, stride),
                 1, count, net.columns, True)


cdef int run_direction_back(
    const Net* net, Direction* d, const Block* block, Series d_y, Series d_x, Work* work,
    floating* gradient,
) except -1 nogil:
    """Take the state's gradient in `work` back to the first step."""
    cdef const floating* transposed = <floating*>net.transposed
    cdef const floating* inputs = <floating*>work.inputs + tape_start(work, d) * widest_input(net)
    cdef const floating* records = (
        <floating*>work.records + tape_start(work, d) * record_stride(net))
    cdef floating* d_h = <floating*>work.d_h
    cdef floating* d_output = <floating*>work.d_output
    cdef floating* d_inputs = <floating*>work.d_inputs
    cdef floating* d_sums = <floating*>work.d_sums
    cdef floating* d_recurrent_sums = <floating*>work.d_recurrent_sums
    cdef floating* nothing = NULL
    cdef Py_ssize_t stride = net.gate_stride, input_stride = whole_panels(net, d.inputs)
    cdef Py_ssize_t r, step, count, at
    cdef Span span = Span(block.lengths[0], 0, 0, d.reverse)

    for r in range(block.count):
        inputs += block.lengths[r] * d.inputs
        records += block.lengths[r] * record_stride(net)
    memset(d_output, 0, block.count * net.unit_stride * sizeof(floating))

    while span.first > 0:
        while span.rows < block.count and block.lengths[span.rows] >= span.first:
            span.rows += 1
        span.steps = min(BACKWARD_ROWS // span.rows,
                         span.first - (block.lengths[span.rows] if span.rows < block.count else 0))
        span.first -= span.steps
        count = span.steps * span.rows

        for step in reversed(range(span.steps)):
            records -= span.rows * record_stride(net)
            at = step * span.rows * stride
            if d_y.data != NULL:
                move_rows(READ, d_y, block, Span(span.first + step, 1, span.rows, d.reverse),
                          d_output, net.unit_stride, net.hidden)
            if net.gru:
                gru_step_back(net[0], span.rows, records, d_output, d_h, d_sums + at,
                              d_recurrent_sums + at)
            else:
                lstm_step_back(net[0], span.rows, records, d_output, d_h, <floating*>work.d_c,
                               d_sums + at)
            multiply(d_h, net.unit_stride, d_h if net.gru else nothing, net.unit_stride,
                     strided(d_recurrent_sums + at, stride, 1),
                     packed(transposed + d.recurrent_transposed, net.columns),
                     span.rows, net.columns, net.hidden, step & 1)

        inputs -= count * d.inputs
        add_weight_gradient(net, gradient + d.recurrent_weights, records + OLD_H * net.padded,
                            record_stride(net), net.hidden, d_recurrent_sums, count, net.gru)
        add_weight_gradient(net, gradient + d.input_weights, inputs, d.inputs, d.inputs, d_sums,
                            count, True)
        if d_x.data != NULL:
            # The reverse direction comes second, and adds to what the first wrote.
            if d.reverse:
                move_rows(READ, d_x, block, span, d_inputs, input_stride, d.inputs)
            multiply(d_inputs, input_stride, d_inputs if d.reverse else nothing, input_stride,
                     strided(d_sums, stride, 1),
                     packed(transposed + d.input_transposed, net.columns),
                     count, net.columns, d.inputs, False)
            move_rows(WRITE, d_x, block, span, d_inputs, input_stride, d.inputs)
        watch(work, net, d, span)
    if not net.gru:  # Its two biases have one gradient.
        copy_row(gradient + d.recurrent_bias, gradient + d.input_bias, net.columns)
    return 0


cdef int run_layer_back(
    const Net* net, Py_ssize_t layer, const Block* block, Series d_y, Series d_x,
    Series d_last_state, Series d_first_state, Work* work, floating* gradient,
) except -1 nogil:
    """Add a layer's share to `gradient`. Any of the series may be absent."""
    cdef floating* d_h = <floating*>work.d_h
    cdef floating* d_c = <floating*>work.d_c
    cdef Py_ssize_t index
    cdef Direction d
    for index in range(layer * net.directions, (layer + 1) * net.directions):
        d = with_transposed(net, direction_of(net, index))
        move_state(READ, net, d_last_state, block, index, d_h, d_c)
        run_direction_back(net, &d, block, from_column(d_y, d.reverse * net.hidden, net), d_x,
                           work, gradient)
        move_state(WRITE, net, d_first_state, block, index, d_h, d_c)
    return 0
