# Preconditioners from a sample of the Hessian's terms.
#
# The Hessian is a sum over rows x and pairs of classes a < b of
#     weight·p_a·p_b·(e_a - e_b)(e_a - e_b)ᵀ ⊗ x·xᵀ.
# Most terms are tiny once the model is any good. Keeping each with a chance in proportion to its
# size, and scaling it up to match, gives nearly Newton's step for about the price of one pass.

cdef class Preconditioner:
    """An estimate M of the Hessian."""

    cdef public double work  # What `refresh` costs, in multiply-adds.

    cpdef refresh(self, Objective objective):
        """Estimate it at the point where `objective` was last evaluated."""

    cpdef solve(self, gradient, out):
        """out = M⁻¹·gradient"""
        out[...] = gradient


cdef class Sampled(Preconditioner):
    """Draws about `terms` rows by their doubt, and hands each to `add_row`."""

    cdef Py_ssize_t classes, columns
    cdef public double terms
    cdef Grams grams
    cdef Buffer scratch, inputs, row, probabilities
    cdef double draw

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns, *args):
        if classes < 2 or columns < 1:
            raise ValueError("a preconditioner needs two classes and a column")
        self.classes, self.columns = classes, columns
        self.scratch = Buffer(block_scratch(classes), 8)
        self.inputs = Buffer(BLOCK_ROWS * columns, 8)
        self.row = Buffer(round_up(columns, CACHE_LINE), 8)
        self.probabilities = Buffer(classes, 8)

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        """Adds a row's terms to `grams`, drawing among those that weigh less than `least`."""

    cdef inline double drawn(self, double weight, double least) noexcept nogil:
        """The weight with which a term enters, or 0. Small ones take turns."""
        if weight >= least:
            return weight
        self.draw += weight / least
        if self.draw < 1:
            return 0
        self.draw = next_draw(self.draw)
        return least

    cdef int sample(self, Objective objective) except -1:
        if objective.classes != self.classes or objective.columns != self.columns:
            raise ValueError("the preconditioner was made for another shape")
        cdef Py_ssize_t[BLOCK_ROWS] chosen
        cdef const float* doubts = objective.doubts
        cdef Py_ssize_t i, count, r = 0
        cdef double least = sum_of(doubts, objective.rows) / self.terms
        cdef double owed = least / 2
        cdef simd.FloatMode mode
        self.grams.clear()
        self.draw = 0.5
        while r < objective.rows and least > 0:
            with nogil:
                mode, count = simd.flush_denormals(), 0
                while r < objective.rows and count < BLOCK_ROWS:
                    owed += min(<double>doubts[r], least)
                    chosen[count] = r
                    count += owed >= least
                    owed -= least * (owed >= least)
                    r += 1
                if objective.design.single:
                    add_rows(self, objective, <float*>self.scratch.data, chosen, count, least)
                else:
                    add_rows(self, objective, <double*>self.scratch.data, chosen, count, least)
                simd.set_float_mode(mode)
            PyErr_CheckSignals()
        for i in range(self.grams.count):
            self.grams.flush(i)
        return 0


cdef inline double next_draw(double draw) noexcept nogil:
    return draw - 1


