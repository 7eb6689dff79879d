# The function that solvers minimise: weighted mean cross-entropy + ½·Σ penalty[j]·point[c, j]².

cdef class Objective:
    """Over every block of the design, or over one in `every` for a rough, cheap copy."""

    cdef readonly Design design
    cdef readonly Py_ssize_t classes, columns, rows, passes
    cdef readonly bint intercept
    cdef readonly double work  # What one pass costs, in multiply-adds.
    cdef readonly double noise  # The relative error of a value.
    cdef readonly object penalty
    cdef object label_array, weight_array, doubt_array
    cdef const int32_t* labels
    cdef const void* weights
    cdef float* doubts  # size·weight·(1 - the largest probability) for each row, at the last point.
    cdef double total_weight
    cdef Py_ssize_t every, blocks, shares, share_size
    cdef Buffer parameters, partial

    def __cinit__(
        self, Design design not None, labels, weights, Py_ssize_t classes, penalty,
        bint intercept, Py_ssize_t every=1,
    ):
        if classes < 2 or every < 1 or not design.data or not design.rows:
            raise ValueError("an objective needs two classes and a filled design")
        self.design, self.classes, self.intercept, self.every = design, classes, intercept, every
        self.label_array, self.weight_array, self.penalty = labels, weights, penalty
        self.columns = design.features + 1
        self.labels = <int32_t*>data_of(<cnp.ndarray?>labels, cnp.NPY_INT32, 1, design.rows)
        self.weights = data_of(weights, cnp.NPY_FLOAT if design.single else cnp.NPY_DOUBLE, 1,
                               design.rows)
        data_of(<cnp.ndarray?>penalty, cnp.NPY_DOUBLE, 1, self.columns)
        self.blocks = (blocks_for(design.rows) + every - 1) // every
        self.count_rows()
        self.doubt_array = empty(self.rows, cnp.NPY_FLOAT)
        self.doubts = <float*>cnp.PyArray_DATA(self.doubt_array)
        self.noise = 1e-6 if design.single else 1e-14
        self.work = self.rows * (2.0 * design.features * classes + <double>EXP_WORK * classes)
        # Each share has a gradient of its own. Together they stay far smaller than X.
        self.shares = shares_for(self.work, min(self.blocks, self.rows // (16 * classes)))
        self.share_size = round_up(1 + (classes - 1) * self.columns, CACHE_LINE // 8)
        self.parameters = Buffer(self.share_size, 8)
        self.partial = Buffer(self.shares * self.share_size, 8)

    cdef int count_rows(self) except -1:
        cdef Py_ssize_t i, r, first, rows
        cdef unsigned int highest = 0
        for i in range(self.blocks):
            first, rows = i * self.every * BLOCK_ROWS, rows_in(i * self.every, self.design.rows)
            self.rows += rows
            for r in range(first, first + rows):
                highest = max(highest, <unsigned int>self.labels[r])
            if self.weights:
                for r in range(first, first + rows):
                    self.total_weight += self.weight_of(r)
        if not self.weights:
            self.total_weight = self.rows
        if highest >= self.classes:
            raise ValueError("a label is out of range")
        return 0

    cdef inline double weight_of(self, Py_ssize_t row) noexcept nogil:
        if not self.weights:
            return 1
        return (<float*>self.weights)[row] if self.design.single else (<double*>self.weights)[row]

    cdef double* checked(self, point) except NULL:
        return <double*>data_of(<cnp.ndarray?>point, cnp.NPY_DOUBLE, 2, self.classes, self.columns,
                                ANY, ANY, True, True)

    def __call__(self, point):
        """The value and the gradient."""
        gradient = zeros(self.classes, self.columns)
        return self.evaluate(self.checked(point), doubles(gradient)), gradient

    cdef double evaluate(self, const double* point, double* gradient) except? -1:
        cdef Py_ssize_t c, j, share, features = self.design.features, free = self.classes - 1
        cdef double* sums = <double*>self.partial.data
        cdef const double* penalty = doubles(self.penalty)
        cdef double* last = gradient + free * self.columns
        cdef double* row
        cdef double squares = 0, per_weight = 1 / self.total_weight
        PyErr_CheckSignals()
        self.passes += 1
        if self.design.single:
            relative_to_last(<float*>self.parameters.data, point, free, features)
        else:
            relative_to_last(<double*>self.parameters.data, point, free, features)
        if self.shares == 1:
            self._pass_share(0)
        else:
            self.design.spread(self._pass_share, self.shares, self.work)
        for share in range(1, self.shares):
            add_scaled(sums, 1, sums + share * self.share_size, self.share_size)

        # Residuals sum to zero over the classes, which gives the last class's gradient.
        memset(last, 0, self.columns * sizeof(double))
        for c in range(free):
            row = gradient + c * self.columns
            for j in range(features):
                row[j] = sums[1 + c * features + j] * per_weight
            row[features] = sums[1 + free * features + c] * per_weight if self.intercept else 0
            add_scaled(last, -1, row, self.columns)
        for c in range(self.classes):
            row = gradient + c * self.columns
            for j in range(self.columns):
                row[j] += penalty[j] * point[c * self.columns + j]
                squares += penalty[j] * point[c * self.columns + j] * point[c * self.columns + j]
        return sums[0] * per_weight + squares / 2

    cpdef _pass_share(self, Py_ssize_t share):
        first, last = share_of(self.blocks, share, self.shares)
        cdef Buffer scratch = Buffer(block_scratch(self.classes), 4 if self.design.single else 8)
        cdef double* sums = <double*>self.partial.data + share * self.share_size
        cdef simd.FloatMode mode
        with nogil:
            mode = simd.flush_denormals()
            memset(sums, 0, self.share_size * sizeof(double))
            if self.design.single:
                pass_blocks(self, <float*>scratch.data, first, last, sums)
            else:
                pass_blocks(self, <double*>scratch.data, first, last, sums)
            simd.set_float_mode(mode)


cdef void relative_to_last(
    floating* parameters, const double* point, Py_ssize_t free, Py_ssize_t features
) noexcept nogil:
    """Softmax ignores a shift shared by all classes, so the pass can skip one of them."""
    cdef const double* last = point + free * (features + 1)
    cdef Py_ssize_t c, j
    for c in range(free):
        for j in range(features):
            parameters[c * features + j] = point[j] - last[j]
        parameters[free * features + c] = point[features] - last[features]
        point += features + 1


cdef void pass_blocks(
    Objective objective, floating* scratch, Py_ssize_t first, Py_ssize_t last, double* sums
) noexcept nogil:
    """Adds the loss to sums[0], and the gradient to the rest."""
    cdef Py_ssize_t i, r, start, rows
    cdef Py_ssize_t classes = objective.classes, features = objective.design.features
    cdef const floating* weights = <const floating*>objective.weights
    cdef const floating* weight = work_row(scratch, classes, WEIGHT)
    cdef const floating* factor = work_row(scratch, classes, FACTOR)
    cdef const float* sizes
    cdef float* doubts
    for i in range(first, last):
        start = i * objective.every * BLOCK_ROWS
        rows = rows_in(i * objective.every, objective.design.rows)
        sums[0] += softmax_block(
            scratch, <const floating*>objective.design.data + start * features, rows, features,
            <const floating*>objective.parameters.data, classes, classes - 1,
            objective.labels + start, weights + start if weights else weights, sums + 1)
        sizes, doubts = objective.design.sizes + start, objective.doubts + i * BLOCK_ROWS
        for r in range(rows):
            doubts[r] = sizes[r] * <float>(weight[r] - factor[r])
