# The forward matrix products of one direction. `sums` has a row of gates for each batch row.
#
# A caller that alternates `backwards` finds the end of the weights still in cache.

cimport simd
from cython cimport floating
from integer_matrix cimport multiply_quantized
from recurrent.weights cimport Direction, Net
from simd cimport multiply, packed, strided, term


cdef inline void sum_inputs(
    const Net* net, const Direction* d, floating* sums, const floating* inputs, Py_ssize_t rows,
) noexcept nogil:
    """sums = input bias + inputs·W."""
    cdef const floating* panels = <floating*>net.panels
    if d.input_integers != NULL:
        multiply_quantized(d.input_integers, sums, net.gate_stride, panels + d.input_bias, 0,
                           inputs, d.inputs, rows, 0, net.columns, False)
    else:
        multiply(sums, net.gate_stride, panels + d.input_bias, 0, strided(inputs, d.inputs, 1),
                 packed(panels + d.input_weights, d.inputs), rows, d.inputs, net.columns, False)


cdef inline void add_state(
    const Net* net, const Direction* d, floating* sums, const floating* h, Py_ssize_t rows,
    bint backwards,
) noexcept nogil:
    """sums += h·U."""
    if d.recurrent_integers != NULL:
        multiply_quantized(d.recurrent_integers, sums, net.gate_stride, <const floating*>sums,
                           net.gate_stride, h, net.unit_stride, rows, 0, net.columns, backwards)
    else:
        multiply(sums, net.gate_stride, sums, net.gate_stride, strided(h, net.unit_stride, 1),
                 packed(<floating*>net.panels + d.recurrent_weights, net.hidden), rows, net.hidden,
                 net.columns, backwards)


cdef inline void sum_inputs_and_state(
    const Net* net, const Direction* d, floating* sums, const floating* inputs, const floating* h,
    Py_ssize_t rows, bint backwards,
) noexcept nogil:
    """The bits of `sum_inputs` and then `add_state`, in one sweep. For float weights only."""
    cdef const floating* panels = <floating*>net.panels
    simd.multiply_two(
        sums, net.gate_stride, panels + d.input_bias,
        term(inputs, d.inputs, panels + d.input_weights, d.inputs),
        term(h, net.unit_stride, panels + d.recurrent_weights, net.hidden),
        rows, net.columns, backwards)


cdef inline void sum_state(
    const Net* net, const Direction* d, floating* sums, const floating* h, Py_ssize_t h_stride,
    Py_ssize_t rows, Py_ssize_t first, Py_ssize_t end, bint backwards,
) noexcept nogil:
    """sums = recurrent bias + h·U, in the columns from `first`, which starts a panel, to `end`."""
    cdef const floating* panels = <floating*>net.panels
    if d.recurrent_integers != NULL:
        multiply_quantized(d.recurrent_integers, sums, net.gate_stride, panels + d.recurrent_bias,
                           0, h, h_stride, rows, first, end, backwards)
    else:
        multiply(sums + first, net.gate_stride, panels + d.recurrent_bias + first, 0,
                 strided(h, h_stride, 1),
                 packed(panels + d.recurrent_weights + first * net.hidden, net.hidden),
                 rows, net.hidden, end - first, backwards)
