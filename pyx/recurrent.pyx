"""Recurrent layers as Python sees them: weights, passes over a batch, small calls and streams.

A block of a few batch rows goes through every time step and layer before the next block starts,
so its state stays in cache and threads share nothing. Vectors run along the hidden units.
The loops and the equations are in recurrent/.
"""

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport (
    ANY, allocate, data_of, is_ready_array, itemsize_of, real_type_of, size_of,
)
from cython cimport floating
from integer_matrix cimport IntegerMatrix, integer_matrix
from libc.string cimport memcpy, memset
from recurrent.backward cimport run_block_back
from recurrent.blocks cimport (
    MOST_ROWS, Block, Series, absent, clear_padding, fill_block, seen_by, series_of,
)
from recurrent.cells.dispatch cimport choose_cell, squash_names
from recurrent.forward cimport run_block
from recurrent.lone_row cimport pack_padded, padded_offset, suits_lone_rows
from recurrent.products_back cimport pack_transposed, transposed_count
from recurrent.sharing cimport (
    NO_BLOCK, Shares, block_rows, choose_rows, fewest_rows, next_block, share_among,
    share_for_summing,
)
from recurrent.watch cimport Watch, end_watch, is_first_failure, start_watch
from recurrent.weights cimport (
    Direction, Net, direction_of, lay_out, output_width, pack_panels, parameter_count, state_rows,
)
from recurrent.work cimport BackWork, Work, set_up_back_work, set_up_work
from simd cimport all_finite

import numpy as np

cnp.import_array()

VECTOR_BYTES = simd.VECTOR_BYTES
ACTIVATIONS = squash_names()

cdef enum:
    LONG_STEP = 500_000  # Multiply-adds above which a streaming step lets other threads run.


