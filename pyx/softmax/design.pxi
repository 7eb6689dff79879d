# The one copy of X that a fit makes: standardised, and packed in blocks for the fused pass.

@cython.final
cdef class Design:
    """Call `moments`, then `fill`. Rows whose weight is 0 count for nothing in either.

    The copy is float32 if the source is, or if it may be `rounded` once it is standardised.
    """

    cdef readonly Py_ssize_t rows, features
    cdef readonly bint single
    cdef Columns source
    cdef object spread, weight_array, memory, sizes_array, sums
    cdef const double* weights
    cdef const double* centre
    cdef const double* scale
    cdef char* data
    cdef float* sizes  # 1 + |row|²: how far each row can bend the objective.
    cdef Py_ssize_t shares
    cdef double work

    def __cinit__(self, Columns source not None, weights, spread, bint rounded=False):
        self.source, self.weight_array, self.spread = source, weights, spread
        self.rows, self.features = source.rows, source.features
        self.single = source.single or rounded
        self.weights = <double*>data_of(weights, cnp.NPY_DOUBLE, 1, self.rows)
        self.work = <double>READ_WORK * self.rows * self.features
        self.shares = shares_for(self.work, blocks_for(self.rows))

    def moments(self, origin):
        """The weighted sums of (x - origin) and of its square, for each column."""
        self.centre = <double*>data_of(<cnp.ndarray?>origin, cnp.NPY_DOUBLE, 1, self.features)
        self.sums = zeros(self.shares, 2 * self.features)
        self.spread(self._add_moments, self.shares, self.work)
        return (self.sums.sum(0) if self.shares > 1 else self.sums).reshape(2, -1)

    def fill(self, centre, scale):
        """Copy (x - centre)·scale."""
        self.centre = <double*>data_of(<cnp.ndarray?>centre, cnp.NPY_DOUBLE, 1, self.features)
        self.scale = <double*>data_of(<cnp.ndarray?>scale, cnp.NPY_DOUBLE, 1, self.features)
        cdef Py_ssize_t padded = round_up(self.rows, 2 * simd.lanes_of(4 if self.single else 8))
        # NumPy asks for huge pages, which fault in much faster.
        self.memory = empty(padded * self.features + CACHE_LINE,
                            cnp.NPY_FLOAT if self.single else cnp.NPY_DOUBLE)
        self.data = <char*>cnp.PyArray_DATA(self.memory)
        self.data += (-<size_t>self.data) % CACHE_LINE
        self.sizes_array = empty(self.rows, cnp.NPY_FLOAT)
        self.sizes = <float*>cnp.PyArray_DATA(self.sizes_array)
        self.spread(self._fill_share, self.shares, self.work)

    cdef int multiply_by_gram(self, vectors) except -1:
        """vectors·ZᵀZ, in place, where Z is the copy. The intercepts' column becomes 0."""
        cdef Py_ssize_t count = size_of(vectors, 0), block
        cdef double* out = writable_matrix(vectors, count, self.features + 1)
        cdef Buffer parameters = self.as_parameters(vectors, count)
        cdef Buffer scratch = Buffer(block_scratch(count), 8)
        memset(out, 0, count * (self.features + 1) * sizeof(double))
        for block in range(blocks_for(self.rows)):
            PyErr_CheckSignals()
            if self.single:
                add_products(self, <float*>scratch.data, parameters, count, block, out)
            else:
                add_products(self, <double*>scratch.data, parameters, count, block, out)
        return 0

    def longest_row(self):
        """The largest norm of a row, with the 1 for its intercept."""
        return sqrt(self.sizes_array.max())

    def largest_score(self, vectors):
        """The largest product of one of `vectors` with a row."""
        cdef Py_ssize_t count = size_of(vectors, 0), block
        cdef Buffer parameters = self.as_parameters(vectors, count)
        cdef Buffer scratch = Buffer(block_scratch(count), 8)
        cdef double largest = -INFINITY
        for block in range(blocks_for(self.rows)):
            PyErr_CheckSignals()
            if self.single:
                largest = top_score(self, <float*>scratch.data, parameters, count, block, largest)
            else:
                largest = top_score(self, <double*>scratch.data, parameters, count, block, largest)
        return largest

    cdef Buffer as_parameters(self, vectors, Py_ssize_t count):
        cdef const double* given = <double*>data_of(
            <cnp.ndarray?>vectors, cnp.NPY_DOUBLE, 2, count, self.features + 1)
        if not self.data or not count:
            raise ValueError("a product needs a filled design and a vector")
        cdef Buffer parameters = Buffer(count * (self.features + 1), 8)
        cdef Buffer origin = Buffer(self.features + 1, 8)
        self.write_parameters(parameters.data, given, count, <double*>origin.data)
        return parameters

    cdef void write_parameters(
        self, void* to, const double* vectors, Py_ssize_t count, const double* origin
    ) noexcept nogil:
        """vectors - origin, as a block takes them."""
        if self.single:
            subtract_rows(<float*>to, vectors, count, origin, self.features)
        else:
            subtract_rows(<double*>to, vectors, count, origin, self.features)

    def _add_moments(self, Py_ssize_t share):
        cdef double[BLOCK_ROWS] column, weight
        cdef double* sums = doubles(self.sums) + share * 2 * self.features
        cdef Py_ssize_t block, j, v, rows, n = lanes(sums)
        cdef Vec[double] x, weighted, first_power, second_power
        first, last = share_of(blocks_for(self.rows), share, self.shares)
        with nogil:
            for block in range(first, last):
                rows = self.read_weights(weight, block)
                for j in range(self.features):
                    self.source.read(column, 2 * n, j, block)
                    first_power = second_power = splat(0.0)
                    for v in range(vectors_for(sums, rows)):
                        x = load(&column[v * n]) - self.centre[j]
                        weighted = load(&weight[v * n]) * x
                        first_power = first_power + weighted
                        second_power = weighted * x + second_power
                    sums[j] += simd.lane_sum(first_power)
                    sums[self.features + j] += simd.lane_sum(second_power)

    def _fill_share(self, Py_ssize_t share):
        cdef Py_ssize_t block
        first, last = share_of(blocks_for(self.rows), share, self.shares)
        with nogil:
            for block in range(first, last):
                if self.single:
                    fill_block(self, <float*>self.data, block)
                else:
                    fill_block(self, <double*>self.data, block)

    cdef Py_ssize_t read_weights(self, double* weight, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t r, rows = rows_in(block, self.rows)
        for r in range(rows):
            weight[r] = self.weights[block * BLOCK_ROWS + r] if self.weights else 1
        for r in range(rows, BLOCK_ROWS):
            weight[r] = 0
        return rows


cdef void fill_block(Design design, floating* data, Py_ssize_t block) noexcept nogil:
    cdef double[BLOCK_ROWS] column, weight, size
    cdef Py_ssize_t rows = design.read_weights(weight, block), features = design.features
    cdef Py_ssize_t j, r, v, panel, width = 2 * lanes(data), n = lanes(&column[0])
    cdef Vec[double] x, centre, scale, zero = splat(0.0)
    data += block * BLOCK_ROWS * features
    memset(column, 0, sizeof(column))
    memset(size, 0, sizeof(size))
    for j in range(features):
        design.source.read(column, 2 * n, j, block)
        centre, scale = splat(design.centre[j]), splat(design.scale[j])
        for panel in range((rows + width - 1) // width):
            for v in range(width // n):
                r = panel * width + v * n
                x = simd.if_less(zero, load(&weight[r]), (load(&column[r]) - centre) * scale, zero)
                store(&size[r], x * x + load(&size[r]))
                simd.store_as(data + (panel * features + j) * width + v * n, x)
    for r in range(rows):
        design.sizes[block * BLOCK_ROWS + r] = 1 + size[r]


cdef void subtract_rows(
    floating* parameters, const double* vectors, Py_ssize_t count, const double* origin,
    Py_ssize_t features,
) noexcept nogil:
    cdef Py_ssize_t c, j
    for c in range(count):
        for j in range(features):
            parameters[c * features + j] = vectors[j] - origin[j]
        parameters[count * features + c] = vectors[features] - origin[features]
        vectors += features + 1


cdef void add_products(
    Design design, floating* scratch, Buffer parameters, Py_ssize_t count, Py_ssize_t block,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t rows = rows_in(block, design.rows), features = design.features
    cdef floating* inputs = <floating*>design.data + block * BLOCK_ROWS * features
    block_logits(scratch, inputs, rows, features, <floating*>parameters.data, count, count)
    simd.add_dots(out, features + 1, simd.row_major(scratch, BLOCK_ROWS),
                  simd.packed(inputs, features), count, features, rows, 1)


cdef double top_score(
    Design design, floating* scratch, Buffer parameters, Py_ssize_t count, Py_ssize_t block,
    double largest,
) noexcept nogil:
    cdef Py_ssize_t r, rows = rows_in(block, design.rows), features = design.features
    block_logits(scratch, <floating*>design.data + block * BLOCK_ROWS * features, rows, features,
                 <floating*>parameters.data, count, count)
    for r in range(rows):
        largest = max(largest, work_row(scratch, count, TOP)[r])
    return largest
