# A stack with a head on raw readings: predicting, scoring and learning. One block goes forward,
# through the loss and back again before the next starts, so only its own activations are kept.

cdef class Supervised(Pass):
    """`scaling` is each feature's offset, then its factor. `visit` says which rows `run` takes."""

    cdef Series x
    cdef bint single_readings, taping
    cdef const double* scaling
    cdef Head head
    cdef object lengths_array
    cdef dict spaces
    # Only training sets these.
    cdef double noise, dropout
    cdef uint32_t key

    def __cinit__(self, Stack stack, x, lengths, scaling, head, int outputs, *_):
        cdef Net* net = &stack.net
        self.arrays, self.lengths_array, self.spaces = [x, scaling, head], lengths, {}
        self.single_readings = real_type_of(x) == cnp.NPY_FLOAT
        self.x = series_of(x, real_type_of(x), self.steps, self.batch, net.inputs, False)
        self.scaling = <double*>data_of(scaling, cnp.NPY_DOUBLE, 2, 2, net.inputs)
        self.head.features, self.head.outputs = net.directions * net.hidden, outputs
        self.head.parameters = data_of(head, stack.real, 1, head_size(self.head.features, outputs))
        if outputs < 1 or scaling is None or head is None:
            raise ValueError("a head needs its arrays and at least one output")

    def visit(self, rows):
        self.choose_rows(rows, self.lengths_array)
        self.share_for_summing()

    cdef Workspace workspace(self, Py_ssize_t part):
        cdef Net* net = &self.stack.net
        cdef Py_ssize_t rows = self.block_rows()
        cdef Workspace space = self.spaces.get(part)
        if space is None or space.rows < rows:
            space = self.spaces[part] = Workspace(self.stack, rows, self.steps, False, self.taping)
            space.work.normalised = space.allocate(rows * self.steps, net.inputs)
            space.work.last_state = space.allocate(rows, state_size(net))
            space.work.d_last_state = space.allocate(rows, state_size(net))
            space.work.features = space.allocate(whole_panels(net, rows),
                                                 whole_panels(net, self.head.features))
            space.work.head_scratch = space.allocate(1, block_scratch(self.head.outputs))
        return space


cdef inline Py_ssize_t state_size(const Net* net) noexcept nogil:
    return net.state_parts * net.layers * net.directions * net.hidden


cdef inline Series state_by_rows(const Net* net, void* data) noexcept nogil:
    """With each row's state contiguous, the last layer's directions lie side by side."""
    return Series(data, net.hidden, state_size(net), &IN_ORDER[0])


cdef void drop_from_series(
    Supervised job, const Block* block, Py_ssize_t layer, Series series, floating* data,
) noexcept nogil:
    """The same call masks a layer's output and its gradient. The last layer's is its final h."""
    cdef Py_ssize_t r, step
    cdef uint32_t key
    for r in range(block.count if job.dropout else 0):
        key = branch(branch(job.key, block.rows[r]), 1 + layer)
        for step in range(block.lengths[r] if layer < job.stack.net.layers - 1 else 1):
            drop_out(data + step * series.step_stride + r * series.row_stride, job.head.features,
                     job.dropout, branch(key, step))


cdef int compute_features(
    Supervised job, const Block* block, Work* work, floating* features,
) except -1 nogil:
    """Leave the last layer's final h in `features`, packed for the head."""
    cdef Net* net = &job.stack.net
    cdef Py_ssize_t width = net.inputs, r, at, layer
    cdef Series x = Series(work.normalised, width, job.steps * width, &IN_ORDER[0]), y
    cdef Series last = state_by_rows(net, work.last_state)
    cdef floating* row
    for r in range(block.count):
        row, at = <floating*>x.data + r * x.row_stride, block.rows[r] * job.x.row_stride
        if job.single_readings:
            normalise(row, <float*>job.x.data + at, job.x.step_stride, block.lengths[r], width,
                      job.scaling, job.scaling + width)
        else:
            normalise(row, <double*>job.x.data + at, job.x.step_stride, block.lengths[r], width,
                      job.scaling, job.scaling + width)
        if job.noise:
            add_noise(row, block.lengths[r] * width, job.noise,
                      branch(branch(job.key, block.rows[r]), 0))

    for layer in range(net.layers):
        y = place_after(net, work, layer, ABSENT)
        run_layer(net, layer, block, x, y, ABSENT, last, work, <floating*>work.h)
        x = y if y.data != NULL else from_column(last, layer * job.head.features, net)
        drop_from_series(job, block, layer, x, <floating*>x.data)
    simd.pack(features, strided(<floating*>x.data, 1, x.row_stride), job.head.features, block.count)
    return 0


