# A pass over a whole batch: its blocks, and how threads share them.

cdef enum:
    MOST_SUMS = 16  # Partial sums of a gradient, and so the most threads that can work on one.

cdef Series ABSENT = Series(NULL, 0, 0, &IN_ORDER[0])


cdef class Pass:
    """Any number of threads may call `run` at once; each takes pieces until none is left.

    `x` is (steps, rows, features). `order` lists the rows to visit, longest first.
    """

    cdef Stack stack
    cdef Py_ssize_t steps, batch, count, blocks
    cdef const Py_ssize_t* order
    cdef const Py_ssize_t* lengths
    cdef object rows_owner, arrays
    cdef atomic[Py_ssize_t] next_piece
    cdef atomic[int] abandoned
    cdef readonly Py_ssize_t pieces

    def __cinit__(self, Stack stack not None, x, *_):
        self.stack, self.steps, self.batch = stack, size_of(x, 0), size_of(x, 1)

    cdef int choose_rows(self, order, lengths) except -1:
        self.rows_owner = order, lengths
        self.order = <Py_ssize_t*>data_of(order, cnp.NPY_INTP, 1, ANY)
        self.lengths = <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, self.batch)
        self.count = self.batch if order is None else size_of(order, 0)
        self.pieces = 0
        self.next_piece.store(0)
        return check_rows(self.order, self.count, self.lengths, self.batch, self.steps)

    cdef void share_among(self, Py_ssize_t threads) noexcept:
        """Rows are independent, so the blocks may follow the number of threads."""
        cdef Py_ssize_t most = MOST_ROWS
        if threads > 1 and self.lengths != NULL:  # Blocks differ in work, so deal out more.
            most = fewest_rows(&self.stack.net)
        self.blocks = min(round_up((self.count + most - 1) // most, max(threads, 1)), self.count)
        self.pieces = self.blocks

    cdef void share_for_summing(self) noexcept:
        """Rows are summed, so the blocks and the partial sums follow from the batch alone."""
        cdef Py_ssize_t most = max(fewest_rows(&self.stack.net), 18)
        self.blocks = (self.count + most - 1) // most
        if self.count >= 12:
            self.blocks = round_up(self.blocks, 2)
        self.pieces = min(self.blocks, MOST_SUMS)

    cdef inline Py_ssize_t block_rows(self) noexcept:
        return (self.count + self.blocks - 1) // self.blocks

    cdef Series series(self, array, Py_ssize_t width, bint writable) except *:
        return series_of(array, self.stack.real, self.steps, self.batch, width, writable)

    cdef Series state(self, array, bint writable) except *:
        cdef Net* net = &self.stack.net
        return series_of(array, self.stack.real, net.state_parts * net.layers * net.directions,
                         self.batch, net.hidden, writable)

    cdef Workspace workspace(self, Py_ssize_t part):
        raise NotImplementedError

    cdef int process(self, const Block* block, Py_ssize_t piece, Work* work) except -1 nogil:
        return 0

    cdef int process_pieces(self, Work* work) except -1 nogil:
        cdef Block block
        cdef Py_ssize_t number, piece = self.next_piece.fetch_add(1)
        while piece < self.pieces:
            for number from piece <= number < self.blocks by self.pieces:
                fill_block(&block, number, self.blocks, self.count, self.steps, self.order,
                           self.lengths)
                self.process(&block, piece, work)
            piece = self.next_piece.fetch_add(1)
        return 0

    def run(self, Py_ssize_t part=0):
        if self.pieces == 0:
            return
        cdef Workspace space = self.workspace(part)
        space.work.abandoned = &self.abandoned
        space.work.callers_mode = simd.flush_denormals()
        try:
            with nogil:
                self.process_pieces(&space.work)
        except Abandoned:
            pass
        except BaseException:
            self.abandoned.store(1)
            raise
        finally:
            simd.set_float_mode(space.work.callers_mode)


@cython.final
cdef class Forward(Pass):
    """Fill `y`, if given, and `last_state`. States are h's rows, then c's."""

    cdef Series x, y, first_state, last_state

    def __cinit__(self, Stack stack, x, order, lengths, first_state, y, last_state,
                  Py_ssize_t threads):
        self.arrays = x, first_state, y, last_state
        self.x = self.series(x, stack.net.inputs, False)
        self.y = self.series(y, stack.net.directions * stack.net.hidden, True)
        self.first_state = self.state(first_state, False)
        self.last_state = self.state(last_state, True)
        self.choose_rows(order, lengths)
        self.share_among(threads)

    cdef Workspace workspace(self, Py_ssize_t part):
        return Workspace(self.stack, self.block_rows(), self.steps, self.y.data != NULL, False)

    cdef int process(self, const Block* block, Py_ssize_t piece, Work* work) except -1 nogil:
        cdef Net* net = &self.stack.net
        cdef Series y = seen_by(self.y, block)
        run_block(net, block, seen_by(self.x, block), y, seen_by(self.first_state, block),
                  seen_by(self.last_state, block), work)
        clear_padding(net, y, block, self.steps, net.directions * net.hidden)
        return 0


@cython.final
cdef class Backward(Pass):
    """Given gradients for the output and the last state, fill those for `x` and the first state.

    `partial_sums` add up to the parameters' gradient. Padding in `d_x` is left as it is.
    """

    cdef Series x, first_state, d_y, d_last_state, d_x, d_first_state
    cdef char* sums
    cdef Py_ssize_t sum_bytes
    cdef readonly object partial_sums

    def __cinit__(self, Stack stack, x, order, lengths, first_state, d_y, d_last_state, d_x,
                  d_first_state):
        self.arrays = x, first_state, d_y, d_last_state, d_x, d_first_state
        self.x = self.series(x, stack.net.inputs, False)
        self.d_x = self.series(d_x, stack.net.inputs, True)
        self.d_y = self.series(d_y, stack.net.directions * stack.net.hidden, False)
        self.first_state = self.state(first_state, False)
        self.d_first_state = self.state(d_first_state, True)
        self.d_last_state = self.state(d_last_state, False)
        self.choose_rows(order, lengths)
        self.share_for_summing()
        stack.prepare_backward()
        self.partial_sums = np.zeros((self.pieces, *stack.parameters.shape), stack.parameters.dtype)
        self.sums = <char*>data_of(self.partial_sums, stack.real, 3, ANY)
        self.sum_bytes = stack.parameters.nbytes

    cdef Workspace workspace(self, Py_ssize_t part):
        return Workspace(self.stack, self.block_rows(), self.steps, False, True)

    cdef int process(self, const Block* block, Py_ssize_t piece, Work* work) except -1 nogil:
        cdef Net* net = &self.stack.net
        cdef Series d_last = seen_by(self.d_last_state, block)
        cdef Series d_first = seen_by(self.d_first_state, block)
        cdef Series d_y = seen_by(self.d_y, block), d_x
        cdef void* total = self.sums + piece * self.sum_bytes
        cdef Py_ssize_t layer
        run_block(net, block, seen_by(self.x, block), ABSENT, seen_by(self.first_state, block),
                  ABSENT, work)
        for layer in reversed(range(net.layers)):
            d_x = place_after(net, work, layer - 1, ABSENT) if layer else seen_by(self.d_x, block)
            if net.itemsize == 4:
                run_layer_back(net, layer, block, d_y, d_x, d_last, d_first, work, <float*>total)
            else:
                run_layer_back(net, layer, block, d_y, d_x, d_last, d_first, work, <double*>total)
            d_y = d_x
        return 0
