# Consecutive dense and rescaling layers of one precision.

cdef enum:
    BLOCK_ROWS = 48
    # Multiply-adds above which a call lets other threads run.
    LONG_CALL = 500_000

cdef struct Stage:
    Py_ssize_t inputs, outputs
    Py_ssize_t padded  # Outputs, in whole panels.
    bint product
    Activation activation
    double alpha
    void* weights      # A product's bias and then its panels; or else mean, factor and offset.

# An array of shape (outer, inner, features). Strides count bytes.
cdef struct Grid:
    void* data
    Py_ssize_t outer_stride, inner_stride

# Places `first` to `end` of two grids, counted along the inner axis first.
cdef struct Job:
    Grid x, y
    Py_ssize_t inner, first, end
    const Py_ssize_t* lengths  # For each inner place, how many of the outer ones are real.


cdef inline Grid grid_of(cnp.ndarray array) noexcept:
    return Grid(
        cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1))


cdef inline void* place(Grid grid, Py_ssize_t outer, Py_ssize_t inner) noexcept nogil:
    return <char*>grid.data + outer * grid.outer_stride + inner * grid.inner_stride


cdef inline void rescale(
    const Stage* stage, floating* row, Py_ssize_t stride, Py_ssize_t rows,
) noexcept nogil:
    cdef const floating* mean = <floating*>stage.weights
    cdef const floating* factor = mean + stage.padded
    cdef const floating* offset = factor + stage.padded
    cdef Py_ssize_t j
    for _ in range(rows):
        for j from 0 <= j < stage.outputs by lanes(row):
            store(row + j, (load(row + j) - load(mean + j)) * load(factor + j) + load(offset + j))
        row += stride


cdef floating* through_stages(
    const Stage* stage, Py_ssize_t stages, floating* block, floating* spare, Py_ssize_t stride,
    Py_ssize_t rows,
) noexcept nogil:
    """Returns whichever of the two buffers holds the result."""
    cdef const floating* bias
    for _ in range(stages):
        if stage.product:
            bias = <floating*>stage.weights
            simd.multiply(spare, stride, bias, 0, simd.strided(block, stride, 1),
                          simd.packed(bias + stage.padded, stage.inputs), rows, stage.inputs,
                          stage.outputs, False)
            block, spare = spare, block
        else:
            rescale(stage, block, stride, rows)
        if stage.activation != LINEAR:
            activate(stage.activation, stage.alpha, block, stride, rows, stage.outputs)
        stage += 1
    return block


cdef inline bint rows_are_finite(
    floating* block, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t size,
) noexcept nogil:
    cdef floating[64] seen
    cdef Py_ssize_t j, r
    cdef Vec[floating] total
    for j from 0 <= j < size by lanes(block):
        total = splat(<floating>0)
        for r in range(rows):
            total = load(block + r * stride + j) * 0.0 + total
        store(&seen[0], total)
        if not all_finite(&seen[0], min(lanes(block), size - j)):
            return False
    return True


cdef bint work_through(
    const Stage* stages, Py_ssize_t count, Job job, floating* block, Py_ssize_t stride,
    Py_ssize_t room,
) noexcept nogil:
    """False if an input or an output is not finite."""
    cdef Py_ssize_t inputs = stages[0].inputs, outputs = stages[count - 1].outputs, rows, r
    cdef Py_ssize_t outer = job.first // job.inner, inner = job.first % job.inner
    cdef floating* targets[BLOCK_ROWS]
    cdef floating* result
    while job.first < job.end:
        rows = 0
        while rows < room and job.first < job.end:
            targets[rows] = <floating*>place(job.y, outer, inner)
            if job.lengths == NULL or outer < job.lengths[inner]:
                copy_row(block + rows * stride, <floating*>place(job.x, outer, inner), inputs)
                rows += 1
            else:
                memset(targets[rows], 0, outputs * sizeof(floating))
            job.first, inner = job.first + 1, inner + 1
            if inner == job.inner:
                outer, inner = outer + 1, 0
        if rows == 0:
            break
        if not rows_are_finite(block, stride, rows, inputs):
            return False
        result = through_stages(stages, count, block, block + room * stride, stride, rows)
        if not rows_are_finite(result, stride, rows, outputs):
            return False
        for r in range(rows):
            copy_row(targets[r], result + r * stride, outputs)
    return True


cdef void place_weights(Stage* stage, const floating* source) noexcept:
    cdef floating* target = <floating*>stage.weights
    cdef Py_ssize_t row, size = stage.outputs
    for row in range(1 if stage.product else 3):
        copy_row(target + row * stage.padded, source + row * size, size)
    if stage.product:
        simd.pack(target + stage.padded, simd.strided(source + size, size, 1), stage.inputs, size)


