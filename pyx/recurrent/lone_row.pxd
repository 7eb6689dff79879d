# One sequence through few units, where each step waits for the one before.
#
# The time is then the length of a chain: h·U, the gates, the new h. So the gates' sums stay in
# registers on their way to the activations, and each gate has vectors of its own. Sums still run in
# order of depth, so the bits are those of `products.pxd`.

from cython cimport floating
from recurrent.weights cimport Direction, Net, direction_of
from simd cimport Vec, copy_row, lanes, load, splat

cdef enum:
    MOST_VECTORS = 2  # For each gate. With more, the arithmetic units are busy without this.

# The number of vectors for each gate, as a type, so that the loops over them unroll.
cdef struct OneVector:
    char[1] vectors

cdef struct TwoVectors:
    char[2] vectors

ctypedef fused Width:
    OneVector
    TwoVectors


cdef inline Py_ssize_t padded_count(const Net* net) noexcept nogil:
    """Each direction has the recurrent bias and then U, in rows of gates × `padded` numbers."""
    return (1 + net.hidden) * net.cell.gates * net.padded


cdef inline void pack_padded(const Net* net, const floating* parameters) noexcept nogil:
    cdef floating* place = <floating*>net.padded_weights
    cdef const floating* row
    cdef Py_ssize_t index, k, gate
    cdef Direction d
    for index in range(net.layers * net.directions):
        d = direction_of(net, index)
        for k in range(1 + net.hidden):
            row = parameters + d.recurrent_weights + (k - 1) * net.gate_stride
            if k == 0:
                row = parameters + d.recurrent_bias
            for gate in range(net.cell.gates):
                copy_row(place, row + gate * net.hidden, net.hidden)
                place += net.padded


cdef inline const floating* padded_bias(
    const Net* net, const Direction* d, const floating* _like,
) noexcept nogil:
    return <floating*>net.padded_weights + d.index * padded_count(net)


cdef inline void add_state_in_registers(
    const Net* net, const Direction* d, Vec[floating]* sums, Py_ssize_t count, const floating* h,
) noexcept nogil:
    """sums += h·U, for `count` vectors: a constant, of gates × the vectors of each."""
    cdef const floating* weights = padded_bias(net, d, h)
    cdef Py_ssize_t k, v
    for k in range(net.hidden):
        weights += count * lanes(h)
        for v in range(count):
            sums[v] = splat(h[k]) * load(weights + v * lanes(h)) + sums[v]
