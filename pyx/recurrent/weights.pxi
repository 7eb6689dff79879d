# The shape of a stack of layers, and its weights in the layouts that the products read.
#
# The parameters are one matrix whose columns are the gates, in PyTorch's order and with no gaps.
# Each direction of each layer has these rows: input weights, input bias, recurrent weights,
# recurrent bias. Gradients, AdamW's moments and the packed copy all share that layout.

cdef enum Activation:
    TANH, RELU, IDENTITY

ACTIVATIONS = ("tanh", "relu", "linear")

cdef struct Net:
    bint gru
    bint reset_before       # The reset gate applies before the recurrent product.
    double gate_slope       # Of a hard sigmoid; 0 for the usual one.
    Activation activation
    Py_ssize_t inputs, hidden, layers, directions
    Py_ssize_t state_parts  # h, and c if there is one.
    Py_ssize_t columns      # Gates × hidden.
    Py_ssize_t gate_stride  # Between rows of gates. A vector at the last gate's last unit fits.
    Py_ssize_t unit_stride  # Between rows of hidden units.
    Py_ssize_t padded       # Hidden, in whole vectors.
    Py_ssize_t itemsize
    void* parameters
    void* panels            # Packed for the forward products.
    void* transposed        # Packed for the backward products, once training asks.

cdef struct Direction:
    Py_ssize_t index        # Layer × directions + reverse, as in a state.
    bint reverse
    Py_ssize_t inputs
    # Offsets in the parameters.
    Py_ssize_t input_weights, input_bias, recurrent_weights, recurrent_bias, end
    # Offsets in the transposed panels.
    Py_ssize_t input_transposed, recurrent_transposed, transposed_end


cdef inline Py_ssize_t whole_panels(const Net* net, Py_ssize_t columns) noexcept nogil:
    return round_up(columns, 2 * simd.lanes_of(net.itemsize))


cdef inline Direction direction_of(const Net* net, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t first_layer = min(index, net.directions), wide = net.directions * net.hidden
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
    return d


cdef inline Direction with_transposed(const Net* net, Direction d) noexcept nogil:
    cdef Py_ssize_t inputs = whole_panels(net, max(net.inputs, net.directions * net.hidden))
    cdef Py_ssize_t size = net.columns * (inputs + whole_panels(net, net.hidden))
    d.input_transposed = d.index * size
    d.recurrent_transposed = d.input_transposed + net.columns * inputs
    d.transposed_end = d.input_transposed + size
    return d


cdef void pack_weights(const Net* net, const floating* parameters) noexcept nogil:
    cdef floating* panels = <floating*>net.panels
    cdef floating* transposed = <floating*>net.transposed
    cdef Py_ssize_t stride = net.gate_stride, index, j
    cdef Direction d
    for index in range(net.layers * net.directions):
        d = with_transposed(net, direction_of(net, index))
        simd.pack(panels + d.input_weights, strided(parameters + d.input_weights, stride, 1),
                  d.inputs, net.columns)
        simd.pack(panels + d.recurrent_weights,
                  strided(parameters + d.recurrent_weights, stride, 1), net.hidden, net.columns)
        for j in range(net.columns):
            # An LSTM's biases only ever act as their sum. A GRU's reset gate comes between them.
            panels[d.input_bias + j] = parameters[d.input_bias + j] + (
                0 if net.gru else parameters[d.recurrent_bias + j])
            panels[d.recurrent_bias + j] = parameters[d.recurrent_bias + j]
        if transposed != NULL:
            simd.pack(transposed + d.input_transposed,
                      strided(parameters + d.input_weights, 1, stride), net.columns, d.inputs)
            simd.pack(transposed + d.recurrent_transposed,
                      strided(parameters + d.recurrent_weights, 1, stride), net.columns, net.hidden)


@cython.final
cdef class Stack:
    """The weights of stacked LSTM or GRU layers. Fill `parameters`, then call `pack`."""

    cdef Net net
    cdef int real
    cdef Buffer panels, transposed
    cdef object spare_workspace  # Of the last small call.
    cdef readonly object parameters

    def __cinit__(
        self, bint gru, int inputs, int hidden, int layers, bint bidirectional, dtype,
        bint reset_before, double gate_slope, activation,
    ):
        cdef Net* net = &self.net
        self.real = real_type_of(np.empty(0, dtype))
        net.itemsize = 4 if self.real == cnp.NPY_FLOAT else 8
        net.gru, net.reset_before, net.gate_slope = gru, gru and reset_before, gate_slope
        net.activation = ACTIVATIONS.index(activation)
        net.inputs, net.hidden, net.layers = inputs, hidden, layers
        net.directions, net.state_parts = 1 + bidirectional, 2 - gru
        if min(inputs, hidden, layers) < 1 or (inputs + 3.0 * hidden) * hidden * layers > 2.0**26:
            raise ValueError("a stack's sizes are out of range")
        net.columns = (4 - gru) * net.hidden
        net.padded = round_up(hidden, simd.lanes_of(net.itemsize))
        net.unit_stride = row_stride_for(net.padded, net.itemsize)
        net.gate_stride = row_stride_for(
            whole_panels(net, net.columns - hidden + net.padded), net.itemsize)

        cdef Py_ssize_t size = direction_of(net, layers * net.directions - 1).end
        self.parameters = np.zeros((size // net.gate_stride, net.gate_stride), dtype)
        net.parameters = data_of(self.parameters, self.real, 2, ANY)
        self.panels = Buffer(size, net.itemsize)
        net.panels = self.panels.data

    def split(self, matrix):
        """Views of a matrix laid out as `parameters`: for each direction of each layer,
        PyTorch's weight_ih, weight_hh, bias_ih and bias_hh."""
        cdef Py_ssize_t stride = self.net.gate_stride
        cdef Direction d
        gates, views = matrix[:, :self.net.columns], []
        for index in range(self.net.layers * self.net.directions):
            d = direction_of(&self.net, index)
            views.append((
                gates[d.input_weights // stride:d.input_bias // stride].T,
                gates[d.recurrent_weights // stride:d.recurrent_bias // stride].T,
                gates[d.input_bias // stride],
                gates[d.recurrent_bias // stride],
            ))
        return views

    cpdef void pack(self):
        if self.real == cnp.NPY_FLOAT:
            pack_weights(&self.net, <float*>self.net.parameters)
        else:
            pack_weights(&self.net, <double*>self.net.parameters)

    cdef int prepare_backward(self) except -1:
        cdef Net* net = &self.net
        cdef Direction last = direction_of(net, net.layers * net.directions - 1)
        if net.reset_before or net.gate_slope or net.activation != TANH:
            raise ValueError("only layers with PyTorch's equations have gradients")
        if self.transposed is None:
            self.transposed = Buffer(with_transposed(net, last).transposed_end, net.itemsize)
            net.transposed = self.transposed.data
            self.pack()
        return 0