@cython.final
cdef class Stack:
    """The weights of stacked LSTM or GRU layers. Fill `parameters`, then call `pack`."""

    cdef Net net
    cdef int real
    cdef list memory
    cdef object spare_workspace  # Of the last small call.
    cdef readonly object parameters

    def __cinit__(
        self, cell, int inputs, int hidden, int layers, bint bidirectional, dtype,
        bint reset_before, double gate_slope, activation,
    ):
        cdef Net* net = &self.net
        self.real, self.memory = real_type_of(np.empty(0, dtype)), []
        choose_cell(net, cell, reset_before, gate_slope, activation)
        net.inputs, net.hidden, net.layers = inputs, hidden, layers
        net.directions, net.itemsize = 1 + bidirectional, itemsize_of(self.real)
        lay_out(net)
        cdef Py_ssize_t size = parameter_count(net)
        self.parameters = np.zeros((size // net.gate_stride, net.gate_stride), dtype)
        net.panels = allocate(self.memory, size, net.itemsize)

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

    def pack(self, list integers=None):
        """`integers` has, for each direction, what `integers.pack` gave for its input weights and
        then for its recurrent ones, or None for a matrix that stays in float."""
        cdef void* parameters = data_of(self.parameters, self.real, 2, ANY)
        if integers is not None:
            self.take_integers(integers)
        if self.real == cnp.NPY_FLOAT:
            pack_stack(self, <float*>parameters)
        else:
            pack_stack(self, <double*>parameters)

    cdef int take_integers(self, list integers) except -1:
        cdef Net* net = &self.net
        cdef Py_ssize_t i, depth, count = 2 * net.layers * net.directions
        if self.real != cnp.NPY_FLOAT or len(integers) != count:
            raise ValueError("a kernel was given integer weights that do not fit")
        cdef const IntegerMatrix** matrices = <const IntegerMatrix**>allocate(
            self.memory, count, sizeof(void*))
        self.memory.extend(integers)
        for i in range(count):
            if integers[i] is not None:
                depth = net.hidden if i % 2 else direction_of(net, i // 2).inputs
                matrices[i] = integer_matrix(integers[i], depth, net.columns)
        net.integers = matrices
        return 0

    cdef int prepare_backward(self) except -1:
        cdef Net* net = &self.net
        if net.transposed != NULL:
            return 0
        cdef void* parameters = data_of(self.parameters, self.real, 2, ANY)
        net.transposed = allocate(self.memory, transposed_count(net), net.itemsize)
        if self.real == cnp.NPY_FLOAT:
            pack_transposed(net, <float*>parameters)
        else:
            pack_transposed(net, <double*>parameters)
        return 0


cdef int pack_stack(Stack stack, const floating* parameters) except -1:
    cdef Net* net = &stack.net
    pack_panels(net, parameters)
    net.padded_weights = NULL
    if suits_lone_rows(net):
        net.padded_weights = allocate(
            stack.memory, padded_offset(net, parameter_count(net)), net.itemsize)
        pack_padded(net, parameters)
    return 0


@cython.final
cdef class Workspace:
    """One thread's working memory in a stack's precision. The other's is left empty."""

    cdef list memory
    cdef Py_ssize_t rows, steps
    cdef Watch watch
    cdef Work[float] work32
    cdef Work[double] work64
    cdef BackWork[float] back32
    cdef BackWork[double] back64

    def __cinit__(self, Stack stack not None, Py_ssize_t rows, Py_ssize_t steps, bint has_output,
                  bint taping):
        cdef const Net* net = &stack.net
        self.memory, self.rows, self.steps = [], rows, steps
        if net.itemsize == 4:
            set_up_work(&self.work32, self.memory, net, rows, steps, has_output, taping,
                        &self.watch)
            if taping:
                set_up_back_work(&self.back32, self.memory, net, rows, steps)
        else:
            set_up_work(&self.work64, self.memory, net, rows, steps, has_output, taping,
                        &self.watch)
            if taping:
                set_up_back_work(&self.back64, self.memory, net, rows, steps)

    cdef int forward(
        self, const Net* net, const Block* block, Series x, Series y, Series first_state,
        Series last_state,
    ) except -1 nogil:
        if net.itemsize == 4:
            return run_block(net, block, x, y, first_state, last_state, &self.work32)
        return run_block(net, block, x, y, first_state, last_state, &self.work64)

    cdef int backward(
        self, const Net* net, const Block* block, Series d_y, Series d_x, Series d_last_state,
        Series d_first_state, void* gradient,
    ) except -1 nogil:
        if net.itemsize == 4:
            return run_block_back(net, block, d_y, d_x, d_last_state, d_first_state, &self.work32,
                                  &self.back32, <float*>gradient)
        return run_block_back(net, block, d_y, d_x, d_last_state, d_first_state, &self.work64,
                              &self.back64, <double*>gradient)


cdef class Pass:
    """Any number of threads may call `run` at once; each takes pieces until none is left.

    `x` is (steps, rows, features). `order` lists the rows to visit, longest first.
    """

    cdef Stack stack
    cdef Shares shares
    cdef Series x, first_state
    cdef tuple arrays  # Kept alive for the pointers into them.

    def __cinit__(self, Stack stack not None, x, order, lengths, first_state, *others):
        self.stack, self.arrays = stack, (x, order, lengths, first_state, others)
        self.shares.steps, self.shares.batch = size_of(x, 0), size_of(x, 1)
        self.x = self.series(x, stack.net.inputs, False)
        self.first_state = self.state(first_state, False)
        choose_rows(&self.shares, order, lengths)

    @property
    def pieces(self):
        return self.shares.pieces

    cdef Series series(self, array, Py_ssize_t width, bint writable) except *:
        return series_of(
            array, self.stack.real, self.shares.steps, self.shares.batch, width, writable)

    cdef Series state(self, array, bint writable) except *:
        cdef Net* net = &self.stack.net
        return series_of(
            array, self.stack.real, state_rows(net), self.shares.batch, net.hidden, writable)

    cdef Workspace workspace(self):
        raise NotImplementedError

    cdef int process(self, const Block* block, Py_ssize_t piece, Workspace space) except -1 nogil:
        return 0

    def run(self, Py_ssize_t _part=0):
        if self.shares.pieces == 0:
            return
        cdef Workspace space = self.workspace()
        cdef Block block
        cdef Py_ssize_t number = NO_BLOCK
        start_watch(&space.watch, &self.shares.abandoned)
        try:
            with nogil:
                while next_block(&self.shares, &block, &number):
                    self.process(&block, number % self.shares.pieces, space)
        except BaseException:
            if is_first_failure(&space.watch):
                raise
        finally:
            end_watch(&space.watch)


@cython.final
cdef class Forward(Pass):
    """Fill `y`, if given, and `last_state`. States are h's rows, then c's."""

    cdef Series y, last_state

    def __cinit__(self, Stack stack, x, order, lengths, first_state, y, last_state,
                  Py_ssize_t threads):
        self.y = self.series(y, output_width(&stack.net), True)
        self.last_state = self.state(last_state, True)
        share_among(&self.shares, threads, fewest_rows(&stack.net))

    cdef Workspace workspace(self):
        return Workspace(
            self.stack, block_rows(&self.shares), self.shares.steps, self.y.data != NULL, False)

    cdef int process(self, const Block* block, Py_ssize_t piece, Workspace space) except -1 nogil:
        cdef Net* net = &self.stack.net
        cdef Series y = seen_by(self.y, block)
        space.forward(net, block, seen_by(self.x, block), y, seen_by(self.first_state, block),
                      seen_by(self.last_state, block))
        clear_padding(net, y, block, self.shares.steps, output_width(net))
        return 0


@cython.final
cdef class Backward(Pass):
    """Given gradients for the output and the last state, fill those for `x` and the first state.

    `partial_sums` add up to the parameters' gradient. Padding in `d_x` is left as it is.
    """

    cdef Series d_y, d_last_state, d_x, d_first_state
    cdef char* sums
    cdef readonly object partial_sums

    def __cinit__(self, Stack stack, x, order, lengths, first_state, d_y, d_last_state, d_x,
                  d_first_state):
        self.d_x = self.series(d_x, stack.net.inputs, True)
        self.d_y = self.series(d_y, output_width(&stack.net), False)
        self.d_first_state = self.state(d_first_state, True)
        self.d_last_state = self.state(d_last_state, False)
        share_for_summing(&self.shares, fewest_rows(&stack.net))
        stack.prepare_backward()
        self.partial_sums = np.zeros((self.pieces, *stack.parameters.shape), stack.parameters.dtype)
        self.sums = <char*>data_of(self.partial_sums, stack.real, 3, ANY)

    cdef Workspace workspace(self):
        return Workspace(self.stack, block_rows(&self.shares), self.shares.steps, False, True)

    cdef int process(self, const Block* block, Py_ssize_t piece, Workspace space) except -1 nogil:
        cdef Net* net = &self.stack.net
        space.forward(net, block, seen_by(self.x, block), absent(),
                      seen_by(self.first_state, block), absent())
        return space.backward(
            net, block, seen_by(self.d_y, block), seen_by(self.d_x, block),
            seen_by(self.d_last_state, block), seen_by(self.d_first_state, block),
            self.sums + piece * parameter_count(net) * net.itemsize)


cdef bint take_state(Stack stack, object state, cnp.ndarray target) except -1:
    """Copy a state into `target`, if it is ready for a kernel, finite and of the right shape."""
    cdef Net* net = &stack.net
    cdef int ndim = cnp.PyArray_NDIM(target)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(target) // net.cell.state_parts
    cdef char* data = cnp.PyArray_BYTES(target)
    cdef cnp.npy_intp* shape
    if net.cell.state_parts == 1:
        state = (state,)
    elif type(state) is not tuple or len(state) != net.cell.state_parts:
        return False
    for part in state:
        if not is_ready_array(part, stack.real, ndim):
            return False
        shape = cnp.PyArray_DIMS(<cnp.ndarray>part)
        if (shape[0] != net.layers * net.directions or shape[ndim - 1] != net.hidden
                or cnp.PyArray_SIZE(<cnp.ndarray>part) != size):
            return False
        memcpy(data, cnp.PyArray_DATA(<cnp.ndarray>part), size * net.itemsize)
        if not (all_finite(<float*>data, size) if net.itemsize == 4
                else all_finite(<double*>data, size)):
            return False
        data += size * net.itemsize
    return True


def run_small(Stack stack not None, x, state, bint batch_first, Py_ssize_t most_steps):
    """(y, state) for one block of ready arrays with at most `most_steps` steps over all its rows.

    For such a call, the checks and set-up in Python would take as long as the work. Anything else
    gives None, errors too: the general path finds them again and explains them.
    """
    cdef Net* net = &stack.net
    cdef int ndim = 3 if is_ready_array(x, stack.real, 3) else 2
    if not is_ready_array(x, stack.real, ndim):
        return None
    cdef cnp.npy_intp* given = cnp.PyArray_DIMS(<cnp.ndarray>x)
    batch_first = batch_first and ndim == 3
    cdef Py_ssize_t steps = given[batch_first], rows = given[not batch_first] if ndim == 3 else 1
    if given[ndim - 1] != net.inputs or rows > MOST_ROWS or not 0 < steps * rows <= most_steps:
        return None

    cdef Py_ssize_t wide = output_width(net), count = net.layers * net.directions
    cdef cnp.npy_intp[3] shape = [given[0], given[1], 0]
    shape[ndim - 1] = wide
    cdef cnp.ndarray y = cnp.PyArray_SimpleNew(ndim, shape, stack.real)
    shape[0], shape[1] = state_rows(net), rows
    shape[ndim - 1] = net.hidden
    cdef cnp.ndarray last = cnp.PyArray_SimpleNew(ndim, shape, stack.real)
    if state is not None and not take_state(stack, state, last):
        return None

    # While in use the spare is off its shelf, so another thread makes its own.
    cdef Workspace space = stack.spare_workspace
    stack.spare_workspace = None
    if space is None or space.rows != rows or space.steps != steps:
        space = Workspace(stack, rows, steps, True, False)
    cdef Block block
    fill_block(&block, 0, 1, rows, steps, NULL, NULL)
    cdef Py_ssize_t by_step = 1 if batch_first else rows, by_row = steps if batch_first else 1
    cdef Series inputs = Series(
        cnp.PyArray_DATA(<cnp.ndarray>x), by_step * net.inputs, by_row * net.inputs, NULL)
    cdef Series outputs = Series(cnp.PyArray_DATA(y), by_step * wide, by_row * wide, NULL)
    cdef Series ends = Series(cnp.PyArray_DATA(last), rows * net.hidden, net.hidden, NULL)
    cdef Series starts = absent() if state is None else ends
    start_watch(&space.watch, NULL)
    try:
        with nogil:
            space.forward(net, &block, inputs, outputs, starts, ends)
    except FloatingPointError:
        return None
    finally:
        end_watch(&space.watch)
    stack.spare_workspace = space
    if net.cell.state_parts == 1:
        return y, last
    return y, (last[:count], last[count:])


cdef class Stepper:
    """A stack's state for `rows` sequences. A subclass supplies `_reading` and `_refuse`.

    Everything is set up in advance, since a step may take well under 1 µs.
    """

    cdef Stack stack
    cdef Workspace space
    cdef Py_ssize_t rows, blocks, ndim
    cdef bint long_step, busy
    # A step writes the other state and then swaps, so one that fails changes nothing.
    cdef object states
    cdef Series[2] state_series
    cdef int current

    def __init__(self, Stack stack not None, int rows, bint batched):
        cdef Net* net = &stack.net
        cdef Py_ssize_t parts = state_rows(net), i
        if self.stack is not None or rows < 1 or net.directions != 1:
            raise ValueError("a stepper is set up once, for a one-way stack and at least one row")
        if rows > 1 and not batched:
            raise ValueError("a stepper of several rows must be batched")
        self.rows, self.ndim = rows, 1 + batched
        self.blocks = (self.rows + MOST_ROWS - 1) // MOST_ROWS
        self.long_step = rows * stack.parameters.size > LONG_STEP
        self.space = Workspace(stack, min(rows, MOST_ROWS), 1, True, False)
        self.states = np.zeros((2, parts, rows, net.hidden), stack.parameters.dtype)
        for i in range(2):
            self.state_series[i] = series_of(
                self.states[i], stack.real, parts, rows, net.hidden, True)
        self.stack = stack

    cdef int require_idle(self) except -1:
        if self.stack is None:
            raise ValueError("this stream was never set up")
        if self.busy:
            raise RuntimeError("another thread is stepping this stream: give each its own")
        return 0

    def _read_state(self):
        copy = np.empty_like(self.states[0])
        self.copy_state(copy, False)
        return copy

    def _write_state(self, state):
        self.copy_state(state, True)

    def _restart(self, Py_ssize_t first, Py_ssize_t count, state):
        """Give `count` rows, from `first` on, a packed state of one row, or zeros for None."""
        self.require_idle()
        cdef Net* net = &self.stack.net
        cdef char* start = <char*>data_of(state, self.stack.real, 3, state_rows(net), 1, net.hidden)
        cdef char* own = <char*>self.state_series[self.current].data
        cdef Py_ssize_t size = net.hidden * net.itemsize, part, row
        if not (0 <= first <= self.rows and 0 <= count <= self.rows - first):
            raise ValueError("a kernel was given rows that are out of range")
        for part in range(state_rows(net)):
            for row in range(part * self.rows + first, part * self.rows + first + count):
                if start == NULL:
                    memset(own + row * size, 0, size)
                else:
                    memcpy(own + row * size, start + part * size, size)

    def _undo(self):
        """Go back to the state before the last step."""
        self.require_idle()
        self.current = 1 - self.current

    cdef int copy_state(self, array, bint inwards) except -1:
        """NumPy may release the GIL during a copy, and another thread's step would then tear it."""
        self.require_idle()
        cdef Net* net = &self.stack.net
        cdef Py_ssize_t parts = state_rows(net)
        cdef void* own = self.state_series[self.current].data
        cdef void* other = data_of(<cnp.ndarray?>array, self.stack.real, 3, parts, self.rows,
                                   net.hidden)
        if other == NULL:
            raise TypeError("a state must be an array")
        memcpy(own if inwards else other, other if inwards else own,
               parts * self.rows * net.hidden * net.itemsize)
        return 0

    cdef inline bint is_ready(self, x) noexcept:
        return (
            is_ready_array(x, self.stack.real, self.ndim)
            and cnp.PyArray_DIM(<cnp.ndarray>x, self.ndim - 1) == self.stack.net.inputs
            and (self.ndim == 1 or cnp.PyArray_DIM(<cnp.ndarray>x, 0) == self.rows)
        )

    cdef int step_blocks(self, Series x, Series y) except -1 nogil:
        cdef Block block
        cdef Py_ssize_t number
        for number in range(self.blocks):
            fill_block(&block, number, self.blocks, self.rows, 1, NULL, NULL)
            self.space.forward(&self.stack.net, &block, seen_by(x, &block), seen_by(y, &block),
                               seen_by(self.state_series[self.current], &block),
                               seen_by(self.state_series[1 - self.current], &block))
        return 0

    def step(self, x):
        """step(x)\n--\n
        Take one reading, (D,) or (B, D), and give the output, (H,) or (B, H).

        A reading that is refused leaves the state as it was.
        """
        self.require_idle()
        if not self.is_ready(x):
            x = self._reading(x)
            if not self.is_ready(x):
                raise ValueError("a kernel was given an array of the wrong type, shape or layout")
        cdef Net* net = &self.stack.net
        cdef cnp.npy_intp[2] shape = [self.rows, net.hidden]
        y = cnp.PyArray_SimpleNew(self.ndim, &shape[2 - self.ndim], self.stack.real)
        cdef Series reading = Series(cnp.PyArray_DATA(<cnp.ndarray>x), 0, net.inputs, NULL)
        cdef Series output = Series(cnp.PyArray_DATA(<cnp.ndarray>y), 0, net.hidden, NULL)

        self.require_idle()  # Converting the reading may have let another thread in.
        self.busy = True
        start_watch(&self.space.watch, NULL)
        try:
            if self.long_step:
                with nogil:
                    self.step_blocks(reading, output)
            else:
                self.step_blocks(reading, output)
            self.current = 1 - self.current
        except FloatingPointError:
            self._refuse(x)
            raise
        finally:
            end_watch(&self.space.watch)
            self.busy = False
        return y
