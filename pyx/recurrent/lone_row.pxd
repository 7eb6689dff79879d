# One sequence through few units, where each step waits for the one before.
#
# The time is then the length of a chain: h·U, the gates, the new h. So the gates' sums stay in
# registers on their way to the activations, and each gate has vectors of its own. All else, such as
# x·W, is done step by step too, so that the CPU can do it while it waits. Sums still run in order
# of depth, so the bits are those of `products.pxd`.

cimport simd
from cython cimport floating
from recurrent.cells.activations cimport is_usual
from recurrent.weights cimport Direction, Net, direction_of, widest_input
from simd cimport Vec, copy_row, lanes, load, splat

cdef enum:
    MOST_VECTORS = 2  # For each gate. With more, the arithmetic units are busy without this.
    MOST_INPUTS = 32  # With more, a product over several steps is faster.

# The number of vectors for each gate, as a type, so that the loops over them unroll.
cdef struct OneVector:
    char[1] vectors

cdef struct TwoVectors:
    char[2] vectors

ctypedef fused Width:
    OneVector
    TwoVectors


# One direction's padded weights, which are floats or doubles.
cdef struct PaddedWeights:
    Py_ssize_t inputs
    const void* input_weights
    const void* input_bias
    const void* recurrent_weights
    const void* recurrent_bias


cdef inline bint suits_lone_rows(const Net* net) noexcept nogil:
    cdef Py_ssize_t i
    if net.integers != NULL:
        for i in range(2 * net.layers * net.directions):
            if net.integers[i] != NULL:
                return False
    return (net.padded <= MOST_VECTORS * simd.lanes_of(net.itemsize)
            and widest_input(net) <= MOST_INPUTS and is_usual(net.style) and not net.reset_before)


cdef inline Py_ssize_t padded_offset(const Net* net, Py_ssize_t offset) noexcept nogil:
    """The padded weights have the rows of the parameters, each of gates × `padded` numbers."""
    return offset // net.gate_stride * net.cell.gates * net.padded


cdef inline PaddedWeights padded_weights_of(const Net* net, const Direction* d) noexcept nogil:
    cdef Py_ssize_t row_bytes = net.cell.gates * net.padded * net.itemsize
    cdef const char* first = (
        <char*>net.padded_weights + padded_offset(net, d.input_weights) * net.itemsize)
    cdef const char* recurrent = first + (d.inputs + 1) * row_bytes
    return PaddedWeights(
        d.inputs, first, recurrent - row_bytes, recurrent, recurrent + net.hidden * row_bytes)


cdef inline void pack_padded(const Net* net, const floating* parameters) noexcept nogil:
    """Call it after `pack_panels`, whose biases it takes."""
    cdef floating* place = <floating*>net.padded_weights
    cdef const floating* source
    cdef Py_ssize_t index, row, gate
    cdef Direction d
    for index in range(net.layers * net.directions):
        d = direction_of(net, index)
        for row from d.input_weights <= row < d.end by net.gate_stride:
            source = <const floating*>net.panels if row == d.input_bias else parameters
            for gate in range(net.cell.gates):
                copy_row(place, source + row + gate * net.hidden, net.hidden)
                place += net.padded


# `count` is a constant in these two: the gates × the vectors of each.

cdef inline void load_sums(
    Vec[floating]* sums, Py_ssize_t count, const floating* bias,
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(count):
        sums[v] = load(bias + v * lanes(bias))


cdef inline void add_product(
    Vec[floating]* sums, Py_ssize_t count, const floating* x, const floating* weights,
    Py_ssize_t depth,
) noexcept nogil:
    cdef Py_ssize_t k, v
    for k in range(depth):
        for v in range(count):
            sums[v] = splat(x[k]) * load(weights + (k * count + v) * lanes(x)) + sums[v]
