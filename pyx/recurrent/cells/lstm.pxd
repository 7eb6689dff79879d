# The LSTM, for one step of a few rows. Its gates are i, f, g and o, in that order:
#
#   c' = f·c + i·g        h' = o·squash(c')

from cython cimport floating
from recurrent.cells.activations cimport (
    Style, Usual, gate, gate_slope, recorded, squash, squash_slope,
)
from recurrent.cells.description cimport LSTM_CELL, OLD_H, Cell
from recurrent.lone_row cimport MOST_VECTORS, PaddedWeights, Width, add_product, load_sums
from recurrent.products cimport add_state, sum_inputs_and_state
from recurrent.products_back cimport add_weight_gradient, back_to_state
from recurrent.weights cimport Direction, Net
from recurrent.work cimport BackWork, Work
from simd cimport Ratio, Vec, copy_row, lanes, load, store, value

# The slots of a record, after OLD_H.
cdef enum:
    INPUT_GATE = 1
    FORGET_GATE
    CANDIDATE
    OUTPUT_GATE
    OLD_C
    SQUASHED_C
    SLOTS


cdef inline Cell description() noexcept nogil:
    return Cell(kind=LSTM_CELL, gates=4, state_parts=2, record_slots=SLOTS, sums_apart=False)


cdef inline Vec[floating] next_c(
    Ratio[floating] i, Vec[floating] f, Ratio[floating] g, Vec[floating] c,
) noexcept nogil:
    return f * c + value(i * g)


cdef inline Vec[floating] next_h(Ratio[floating] o, Ratio[floating] squashed_c) noexcept nogil:
    return value(o * squashed_c)


cdef inline void update(
    Net net, Style style, Py_ssize_t rows, const floating* sums, floating* h, floating* c,
    floating* records,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit
    cdef const floating* z
    cdef floating* record
    cdef Ratio[floating] i, g, o, squashed
    cdef Vec[floating] f
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            z, unit = sums + r * net.gate_stride + j, r * net.unit_stride + j
            i = gate(style, load(z))
            f = value(gate(style, load(z + size)))
            g = squash(style, load(z + 2 * size))
            if records != NULL:
                record = records + r * net.record_stride + j
                i = recorded(record + INPUT_GATE * slot, i)
                store(record + FORGET_GATE * slot, f)
                g = recorded(record + CANDIDATE * slot, g)
                store(record + OLD_C * slot, load(c + unit))
            store(c + unit, next_c(i, f, g, load(c + unit)))
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            z, unit = sums + r * net.gate_stride + j, r * net.unit_stride + j
            o = gate(style, load(z + 3 * size))
            squashed = squash(style, load(c + unit))
            if records != NULL:
                record = records + r * net.record_stride + j
                o = recorded(record + OUTPUT_GATE * slot, o)
                squashed = recorded(record + SQUASHED_C * slot, squashed)
                store(record + OLD_H * slot, load(h + unit))
            store(h + unit, next_h(o, squashed))


cdef inline void step(
    const Net* net, Style style, const Direction* d, Work[floating]* work, Py_ssize_t rows,
    const floating* inputs, floating* sums, floating* records, bint backwards,
) noexcept nogil:
    """With no `inputs`, their share of the gates is already in `sums`."""
    if inputs != NULL:
        sum_inputs_and_state(net, d, sums, inputs, work.h, rows, backwards)
    else:
        add_state(net, d, sums, work.h, rows, backwards)
    update(net[0], style, rows, sums, work.h, work.c, records)


cdef inline void step_lone_row(
    Width* width, const PaddedWeights* w, Py_ssize_t hidden, const floating* x, floating* h,
    floating* c,
) noexcept nogil:
    cdef Py_ssize_t v, n = sizeof(width.vectors)
    cdef Vec[floating] z[4 * MOST_VECTORS]
    cdef Vec[floating] i, f, g, o, new_c
    cdef Usual style = Usual(0)
    load_sums(&z[0], 4 * n, <const floating*>w.input_bias)
    add_product(&z[0], 4 * n, x, <const floating*>w.input_weights, w.inputs)
    add_product(&z[0], 4 * n, <const floating*>h, <const floating*>w.recurrent_weights, hidden)
    for v in range(n):
        i, f, g, o = z[v], z[n + v], z[2 * n + v], z[3 * n + v]
        new_c = next_c(gate(style, i), value(gate(style, f)), squash(style, g),
                       load(c + v * lanes(h)))
        store(c + v * lanes(h), new_c)
        store(h + v * lanes(h), next_h(gate(style, o), squash(style, new_c)))


cdef inline void update_back(
    Net net, Style style, Py_ssize_t rows, const floating* records, const floating* d_output,
    const floating* d_h, floating* d_c, floating* d_sums,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit
    cdef const floating* record
    cdef floating* d_z
    cdef Vec[floating] i, f, g, o, squashed, dh, dc
    for r in range(rows):
        for j from slot - lanes(d_h) >= j >= 0 by lanes(d_h):
            record, unit = records + r * net.record_stride + j, r * net.unit_stride + j
            i, f = load(record + INPUT_GATE * slot), load(record + FORGET_GATE * slot)
            g, o = load(record + CANDIDATE * slot), load(record + OUTPUT_GATE * slot)
            squashed = load(record + SQUASHED_C * slot)
            dh = load(d_h + unit) + load(d_output + unit)
            dc = dh * o * squash_slope(style, squashed) + load(d_c + unit)
            d_z = d_sums + r * net.gate_stride + j
            store(d_z, dc * g * gate_slope(style, i))
            store(d_z + size, dc * load(record + OLD_C * slot) * gate_slope(style, f))
            store(d_z + 2 * size, dc * i * squash_slope(style, g))
            store(d_z + 3 * size, dh * squashed * gate_slope(style, o))
            store(d_c + unit, dc * f)


cdef inline void step_back(
    const Net* net, Style style, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, Py_ssize_t at, bint backwards,
) noexcept nogil:
    update_back(net[0], style, rows, records, back.d_output, back.d_h, back.d_c, back.d_sums + at)
    back_to_state(net, d, back.d_h, <floating*>NULL, back.d_sums + at, rows, 0, net.columns,
                  backwards)


cdef inline void add_recurrent_gradient(
    const Net* net, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, floating* gradient,
) noexcept nogil:
    add_weight_gradient(gradient + d.recurrent_weights, records + OLD_H * net.padded,
                        net.record_stride, net.hidden, back.d_sums, net.gate_stride, rows,
                        net.columns)
    # The two biases act as their sum, so they have one gradient.
    copy_row(gradient + d.recurrent_bias, gradient + d.input_bias, net.columns)
