# The GRU, for one step of a few rows. Its gates are r, u and g, in that order:
#
#   g = squash(x·W + r·(h·U))        h' = u·h + (1 - u)·g
#
# With `reset_before`, as in the first paper and older Keras files, g = squash(x·W + (r·h)·U).

from cython cimport floating
from recurrent.cells.activations cimport Style, Usual, gate, gate_slope, squash, squash_slope
from recurrent.cells.description cimport GRU_CELL, OLD_H, Cell
from recurrent.lone_row cimport MOST_VECTORS, PaddedWeights, Width, add_product, load_sums
from recurrent.products cimport sum_state
from recurrent.products_back cimport add_bias_gradient, add_weight_gradient, back_to_state
from recurrent.weights cimport Direction, Net, whole_panels
from recurrent.work cimport BackWork, Work
from simd cimport Vec, copy_row, lanes, load, splat, store, value

# The slots of a record, after OLD_H.
cdef enum:
    RESET_GATE = 1
    UPDATE_GATE
    CANDIDATE
    RESET_OPERAND  # h·U, which the reset gate multiplies. With `reset_before`, r·h.
    SLOTS


cdef inline Cell description() noexcept nogil:
    return Cell(kind=GRU_CELL, gates=3, state_parts=1, record_slots=SLOTS, sums_apart=True)


cdef inline Vec[floating] next_h(Vec[floating] u, Vec[floating] g, Vec[floating] h) noexcept nogil:
    return u * (h - g) + g