cdef int propagate_back(
    Supervised job, const Block* block, Work* work, floating* gradient,
) except -1 nogil:
    """From the gradient for the head's outputs, which is in its scratch."""
    cdef Net* net = &job.stack.net
    cdef Py_ssize_t width = job.head.features, stride = whole_panels(net, width), layer
    cdef Series d_last = state_by_rows(net, work.d_last_state), d_y = ABSENT, d_x
    cdef Series d_final = from_column(d_last, (net.layers - 1) * width, net)
    cdef floating* d_features = <floating*>work.features
    multiply(d_features, stride, <floating*>NULL, 0,
             strided(<floating*>work.head_scratch, 1, BLOCK_ROWS),
             row_major(<floating*>job.head.parameters, width),
             block.count, job.head.outputs, width, False)
    move_rows(WRITE, d_final, block, Span(0, 1, block.count, False), d_features, stride, width)
    drop_from_series(job, block, net.layers - 1, d_final, <floating*>d_final.data)
    for layer in reversed(range(net.layers)):
        d_x = place_after(net, work, layer - 1, ABSENT) if layer else ABSENT
        run_layer_back(net, layer, block, d_y, d_x, d_last, ABSENT, work, gradient)
        if layer:
            drop_from_series(job, block, layer - 1, d_x, <floating*>d_x.data)
        d_y = d_x
    return 0


@cython.final
cdef class Prediction(Supervised):
    """Fill the visited rows of `out` with the head's outputs, or their softmax."""

    cdef void* out
    cdef bint probabilities

    def __cinit__(self, Stack stack, x, lengths, scaling, head, int outputs,
                  cnp.ndarray out not None, bint probabilities):
        self.arrays.append(out)
        self.out = data_of(out, stack.real, 2, self.batch, outputs, ANY, ANY, True, True)
        self.probabilities = probabilities

    def visit(self, rows, Py_ssize_t threads=1):
        self.choose_rows(rows, self.lengths_array)
        self.share_among(threads)

    cdef int process(self, const Block* block, Py_ssize_t piece, Work* work) except -1 nogil:
        if self.stack.net.itemsize == 4:
            return predict_block(self, block, work, <float*>work.features)
        return predict_block(self, block, work, <double*>work.features)


cdef int predict_block(
    Prediction job, const Block* block, Work* work, floating* features,
) except -1 nogil:
    compute_features(job, block, work, features)
    head_outputs(&job.head, block, features, <floating*>work.head_scratch, <floating*>job.out,
                 job.probabilities)
    return 0


cdef class Scoring(Supervised):
    """Sum the visited rows' loss."""

    cdef double[MOST_SUMS] losses
    # Only training sets these: each partial sum is the stack's gradient, then the head's.
    cdef Buffer sums
    cdef Py_ssize_t stack_size, sum_size

    def __cinit__(self, Stack stack, x, lengths, scaling, head, int outputs,
                  cnp.ndarray targets not None, loss, double quantile, *_):
        self.arrays.append(targets)
        self.head.loss, self.head.quantile = LOSSES.index(loss), quantile
        if self.head.loss != CROSS_ENTROPY:
            self.head.targets = data_of(targets, stack.real, 2, self.batch, outputs)
            return
        self.head.targets = data_of(targets, cnp.NPY_INT32, 1, self.batch)
        if self.batch and not 0 <= targets.min() <= targets.max() < outputs:
            raise ValueError("a kernel was given a class that is out of range")

    cdef int process(self, const Block* block, Py_ssize_t piece, Work* work) except -1 nogil:
        if self.stack.net.itemsize == 4:
            return score_block(self, block, piece, work, <float*>work.features)
        return score_block(self, block, piece, work, <double*>work.features)

    def take_loss(self):
        """The loss summed since the last call."""
        cdef double total = 0
        for piece in range(MOST_SUMS):
            total += self.losses[piece]
            self.losses[piece] = 0
        return total


