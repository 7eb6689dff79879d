# The cells' equations, forward and backward, for one step of a few rows.
#
# Gates lie side by side with no gaps, so a gate's last vector may run on into the next gate. Its
# extra lanes are harmless: no product reads them, and their gradients are zero. Each update is two
# loops, because one long chain of dependent operations leaves the vector units half idle.

# What a step records for the way back, each in whole vectors.
cdef enum:
    OLD_H = 0
    INPUT_GATE = 1
    FORGET_GATE = 2
    CANDIDATE = 3
    OUTPUT_GATE = 4
    OLD_C = 5
    SQUASHED_C = 6
    # A GRU's, beside OLD_H and CANDIDATE.
    RESET_GATE = 1
    UPDATE_GATE = 2
    RESET_OPERAND = 4  # What the reset gate multiplies; with reset-before, their product.


cdef inline Py_ssize_t record_stride(const Net* net) noexcept nogil:
    return (5 if net.gru else 7) * net.padded


# Imported layers may have other activations. The usual ones get code with no branches.
cdef struct Usual:
    char nothing

cdef struct Unusual:
    double gate_slope
    Activation activation

ctypedef fused Style:
    Usual
    Unusual


cdef inline Ratio[floating] whole(Vec[floating] x) noexcept nogil:
    cdef Ratio[floating] ratio
    ratio.over, ratio.under = x, splat(<floating>1)
    return ratio


cdef inline Ratio[floating] gate(Style style, const floating* _, Vec[floating] x) noexcept nogil:
    if Style is Unusual:
        if style.gate_slope:
            return whole(simd.clamp(x * style.gate_slope + 0.5, 0, 1))
    return simd.sigmoid(x)


cdef inline Ratio[floating] squash(Style style, const floating* _, Vec[floating] x) noexcept nogil:
    if Style is Unusual:
        if style.activation != TANH:
            return whole(simd.at_least(x, splat(<floating>0)) if style.activation == RELU else x)
    return simd.tanh(x)