cdef inline void open_gates(
    Net net, Style style, Py_ssize_t rows, const floating* sums, const floating* recurrent_sums,
    const floating* h, floating* records,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, at
    cdef floating* record
    cdef Vec[floating] reset
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            at, record = r * net.gate_stride + j, records + r * net.record_stride + j
            reset = value(gate(style, load(sums + at) + load(recurrent_sums + at)))
            store(record + RESET_GATE * slot, reset)
            store(record + UPDATE_GATE * slot,
                  value(gate(style, load(sums + at + size) + load(recurrent_sums + at + size))))
            if net.reset_before:
                store(record + RESET_OPERAND * slot, reset * load(h + r * net.unit_stride + j))
                store(record + CANDIDATE * slot, splat(<floating>1))  # Until `update` has read it.


cdef inline void update(
    Net net, Style style, Py_ssize_t rows, const floating* sums, const floating* recurrent_sums,
    floating* h, floating* records, bint taping,
) noexcept nogil:
    cdef Py_ssize_t slot = net.padded, r, j, at, unit
    cdef floating* record
    cdef Vec[floating] recurrent, g, old
    # With `reset_before` the factor is 1. Given a branch, Clang would not fuse the multiply-add
    # here as it does for a lone row, and their last bits would differ.
    cdef Py_ssize_t factor = CANDIDATE if net.reset_before else RESET_GATE
    for r in range(rows):
        for j from 0 <= j < net.hidden by lanes(h):
            at, unit = r * net.gate_stride + 2 * net.hidden + j, r * net.unit_stride + j
            record = records + r * net.record_stride + j
            recurrent, old = load(recurrent_sums + at), load(h + unit)
            g = value(squash(style, load(record + factor * slot) * recurrent + load(sums + at)))
            if taping:
                store(record + OLD_H * slot, old)
                store(record + CANDIDATE * slot, g)
                if not net.reset_before:
                    store(record + RESET_OPERAND * slot, recurrent)
            store(h + unit, next_h(load(record + UPDATE_GATE * slot), g, old))


cdef inline void step(
    const Net* net, Style style, const Direction* d, Work[floating]* work, Py_ssize_t rows,
    const floating* sums, floating* records, bint backwards,
) noexcept nogil:
    """`sums` holds the inputs' share of the gates."""
    cdef Py_ssize_t first, end = 2 * net.hidden if net.reset_before else net.columns
    sum_state(net, d, work.recurrent_sums, work.h, net.unit_stride, rows, 0, end, backwards)
    open_gates(net[0], style, rows, sums, work.recurrent_sums, work.h, records)
    if net.reset_before:
        # From the panel in which the candidate starts; the gates before it have been read.
        first = whole_panels(net, end + 1) - whole_panels(net, 1)
        sum_state(net, d, work.recurrent_sums, records + RESET_OPERAND * net.padded,
                  net.record_stride, rows, first, net.columns, False)
    update(net[0], style, rows, sums, work.recurrent_sums, work.h, records, work.taping)


cdef inline void step_lone_row(
    Width* width, const PaddedWeights* w, Py_ssize_t hidden, const floating* x, floating* h,
) noexcept nogil:
    cdef Py_ssize_t v, n = sizeof(width.vectors)
    cdef Vec[floating] sums[3 * MOST_VECTORS]
    cdef Vec[floating] recurrent[3 * MOST_VECTORS]
    cdef Vec[floating] reset, u, g
    cdef Usual style = Usual(0)
    load_sums(&sums[0], 3 * n, <const floating*>w.input_bias)
    add_product(&sums[0], 3 * n, x, <const floating*>w.input_weights, w.inputs)
    load_sums(&recurrent[0], 3 * n, <const floating*>w.recurrent_bias)
    add_product(
        &recurrent[0], 3 * n, <const floating*>h, <const floating*>w.recurrent_weights, hidden)
    for v in range(n):
        reset = value(gate(style, sums[v] + recurrent[v]))
        u = value(gate(style, sums[n + v] + recurrent[n + v]))
        g = value(squash(style, reset * recurrent[2 * n + v] + sums[2 * n + v]))
        store(h + v * lanes(h), next_h(u, g, load(h + v * lanes(h))))


cdef inline Vec[floating] candidate_gradient(
    Style style, Vec[floating] dh, Vec[floating] u, Vec[floating] g,
) noexcept nogil:
    return (dh - dh * u) * squash_slope(style, g)


cdef inline void candidate_back(
    Net net, Style style, Py_ssize_t rows, const floating* records, const floating* d_output,
    const floating* d_h, floating* d_sums,
) noexcept nogil:
    """The candidate's part of `d_sums` alone. With `reset_before`, the rest depends on it."""
    cdef Py_ssize_t slot = net.padded, r, j, unit
    cdef const floating* record
    for r in range(rows):
        for j from 0 <= j < slot by lanes(d_h):
            record, unit = records + r * net.record_stride + j, r * net.unit_stride + j
            store(d_sums + r * net.gate_stride + 2 * net.hidden + j, candidate_gradient(
                style, load(d_h + unit) + load(d_output + unit),
                load(record + UPDATE_GATE * slot), load(record + CANDIDATE * slot)))


cdef inline void update_back(
    Net net, Style style, Py_ssize_t rows, const floating* records, const floating* d_output,
    const floating* d_reset_h, floating* d_h, floating* d_sums, floating* d_recurrent_sums,
) noexcept nogil:
    """Leaves in `d_h` the share that does not come through `d_recurrent_sums`."""
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit, at
    cdef const floating* record
    cdef Vec[floating] reset, u, g, old, dh, d_g, d_reset, d_u, d_recurrent, d_old
    for r in range(rows):
        for j from slot - lanes(d_h) >= j >= 0 by lanes(d_h):
            record, unit = records + r * net.record_stride + j, r * net.unit_stride + j
            reset, u = load(record + RESET_GATE * slot), load(record + UPDATE_GATE * slot)
            g, old = load(record + CANDIDATE * slot), load(record + OLD_H * slot)
            dh = load(d_h + unit) + load(d_output + unit)
            d_g = candidate_gradient(style, dh, u, g)
            d_u = dh * (old - g) * gate_slope(style, u)
            if net.reset_before:
                d_reset = load(d_reset_h + unit) * old
                d_recurrent = splat(<floating>0)
                d_old = load(d_reset_h + unit) * reset + dh * u
            else:
                d_reset = d_g * load(record + RESET_OPERAND * slot)
                d_recurrent = d_g * reset
                d_old = dh * u
            d_reset = d_reset * gate_slope(style, reset)
            at = r * net.gate_stride + j
            store(d_sums + at, d_reset)
            store(d_sums + at + size, d_u)
            store(d_sums + at + 2 * size, d_g)
            store(d_recurrent_sums + at, d_reset)
            store(d_recurrent_sums + at + size, d_u)
            store(d_recurrent_sums + at + 2 * size, d_recurrent)
            store(d_h + unit, d_old)


cdef inline void step_back(
    const Net* net, Style style, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, Py_ssize_t at, bint backwards,
) noexcept nogil:
    cdef Py_ssize_t end = 2 * net.hidden if net.reset_before else net.columns
    if net.reset_before:
        candidate_back(net[0], style, rows, records, back.d_output, back.d_h, back.d_sums + at)
        back_to_state(net, d, back.d_reset_h, <floating*>NULL, back.d_sums + at, rows, end,
                      net.columns, False)
    update_back(net[0], style, rows, records, back.d_output, back.d_reset_h, back.d_h,
                back.d_sums + at, back.d_recurrent_sums + at)
    back_to_state(net, d, back.d_h, back.d_h, back.d_recurrent_sums + at, rows, 0, end, backwards)


cdef inline void add_recurrent_gradient(
    const Net* net, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, floating* gradient,
) noexcept nogil:
    cdef Py_ssize_t stride = net.gate_stride, size = net.hidden
    cdef floating* weights = gradient + d.recurrent_weights
    add_weight_gradient(weights, records + OLD_H * net.padded, net.record_stride, size,
                        back.d_recurrent_sums, stride, rows, net.columns)
    if net.reset_before:
        add_weight_gradient(weights + 2 * size, records + RESET_OPERAND * net.padded,
                            net.record_stride, size, back.d_sums + 2 * size, stride, rows, size)
        # No gate comes between the two biases, so they have one gradient.
        copy_row(gradient + d.recurrent_bias, gradient + d.input_bias, net.columns)
    else:
        add_bias_gradient(gradient + d.recurrent_bias, back.d_recurrent_sums, stride, rows,
                          net.columns)
