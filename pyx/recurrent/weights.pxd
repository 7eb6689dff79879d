# The shape of a stack of layers, and its weights in the layouts that the products read.
#
# The parameters are one matrix whose columns are the gates, in PyTorch's order and with no gaps.
# Each direction of each layer has these rows: input weights, input bias, recurrent weights,
# recurrent bias. Gradients, AdamW's moments and the packed copy all share that layout.

cimport simd
from buffers cimport round_up, row_stride_for
from cython cimport floating
from integer_matrix cimport IntegerMatrix
from recurrent.cells.activations cimport Unusual
from recurrent.cells.description cimport Cell
from simd cimport strided

cdef struct Net:
    Cell cell
    Unusual style
    bint reset_before         # A GRU's reset gate applies before the recurrent product.
    Py_ssize_t inputs, hidden, layers, directions
    Py_ssize_t itemsize
    # These follow from the above, through `lay_out`.
    Py_ssize_t columns        # Gates × hidden.
    Py_ssize_t padded         # Hidden, in whole vectors.
    Py_ssize_t gate_stride    # Between rows of gates. A vector at the last gate's last unit fits.
    Py_ssize_t unit_stride    # Between rows of hidden units.
    Py_ssize_t record_stride  # Between rows of records, each of whose slots is `padded` long.
    # Floats or doubles, as `itemsize` says.
    void* panels              # Packed for the forward products.
    void* transposed          # Packed for the backward products, or NULL until they are needed.
    void* padded_weights      # Packed for a lone row, or NULL if the units are too many.
    # NULL in full precision. Else each direction's two matrices, with NULL for one kept in float.
    const IntegerMatrix** integers

cdef struct Direction:
    Py_ssize_t index          # Layer × directions + reverse, as in a state.
    bint reverse
    Py_ssize_t inputs
    # Offsets in the parameters.
    Py_ssize_t input_weights, input_bias, recurrent_weights, recurrent_bias, end
    # These take the place of the weights, unless they are NULL.
    const IntegerMatrix* input_integers
    const IntegerMatrix* recurrent_integers


cdef inline Py_ssize_t whole_panels(const Net* net, Py_ssize_t columns) noexcept nogil:
    return round_up(columns, 2 * simd.lanes_of(net.itemsize))


cdef inline int lay_out(Net* net) except -1:
    if (min(net.inputs, net.hidden, net.layers) < 1
            or (net.inputs + 3.0 * net.hidden) * net.hidden * net.layers > 2.0**26):
        raise ValueError("a stack's sizes are out of range")
    net.columns = net.cell.gates * net.hidden
    net.padded = round_up(net.hidden, simd.lanes_of(net.itemsize))
    net.gate_stride = row_stride_for(
        whole_panels(net, net.columns - net.hidden + net.padded), net.itemsize)
    net.unit_stride = row_stride_for(net.padded, net.itemsize)
    net.record_stride = net.cell.record_slots * net.padded
    return 0


cdef inline Py_ssize_t output_width(const Net* net) noexcept nogil:
    return net.directions * net.hidden


cdef inline Py_ssize_t widest_input(const Net* net) noexcept nogil:
    if net.layers == 1:
        return net.inputs
    return max(net.inputs, output_width(net))


cdef inline Py_ssize_t state_rows(const Net* net) noexcept nogil:
    """A state is h for every direction of every layer, and then c likewise."""
    return net.cell.state_parts * net.layers * net.directions


cdef inline Direction direction_of(const Net* net, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t first_layer = min(index, net.directions), wide = output_width(net)
    cdef Direction d
    d.index = index
    d.reverse = net.directions == 2 and index & 1
    d.inputs = net.inputs if index < net.directions else wide
    d.input_weights = net.gate_stride * (
        first_layer * net.inputs + (index - first_layer) * wide + index * (net.hidden + 2))
    d.input_bias = d.input_weights + d.inputs * net.gate_stride
    d.recurrent_weights = d.input_bias + net.gate_stride
    d.recurrent_bias = d.recurrent_weights + net.hidden * net.gate_stride
    d.end = d.recurrent_bias + net.gate_stride
    d.input_integers = d.recurrent_integers = NULL
    if net.integers != NULL:
        d.input_integers = net.integers[2 * index]
        d.recurrent_integers = net.integers[2 * index + 1]
    return d


cdef inline Py_ssize_t parameter_count(const Net* net) noexcept nogil:
    """With the padding. The panels are as many."""
    return direction_of(net, net.layers * net.directions - 1).end


cdef inline void pack_panels(const Net* net, const floating* parameters) noexcept nogil:
    cdef floating* panels = <floating*>net.panels
    cdef Py_ssize_t stride = net.gate_stride, index, j
    cdef Direction d
    for index in range(net.layers * net.directions):
        d = direction_of(net, index)
        if d.input_integers == NULL:
            simd.pack(panels + d.input_weights, strided(parameters + d.input_weights, stride, 1),
                      d.inputs, net.columns)
        if d.recurrent_integers == NULL:
            simd.pack(panels + d.recurrent_weights,
                      strided(parameters + d.recurrent_weights, stride, 1), net.hidden, net.columns)
        for j in range(net.columns):
            panels[d.input_bias + j] = parameters[d.input_bias + j]
            panels[d.recurrent_bias + j] = parameters[d.recurrent_bias + j]
            if not net.cell.sums_apart:  # The two biases only ever act as their sum.
                panels[d.input_bias + j] += parameters[d.recurrent_bias + j]
