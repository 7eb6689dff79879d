# The one copy of X that a fit makes: standardised, and packed in blocks for the fused pass.

cdef object zeros(Py_ssize_t rows, Py_ssize_t columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)


cdef object empty(Py_ssize_t count, int type_number):
    cdef cnp.npy_intp size = count
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef inline double* doubles(object array) noexcept:
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef class Design:
    """Call `moments`, then `fill`. Rows whose weight is 0 count for nothing in either."""

    cdef readonly Py_ssize_t rows, features
    cdef readonly bint single
    cdef Columns source
    cdef object spread, weight_array, memory, size_array, sums
    cdef const double* weights
    cdef const double* centre
    cdef const double* scale
    cdef char* data
    cdef float* sizes  # 1 + |row|²: how far each row can bend the objective.
    cdef Py_ssize_t shares
    cdef double work

    def __cinit__(self, Columns source not None, weights, spread):
        self.source, self.weight_array, self.spread = source, weights, spread
        self.rows, self.features, self.single = source.rows, source.features, source.single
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
        cdef Py_ssize_t padded = round_up(self.rows, simd.VECTOR_BYTES // (2 if self.single else 4))
        # NumPy asks for huge pages, which fault in much faster.
        self.memory = empty(padded * self.features + CACHE_LINE,
                            cnp.NPY_FLOAT if self.single else cnp.NPY_DOUBLE)
        self.data = <char*>cnp.PyArray_DATA(self.memory)
        self.data += (-<size_t>self.data) % CACHE_LINE
        self.size_array = empty(self.rows, cnp.NPY_FLOAT)
        self.sizes = <float*>cnp.PyArray_DATA(self.size_array)
        self.spread(self._fill_share, self.shares, self.work)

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
                    self.source.read(column, 2 * n, j, block * BLOCK_ROWS, rows)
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
        design.source.read(column, 2 * n, j, block * BLOCK_ROWS, rows)
        centre, scale = splat(design.centre[j]), splat(design.scale[j])
        for panel in range((rows + width - 1) // width):
            for v in range(width // n):
                r = panel * width + v * n
                x = simd.if_less(zero, load(&weight[r]), (load(&column[r]) - centre) * scale, zero)
                store(&size[r], x * x + load(&size[r]))
                simd.store_as(data + (panel * features + j) * width + v * n, x)
    for r in range(rows):
        design.sizes[block * BLOCK_ROWS + r] = 1 + size[r]
