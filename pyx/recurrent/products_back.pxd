# The matrix products of the way back, and the transposed weights that they read.
# `d_sums` has a row of the gates' gradients for each batch row.

cimport simd
from cython cimport floating
from recurrent.weights cimport Direction, Net, direction_of, whole_panels, widest_input
from simd cimport lanes, multiply, packed, row_major, strided


cdef inline Py_ssize_t recurrent_start(const Net* net, Py_ssize_t index) noexcept nogil:
    """Where a direction's Uᵀ lies in the transposed panels. Its Wᵀ follows."""
    return index * net.columns * (
        whole_panels(net, net.hidden) + whole_panels(net, widest_input(net)))


cdef inline Py_ssize_t input_start(const Net* net, Py_ssize_t index) noexcept nogil:
    return recurrent_start(net, index) + net.columns * whole_panels(net, net.hidden)


cdef inline Py_ssize_t transposed_count(const Net* net) noexcept nogil:
    return recurrent_start(net, net.layers * net.directions)


cdef inline void pack_transposed(const Net* net, const floating* parameters) noexcept nogil:
    cdef floating* transposed = <floating*>net.transposed
    cdef Py_ssize_t stride = net.gate_stride, index
    cdef Direction d
    for index in range(net.layers * net.directions):
        d = direction_of(net, index)
        simd.pack(transposed + recurrent_start(net, index),
                  strided(parameters + d.recurrent_weights, 1, stride), net.columns, net.hidden)
        simd.pack(transposed + input_start(net, index),
                  strided(parameters + d.input_weights, 1, stride), net.columns, d.inputs)


cdef inline void back_to_state(
    const Net* net, const Direction* d, floating* d_h, const floating* start,
    const floating* d_sums, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    """d_h = start + d_sums·Uᵀ, over the gates' columns from `first` to `end`."""
    cdef const floating* transposed = <floating*>net.transposed + recurrent_start(net, d.index)
    multiply(d_h, net.unit_stride, start, net.unit_stride,
             strided(d_sums + first, net.gate_stride, 1),
             packed(transposed + first * 2 * lanes(d_h), net.columns),
             rows, end - first, net.hidden, backwards)


cdef inline void back_to_inputs(
    const Net* net, const Direction* d, floating* d_inputs, const floating* start,
    Py_ssize_t stride, const floating* d_sums, Py_ssize_t rows,
) noexcept nogil:
    """d_inputs = start + d_sums·Wᵀ."""
    multiply(d_inputs, stride, start, stride, strided(d_sums, net.gate_stride, 1),
             packed(<floating*>net.transposed + input_start(net, d.index), net.columns),
             rows, net.columns, d.inputs, False)


cdef inline void add_weight_gradient(
    floating* gradient, const floating* operands, Py_ssize_t operand_stride, Py_ssize_t width,
    const floating* d_sums, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t columns,
) noexcept nogil:
    """gradient += operandsᵀ·d_sums. The gradient and `d_sums` have the same stride."""
    multiply(gradient, stride, gradient, stride, strided(operands, 1, operand_stride),
             row_major(d_sums, stride), width, rows, columns, False)


cdef inline void add_bias_gradient(
    floating* gradient, const floating* d_sums, Py_ssize_t stride, Py_ssize_t rows,
    Py_ssize_t columns,
) noexcept nogil:
    cdef floating one = 1
    add_weight_gradient(gradient, &one, 0, 1, d_sums, stride, rows, columns)