@cython.final
cdef class Run:
    """Each layer is (product, table, activation, alpha). Threads may share a run.

    A product's table has the bias as its first row and then a row of weights for each input. Any
    other has three rows: mean, factor and offset.
    """

    cdef Stage* stages
    cdef Py_ssize_t count, stride, itemsize
    cdef int real
    cdef list buffers
    cdef readonly Py_ssize_t inputs, outputs, work

    def __cinit__(self, list layers not None):
        if not layers:
            raise ValueError("a run needs a layer")
        self.count, self.real = len(layers), real_type_of(layers[0][1])
        self.itemsize, self.buffers = 4 if self.real == cnp.NPY_FLOAT else 8, []
        self.stages = <Stage*>self.allocate(self.count, sizeof(Stage))
        for number, (product, table, activation, alpha) in enumerate(layers):
            self.add(self.stages + <Py_ssize_t>number, product, table, activation, alpha)
        self.inputs = self.stages[0].inputs
        self.stride = row_stride_for(max(self.stride, self.inputs), self.itemsize)

    cdef void* allocate(self, Py_ssize_t count, Py_ssize_t itemsize) except NULL:
        cdef Buffer buffer = Buffer(count, itemsize)
        self.buffers.append(buffer)
        return buffer.data

    cdef int add(self, Stage* stage, bint product, table, activation, double alpha) except -1:
        cdef Py_ssize_t rows = size_of(table, 0)
        stage.outputs = size_of(table, 1)
        stage.inputs = rows - 1 if product else stage.outputs
        cdef void* source = data_of(table, self.real, 2, ANY if product else 3)
        if min(stage.inputs, stage.outputs) < 1 or self.outputs not in (0, stage.inputs):
            raise ValueError("a run's layers do not fit together")
        stage.product, stage.activation, stage.alpha = product, ACTIVATIONS.index(activation), alpha
        stage.padded = round_up(stage.outputs, 2 * simd.lanes_of(self.itemsize))
        stage.weights = self.allocate(rows * stage.padded, self.itemsize)
        if self.itemsize == 4:
            place_weights(stage, <float*>source)
        else:
            place_weights(stage, <double*>source)
        self.outputs, self.stride = stage.outputs, max(self.stride, stage.outputs)
        self.work += (rows + 16) * stage.padded
        return 0

    cdef bint compute(self, Job job, void* block, Py_ssize_t room) noexcept nogil:
        cdef simd.FloatMode mode = simd.flush_denormals()
        cdef bint finite
        if self.itemsize == 4:
            finite = work_through(self.stages, self.count, job, <float*>block, self.stride, room)
        else:
            finite = work_through(self.stages, self.count, job, <double*>block, self.stride, room)
        simd.set_float_mode(mode)
        return finite

    cdef int perform(self, Job job) except -1:
        cdef Py_ssize_t room = min(job.end - job.first, <Py_ssize_t>BLOCK_ROWS)
        if room <= 0:
            return 0
        # Not cleared: lanes past a row's end may hold anything, as no result reads them.
        cdef char* memory = <char*>PyMem_Malloc(2 * room * self.stride * self.itemsize + CACHE_LINE)
        if memory == NULL:
            raise MemoryError("cannot allocate a dense layer's working memory")
        cdef void* block = memory + (-<size_t>memory) % CACHE_LINE
        cdef bint finite
        if <double>(job.end - job.first) * self.work > LONG_CALL:
            with nogil:
                finite = self.compute(job, block, room)
        else:
            finite = self.compute(job, block, room)
        PyMem_Free(memory)
        if not finite:
            raise ValueError("a dense layer met a NaN or an infinity")
        return 0

    def fill(self, cnp.ndarray x not None, cnp.ndarray y not None, lengths, Py_ssize_t parts,
             Py_ssize_t part):
        """One of `parts` shares of `y`, which is (T, B, ·) like `x`, and zero past a length."""
        cdef Py_ssize_t steps = size_of(x, 0), rows = size_of(x, 1)
        if not 0 <= part < parts:
            raise ValueError("a kernel was given a part that is out of range")
        data_of(x, self.real, 3, steps, rows, self.inputs, ANY, False)
        data_of(y, self.real, 3, steps, rows, self.outputs, ANY, False, True)
        self.perform(Job(
            grid_of(x), grid_of(y), rows, steps * rows * part // parts,
            steps * rows * (part + 1) // parts,
            <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, rows)))

    cpdef step(self, x):
        """The output for a contiguous array of up to three axes, on this thread."""
        cdef int ndim = min(max(cnp.PyArray_NDIM(<cnp.ndarray?>x), 1), 3)
        cdef void* source = data_of(x, self.real, ndim, ANY)
        if size_of(x, ndim - 1) != self.inputs:
            raise ValueError("a kernel was given an array of the wrong type, shape or layout")
        cdef cnp.npy_intp[3] shape = [size_of(x, 0), size_of(x, 1) if ndim == 3 else 1, 1]
        cdef Py_ssize_t rows = shape[0] * shape[1] if ndim > 1 else 1
        shape[ndim - 1] = self.outputs
        y = cnp.PyArray_SimpleNew(ndim, shape, self.real)
        self.perform(Job(
            Grid(source, 0, self.inputs * self.itemsize),
            Grid(cnp.PyArray_DATA(<cnp.ndarray>y), 0, self.outputs * self.itemsize),
            rows, 0, rows, NULL))
        return y
