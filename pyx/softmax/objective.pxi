# The function that solvers minimise: weighted mean cross-entropy + ½·Σ penalty[j]·point[c, j]².

cdef double CHECK_WORK = 5e8  # Multiply-adds between looks for Ctrl-C.


@cython.final
cdef class Objective:
    cdef readonly Design design
    cdef readonly Py_ssize_t classes, columns, passes
    cdef readonly bint intercept
    cdef readonly double work  # What one pass costs, in multiply-adds.
    cdef readonly double noise  # A smaller relative change in the value may be rounding.
    cdef readonly object penalty
    cdef double ridge  # Curvature below this share of the Hessian's diagonal is lost in rounding.
    cdef object label_array, weight_array, doubt_array
    cdef const int32_t* labels
    cdef const void* weights
    cdef float* doubts  # size·weight·(1 - the largest probability) for each row, at the last point.
    cdef double total_weight
    cdef Py_ssize_t shares, share_size
    cdef Buffer parameters, partial
    cdef bint interrupted

    def __cinit__(
        self, Design design not None, labels, weights, Py_ssize_t classes, penalty, bint intercept
    ):
        cdef Py_ssize_t r, rows = design.rows
        cdef unsigned int highest = 0
        if classes < 2 or not design.data or not rows:
            raise ValueError("an objective needs two classes and a filled design")
        self.design, self.classes, self.intercept = design, classes, intercept
        self.label_array, self.weight_array, self.penalty = labels, weights, penalty
        self.columns = design.features + 1
        self.labels = <int32_t*>data_of(<cnp.ndarray?>labels, cnp.NPY_INT32, 1, rows)
        self.weights = data_of(weights, cnp.NPY_FLOAT if design.single else cnp.NPY_DOUBLE, 1, rows)
        data_of(<cnp.ndarray?>penalty, cnp.NPY_DOUBLE, 1, self.columns)
        for r in range(rows):
            highest = max(highest, <unsigned int>self.labels[r])
        if highest >= classes:
            raise ValueError("a label is out of range")
        self.total_weight = rows if weights is None else weights.sum(dtype=float)
        self.doubt_array = empty(rows, cnp.NPY_FLOAT)
        self.doubts = <float*>cnp.PyArray_DATA(self.doubt_array)
        self.noise, self.ridge = (1e-5, 1e-10) if design.single else (1e-12, 1e-13)
        self.work = rows * (2.0 * design.features * (classes + 1) + <double>EXP_WORK * classes)
        # Each share has a gradient of its own. Together they stay far smaller than X.
        self.shares = shares_for(self.work, min(blocks_for(rows), max(2, rows // (16 * classes))))
        self.share_size = round_up(1 + (classes - 1) * self.columns, CACHE_LINE // 8)
        self.parameters = Buffer(self.share_size, 8)
        self.partial = Buffer(self.shares * self.share_size, 8)

    cdef inline double weight_of(self, Py_ssize_t row) noexcept nogil:
        if not self.weights:
            return 1
        return (<float*>self.weights)[row] if self.design.single else (<double*>self.weights)[row]

    cdef double* checked(self, point) except NULL:
        return writable_matrix(point, self.classes, self.columns)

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
        self.passes += 1
        self.interrupted = False
        # Softmax ignores a shift shared by all classes, so the pass can skip one of them.
        self.design.write_parameters(self.parameters.data, point, free, point + free * self.columns)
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
        cdef Py_ssize_t first, last, end, blocks = blocks_for(self.design.rows)
        cdef Py_ssize_t between_checks = 1 + <Py_ssize_t>(blocks * min(1.0, CHECK_WORK / self.work))
        first, last = share_of(blocks, share, self.shares)
        cdef Buffer scratch = Buffer(block_scratch(self.classes), 4 if self.design.single else 8)
        cdef double* sums = <double*>self.partial.data + share * self.share_size
        cdef simd.FloatMode mode
        memset(sums, 0, self.share_size * sizeof(double))
        while first < last and not self.interrupted:
            end = min(last, first + between_checks)
            with nogil:
                mode = simd.flush_denormals()
                if self.design.single:
                    pass_blocks(self, <float*>scratch.data, first, end, sums)
                else:
                    pass_blocks(self, <double*>scratch.data, first, end, sums)
                simd.set_float_mode(mode)
            first = end
            try:
                PyErr_CheckSignals()
            except BaseException:
                self.interrupted = True  # Only the main thread hears Ctrl-C.
                raise


cdef void pass_blocks(
    Objective objective, floating* scratch, Py_ssize_t first, Py_ssize_t last, double* sums
) noexcept nogil:
    """Adds the loss to sums[0], and the gradient to the rest."""
    cdef Py_ssize_t block, r, start, rows
    cdef Py_ssize_t classes = objective.classes, features = objective.design.features
    cdef const floating* weights = <const floating*>objective.weights
    cdef const floating* total = work_row(scratch, classes, TOTAL)
    cdef const floating* lost = work_row(scratch, classes, LOST)
    cdef const floating* factor = work_row(scratch, classes, FACTOR)
    cdef const floating* inputs
    cdef const float* sizes = objective.design.sizes
    cdef float* doubts = objective.doubts
    cdef bint beyond_cache = objective.design.rows * features * sizeof(floating) > 4 << 20
    for block in range(first, last):
        start, rows = block * BLOCK_ROWS, rows_in(block, objective.design.rows)
        inputs = <const floating*>objective.design.data + start * features
        sums[0] += softmax_block(
            scratch, inputs, rows, features, <const floating*>objective.parameters.data,
            classes, classes - 1, objective.labels + start, weights + start if weights else weights,
            sums + 1, BLOCK_ROWS * features if beyond_cache else 0)
        for r in range(rows):
            doubts[start + r] = sizes[start + r] * <float>(factor[r] * (total[r] - 1 + lost[r]))