cdef double sum_of(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, v, n = lanes(values)
    cdef Vec[float] partial = splat(<float>0)
    for v in range(count // n):
        partial = partial + load(values + v * n)
    cdef double total = simd.lane_sum(partial)
    for i in range(count - count % n, count):
        total += values[i]
    return total


cdef void add_rows(
    Sampled sampled, Objective objective, floating* scratch, const Py_ssize_t* chosen,
    Py_ssize_t count, double least,
) noexcept nogil:
    cdef Py_ssize_t classes = objective.classes, features = objective.design.features
    cdef Py_ssize_t i, j, c, r, width = 2 * lanes(scratch)
    cdef Py_ssize_t[BLOCK_ROWS] rows
    cdef floating* inputs = <floating*>sampled.inputs.data
    cdef const floating* source
    cdef floating* place
    cdef double* x = <double*>sampled.row.data
    cdef double* p = <double*>sampled.probabilities.data
    cdef double weight, share
    if count == 0:
        return
    for i in range(count):
        r = rows[i] = chosen[i] + chosen[i] // BLOCK_ROWS * (objective.every - 1) * BLOCK_ROWS
        source = <const floating*>objective.design.data + (r - r % width) * features + r % width
        place = inputs + (i - i % width) * features + i % width
        for j in range(features):
            place[j * width] = source[j * width]
    block_logits(scratch, inputs, count, features, <const floating*>objective.parameters.data,
                 classes, classes - 1)
    block_exponentials(scratch, count, classes)
    x[features] = objective.intercept
    for i in range(count):
        place = inputs + (i - i % width) * features + i % width
        for j in range(features):
            x[j] = place[j * width]
        share = 1.0 / work_row(scratch, classes, TOTAL)[i]
        for c in range(classes):
            p[c] = scratch[c * BLOCK_ROWS + i] * share
        weight = objective.weight_of(rows[i]) * max(1.0, least / objective.doubts[chosen[i]])
        sampled.add_row(x, p, weight / objective.total_weight,
                        least / (2 * objective.design.sizes[rows[i]] * objective.total_weight))


cdef class FullHessian(Sampled):
    """Every pair of classes, factored as one matrix in which the last class is held still."""

    cdef Cholesky matrix
    cdef Buffer vector

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns):
        self.grams = Grams(classes * (classes - 1) // 2, columns)
        self.matrix = Cholesky((classes - 1) * columns)
        self.vector = Buffer(self.matrix.stride, 8)

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        cdef Py_ssize_t a, b
        cdef double term, earlier = p[0]
        for b in range(1, self.classes):
            term = weight * p[b] * earlier / least
            earlier += p[b]
            if self.draw + term < 1:  # None of this class's terms is drawn.
                self.draw += term
                continue
            for a in range(b):
                term = self.drawn(weight * p[a] * p[b], least)
                if term:
                    self.grams.add(b * (b - 1) // 2 + a, x, term)

    cpdef refresh(self, Objective objective):
        cdef Py_ssize_t a, b, i, j, n = self.columns, free = self.classes - 1
        cdef const double* penalty = doubles(objective.penalty)
        cdef const double* gram
        self.sample(objective)
        memset(self.matrix.row(0), 0, self.matrix.size * self.matrix.stride * sizeof(double))
        for b in range(1, self.classes):
            for a in range(b):
                for i in range(n):
                    # The penalty is on weights that sum to zero, so it too is a sum over pairs.
                    self.grams.row(b * (b - 1) // 2 + a, i)[i] += penalty[i] / self.classes
                    gram = self.grams.row(b * (b - 1) // 2 + a, i)
                    add_scaled(self.matrix.row(a * n + i) + a * n + i, 1, gram + i, n - i)
                    if b < free:
                        add_scaled(self.matrix.row(b * n + i) + b * n + i, 1, gram + i, n - i)
                        for j in range(i, n):
                            self.matrix.row(a * n + i)[b * n + j] = -gram[j]
                            self.matrix.row(a * n + j)[b * n + i] = -gram[j]
        self.matrix.factor(100 * objective.noise if not objective.design.single else 1e-7)

    cpdef solve(self, gradient, out):
        cdef double* x = <double*>self.vector.data
        cdef double* step = <double*>data_of(
            <cnp.ndarray?>out, cnp.NPY_DOUBLE, 2, self.classes, self.columns, ANY, ANY, True, True)
        cdef void* given = data_of(
            <cnp.ndarray?>gradient, cnp.NPY_DOUBLE, 2, self.classes, self.columns)
        memcpy(x, given, self.matrix.size * sizeof(double))
        self.matrix.solve(x)
        cdef double* last = step + self.matrix.size
        cdef Py_ssize_t c
        memset(last, 0, self.columns * sizeof(double))
        for c in range(self.classes - 1):
            add_scaled(last, -1.0 / self.classes, x + c * self.columns, self.columns)
        for c in range(self.classes - 1):
            set_sum(step + c * self.columns, x + c * self.columns, 1, last, self.columns)
