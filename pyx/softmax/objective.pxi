# The function that solvers minimise: weighted mean cross-entropy + ½·Σ penalty[j]·point[c, j]².

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport CACHE_LINE, allocate, data_of, round_up
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memset
from softmax.blocks cimport (
    BLOCK_ROWS, EXP_WORK, Work, allocate_work, blocks_for, first_block, rows_in, shares_for,
)
from softmax.cross_entropy cimport cross_entropy
from softmax.vectors cimport add_scaled, doubles, empty, writable_matrix, zeros

cdef double CHECK_WORK = 5e8  # Multiply-adds between looks for Ctrl-C.


@cython.final
cdef class Objective:
    cdef readonly Design design
    cdef readonly Py_ssize_t classes, columns, passes
    cdef readonly bint intercept
    cdef readonly double work  # What one pass costs, in multiply-adds.
    cdef readonly double rounding_error  # A smaller relative change in the value may be noise.
    cdef readonly object penalty
    cdef double ridge  # Curvature below this share of the Hessian's diagonal is lost in rounding.
    cdef const int32_t* labels
    cdef const void* weights  # In the design's precision. NULL for ones.
    cdef double total_weight
    # Each row's part of the Hessian at the last point: |row|²·weight·(1 - the top probability).
    cdef float* curvatures
    cdef void* parameters  # The last point, as a block takes it.
    cdef Py_ssize_t shares, share_size
    cdef double* share_sums  # For each share, its loss and then its gradient.
    cdef list memory
    cdef bint interrupted

    def __cinit__(
        self, Design design not None, labels, weights, Py_ssize_t classes, penalty, bint intercept
    ):
        cdef Py_ssize_t r, rows = design.rows
        cdef unsigned int highest = 0
        if classes < 2 or not design.data or not rows:
            raise ValueError("an objective needs two classes and a filled design")
        self.design, self.classes, self.intercept = design, classes, intercept
        self.penalty, self.memory = penalty, [labels, weights]
        self.columns = design.features + 1
        self.labels = <int32_t*>data_of(<cnp.ndarray?>labels, cnp.NPY_INT32, 1, rows)
        self.weights = data_of(weights, cnp.NPY_FLOAT if design.single else cnp.NPY_DOUBLE, 1, rows)
        data_of(<cnp.ndarray?>penalty, cnp.NPY_DOUBLE, 1, self.columns)
        for r in range(rows):
            highest = max(highest, <unsigned int>self.labels[r])
        if highest >= classes:
            raise ValueError("a label is out of range")
        self.total_weight = rows if weights is None else weights.sum(dtype=float)
        self.memory.append(empty(rows, cnp.NPY_FLOAT))
        self.curvatures = <float*>cnp.PyArray_DATA(self.memory[2])
        self.rounding_error, self.ridge = (1e-5, 1e-10) if design.single else (1e-12, 1e-13)
        self.work = rows * (2.0 * design.features * (classes + 1) + <double>EXP_WORK * classes)
        # Each share has a gradient of its own. Together they stay far smaller than X.
        self.shares = shares_for(self.work, min(blocks_for(rows), max(2, rows // (16 * classes))))
        self.share_size = round_up(1 + (classes - 1) * self.columns, CACHE_LINE // 8)
        self.parameters = allocate(self.memory, self.share_size, sizeof(double))
        self.share_sums = <double*>allocate(
            self.memory, self.shares * self.share_size, sizeof(double))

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
        cdef double* sums = self.share_sums
        cdef const double* penalty = doubles(self.penalty)
        cdef double* last = gradient + free * self.columns
        cdef double* row
        cdef double squares = 0, per_weight = 1 / self.total_weight
        self.passes += 1
        self.interrupted = False
        # Softmax ignores a shift shared by all classes, so the pass can skip one of them.
        self.design.write_parameters(self.parameters, point, free, point + free * self.columns)
        if self.shares == 1:
            self._pass_share(0)
        else:
            self.design.run_shares(self._pass_share, self.shares, self.work)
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
        if self.design.single:
            pass_share(self, <float*>self.design.data, share)
        else:
            pass_share(self, <double*>self.design.data, share)


cdef int pass_share(Objective objective, const floating* data, Py_ssize_t share) except -1:
    cdef Py_ssize_t rows = objective.design.rows, block, end
    cdef Py_ssize_t first = first_block(rows, share, objective.shares)
    cdef Py_ssize_t last = first_block(rows, share + 1, objective.shares)
    cdef Py_ssize_t between_checks = 1 + <Py_ssize_t>(
        blocks_for(rows) * min(1.0, CHECK_WORK / objective.work))
    cdef double* sums = objective.share_sums + share * objective.share_size
    cdef list memory = []
    cdef Work[floating] work
    cdef simd.FloatMode mode
    allocate_work(&work, memory, objective.classes)
    memset(sums, 0, objective.share_size * sizeof(double))
    while first < last and not objective.interrupted:
        end = min(last, first + between_checks)
        with nogil:
            mode = simd.flush_denormals()
            for block in range(first, end):
                pass_block(objective, work, data, block, sums)
            simd.set_float_mode(mode)
        first = end
        try:
            PyErr_CheckSignals()
        except BaseException:
            objective.interrupted = True  # Only the main thread hears Ctrl-C.
            raise
    return 0


cdef void pass_block(
    Objective objective, Work[floating] work, const floating* data, Py_ssize_t block, double* sums,
) noexcept nogil:
    """Adds the loss to sums[0], and the gradient to the rest."""
    cdef Py_ssize_t r, start = block * BLOCK_ROWS, rows = rows_in(block, objective.design.rows)
    cdef Py_ssize_t features = objective.design.features
    cdef const floating* weights = <const floating*>objective.weights
    cdef const float* squared_norms = objective.design.squared_norms + start
    cdef float* curvatures = objective.curvatures + start
    cdef bint beyond_cache = objective.design.rows * features * sizeof(floating) > 4 << 20
    sums[0] += cross_entropy(
        work, data + start * features, rows, features, <const floating*>objective.parameters,
        objective.classes, objective.labels + start, weights + start if weights else weights,
        sums + 1, beyond_cache)
    for r in range(rows):
        curvatures[r] = squared_norms[r] * <float>(
            work.factor[r] * (work.total[r] - 1 + work.remainder[r]))