cdef void lstm_step(
    Net net, Style style, Py_ssize_t rows, const floating* sums, floating* h, floating* c,
    floating* records,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit
    cdef const floating* z
    cdef floating* record
    cdef Ratio[floating] i, f, g, o, squashed
    cdef Vec[floating] forget
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            z, unit = sums + r * net.gate_stride + j, r * net.unit_stride + j
            i = gate(style, z, load(z))
            f = gate(style, z, load(z + size))
            g = squash(style, z, load(z + 2 * size))
            forget = value(f)
            if records != NULL:
                record = records + r * record_stride(&net) + j
                store(record + INPUT_GATE * slot, value(i))
                store(record + FORGET_GATE * slot, forget)
                store(record + CANDIDATE * slot, value(g))
                store(record + OLD_C * slot, load(c + unit))
            store(c + unit, forget * load(c + unit) + value(i * g))
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            z, unit = sums + r * net.gate_stride + j, r * net.unit_stride + j
            o = gate(style, z, load(z + 3 * size))
            squashed = squash(style, z, load(c + unit))
            if records != NULL:
                record = records + r * record_stride(&net) + j
                store(record + OUTPUT_GATE * slot, value(o))
                store(record + SQUASHED_C * slot, value(squashed))
                store(record + OLD_H * slot, load(h + unit))
            store(h + unit, value(o * squashed))


cdef void gru_gates(
    Net net, Style style, Py_ssize_t rows, const floating* sums, const floating* recurrent_sums,
    const floating* h, floating* records,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, at
    cdef floating* record
    cdef Vec[floating] reset
    for r in range(rows):
        for j from 0 <= j < size by lanes(h):
            at, record = r * net.gate_stride + j, records + r * record_stride(&net) + j
            reset = value(gate(style, h, load(sums + at) + load(recurrent_sums + at)))
            store(record + RESET_GATE * slot, reset)
            store(record + UPDATE_GATE * slot, value(
                gate(style, h, load(sums + at + size) + load(recurrent_sums + at + size))))
            if net.reset_before:
                store(record + RESET_OPERAND * slot, reset * load(h + r * net.unit_stride + j))


cdef void gru_update(
    Net net, Style style, Py_ssize_t rows, const floating* sums, const floating* recurrent_sums,
    floating* h, floating* records, bint taping,
) noexcept nogil:
    cdef Py_ssize_t slot = net.padded, r, j, at, unit
    cdef floating* record
    cdef Vec[floating] recurrent, g, old
    for r in range(rows):
        for j from 0 <= j < net.hidden by lanes(h):
            at, unit = r * net.gate_stride + 2 * net.hidden + j, r * net.unit_stride + j
            record = records + r * record_stride(&net) + j
            recurrent, old = load(recurrent_sums + at), load(h + unit)
            if net.reset_before:
                g = load(sums + at) + recurrent
            else:
                g = load(record + RESET_GATE * slot) * recurrent + load(sums + at)
            g = value(squash(style, h, g))
            if taping:
                store(record + OLD_H * slot, old)
                store(record + CANDIDATE * slot, g)
                store(record + RESET_OPERAND * slot, recurrent)
            store(h + unit, load(record + UPDATE_GATE * slot) * (old - g) + g)


# The way back visits a row's last vector first and its gates in order, so that whatever one store
# spills into the next gate is overwritten by a later one.

cdef void lstm_step_back(
    Net net, Py_ssize_t rows, const floating* records, const floating* d_output,
    const floating* d_h, floating* d_c, floating* d_sums,
) noexcept nogil:
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit
    cdef const floating* record
    cdef floating* d_z
    cdef Vec[floating] one = splat(<floating>1), i, f, g, o, squashed, dh_o, dc, dc_i, dc_f
    for r in range(rows):
        for j from slot - lanes(d_h) >= j >= 0 by lanes(d_h):
            record, unit = records + r * record_stride(&net) + j, r * net.unit_stride + j
            i, f = load(record + INPUT_GATE * slot), load(record + FORGET_GATE * slot)
            g, o = load(record + CANDIDATE * slot), load(record + OUTPUT_GATE * slot)
            squashed = load(record + SQUASHED_C * slot)
            dh_o = (load(d_h + unit) + load(d_output + unit)) * o
            dc = dh_o * (one - squashed * squashed) + load(d_c + unit)
            dc_i, dc_f = dc * i, dc * f
            d_z = d_sums + r * net.gate_stride + j
            store(d_z, dc_i * g * (one - i))
            store(d_z + size, dc_f * load(record + OLD_C * slot) * (one - f))
            store(d_z + 2 * size, dc_i * (one - g * g))
            store(d_z + 3 * size, dh_o * squashed * (one - o))
            store(d_c + unit, dc_f)


cdef void gru_step_back(
    Net net, Py_ssize_t rows, const floating* records, const floating* d_output, floating* d_h,
    floating* d_sums, floating* d_recurrent_sums,
) noexcept nogil:
    """Leaves in `d_h` the share that bypasses the recurrent product."""
    cdef Py_ssize_t size = net.hidden, slot = net.padded, r, j, unit, at
    cdef const floating* record
    cdef Vec[floating] one = splat(<floating>1), reset, update, g, dh, d_new, d_g, d_reset, d_update
    for r in range(rows):
        for j from slot - lanes(d_h) >= j >= 0 by lanes(d_h):
            record, unit = records + r * record_stride(&net) + j, r * net.unit_stride + j
            reset, update = load(record + RESET_GATE * slot), load(record + UPDATE_GATE * slot)
            g = load(record + CANDIDATE * slot)
            dh = load(d_h + unit) + load(d_output + unit)
            d_new = dh * (one - update)
            d_g = d_new * (one - g * g)
            d_update = d_new * update * (load(record + OLD_H * slot) - g)
            d_reset = d_g * reset * load(record + RESET_OPERAND * slot) * (one - reset)
            at = r * net.gate_stride + j
            store(d_sums + at, d_reset)
            store(d_sums + at + size, d_update)
            store(d_sums + at + 2 * size, d_g)
            store(d_recurrent_sums + at, d_reset)
            store(d_recurrent_sums + at + size, d_update)
            store(d_recurrent_sums + at + 2 * size, d_g * reset)
            store(d_h + unit, dh * update)
