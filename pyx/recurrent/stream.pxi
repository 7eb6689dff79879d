# One step at a time. Everything is set up in advance, since a step may take well under 1 µs.

cdef enum:
    # Multiply-adds above which a step lets other threads run.
    LONG_STEP = 500_000


cdef class Stepper:
    """A stack's state for `rows` sequences. A subclass supplies `_reading` and `_refuse`."""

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
        cdef Py_ssize_t parts = net.state_parts * net.layers, i
        if self.stack is not None or rows < 1 or net.directions != 1 or rows > 1 > batched:
            raise ValueError("a stepper is set up once, for a one-way stack and at least one row")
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

    cdef int copy_state(self, array, bint inwards) except -1:
        """NumPy may release the GIL during a copy, and another thread's step would then tear it."""
        self.require_idle()
        cdef Net* net = &self.stack.net
        cdef Py_ssize_t parts = net.state_parts * net.layers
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
            is_plain(x, self.stack.real, self.ndim)
            and cnp.PyArray_DIM(<cnp.ndarray>x, self.ndim - 1) == self.stack.net.inputs
            and (self.ndim == 1 or cnp.PyArray_DIM(<cnp.ndarray>x, 0) == self.rows)
        )

    cdef int step_blocks(self, Series x, Series y) except -1 nogil:
        cdef Block block
        cdef Py_ssize_t number
        for number in range(self.blocks):
            fill_block(&block, number, self.blocks, self.rows, 1, NULL, NULL)
            run_block(&self.stack.net, &block, seen_by(x, &block), seen_by(y, &block),
                      seen_by(self.state_series[self.current], &block),
                      seen_by(self.state_series[1 - self.current], &block), &self.space.work)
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
        self.space.work.callers_mode = simd.flush_denormals()
        try:
            if self.long_step:
                with nogil:
                    self.step_blocks(reading, output)
            else:
                self.step_blocks(reading, output)
            self.current = 1 - self.current
        except NotFinite:
            self._refuse(x)
            raise
        finally:
            simd.set_float_mode(self.space.work.callers_mode)
            self.busy = False
        return y