cdef int score_block(
    Scoring job, const Block* block, Py_ssize_t piece, Work* work, floating* features,
) except -1 nogil:
    cdef floating* gradient = NULL
    if job.taping:
        gradient = <floating*>job.sums.data + piece * job.sum_size
    compute_features(job, block, work, features)
    job.losses[piece] += head_loss(&job.head, block, features, <floating*>work.head_scratch,
                                   gradient + job.stack_size)
    return propagate_back(job, block, work, gradient) if job.taping else 0


@cython.final
cdef class Training(Scoring):
    """For each batch: `visit`, `run`, `update`. It changes the stack, the head and `moments`.

    `moments` is AdamW's two, each as long as the stack's parameters and the head together.
    """

    cdef void* moments
    cdef Py_ssize_t most_pieces
    cdef double weight_decay, clip_norm
    cdef uint32_t seed
    cdef public Py_ssize_t updates

    def __cinit__(self, Stack stack, x, lengths, scaling, head, int outputs, targets, loss,
                  quantile, cnp.ndarray moments not None, double weight_decay, double clip_norm,
                  double dropout, double noise, uint32_t seed):
        stack.prepare_backward()
        self.arrays.append(moments)
        self.taping, self.stack_size = True, stack.parameters.size
        self.sum_size = self.stack_size + size_of(head, 0)
        self.moments = data_of(moments, stack.real, 2, 2, self.sum_size, ANY, ANY, True, True)
        self.weight_decay, self.clip_norm = weight_decay, clip_norm
        self.dropout, self.noise, self.seed = dropout, noise, seed
        if not 0 <= dropout < 1:
            raise ValueError("dropout is out of range")

    def visit(self, rows):
        Supervised.visit(self, rows)
        self.key = branch(self.seed, self.updates)
        if self.pieces > self.most_pieces:
            self.sums = Buffer(self.pieces * self.sum_size, self.stack.net.itemsize)
            self.most_pieces = self.pieces

    def update(self, double rate):
        """One AdamW step on the mean gradient of the rows just run. False if it overflows."""
        cdef bint finite = True
        cdef simd.FloatMode mode
        if self.pieces:
            self.updates += 1
            with nogil:
                mode = simd.flush_denormals()
                if self.stack.net.itemsize == 4:
                    finite = apply_update(self, rate, <float*>self.sums.data)
                else:
                    finite = apply_update(self, rate, <double*>self.sums.data)
                simd.set_float_mode(mode)
        return finite


cdef bint apply_update(Training job, double rate, floating* gradient) noexcept nogil:
    cdef Net* net = &job.stack.net
    cdef floating* weights = <floating*>net.parameters
    cdef floating* head = <floating*>job.head.parameters
    cdef floating* mean = <floating*>job.moments
    cdef floating* square = mean + job.sum_size
    cdef Py_ssize_t size = job.stack_size
    cdef double norm = pow(gather_sums(gradient, job.sum_size, job.pieces), 0.5) / job.count
    cdef Update update = Update(
        rate, job.weight_decay, min(1.0, job.clip_norm / (norm + 1e-6)) / job.count, job.updates)
    adamw(update, weights, gradient, mean, square, size)
    adamw(update, head, gradient + size, mean + size, square + size, job.sum_size - size)
    pack_weights(net, weights)
    return isfinite(norm) and all_finite(weights, size) and all_finite(head, job.sum_size - size)
