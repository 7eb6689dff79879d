# Estimating the Hessian from a sample of its terms.
#
# The Hessian is a sum, over rows x and pairs of classes a < b, of
#     weight·p_a·p_b·(e_a - e_b)(e_a - e_b)ᵀ ⊗ x·xᵀ.
# Most terms are tiny once the model is any good. Keeping each with a chance in proportion to its
# size, and scaling it up to match, gives nearly Newton's step for about the price of one pass.
# The draws are systematic, not random: small terms take turns, and a fit repeats to the bit.

cdef enum:
    CERTAIN_BITS = 24  # Chances are counted in whole numbers, with this many bits of fraction.


cdef class Preconditioner:
    """An estimate M of the Hessian."""

    cdef public double draws  # About how many rows a refresh reads. Infinity takes every term.
    cdef public bint alike  # At the next refresh, every row has the same probabilities.

    cpdef double work(self, Py_ssize_t rows) except -1:
        """What `refresh` costs on so many rows, in multiply-adds."""
        raise NotImplementedError

    cpdef refresh(self, Objective objective, double keep):
        """Estimate M where `objective` was last evaluated. The share `keep` may be the old M."""
        raise NotImplementedError

    cpdef solve(self, gradient, out):
        """out = M⁻¹·gradient"""
        raise NotImplementedError


cdef class Sampled(Preconditioner):
    """Draws rows by their doubt, and hands each to `add_row`.

    With a `basis` of `columns` vectors, rows are first projected on it. M is then for those
    coordinates, in which the penalty is `basis_penalty`.
    """

    cdef Py_ssize_t classes, columns
    cdef object basis, basis_penalty
    cdef double terms_per_row, owed
    cdef Grams grams
    cdef Buffer row, probabilities

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns, basis=None, basis_penalty=None):
        self.classes, self.columns = classes, columns
        if classes < 2 or self.columns < 1:
            raise ValueError("a preconditioner needs two classes and a column")
        if basis is not None:
            data_of(<cnp.ndarray?>basis_penalty, cnp.NPY_DOUBLE, 1, columns)
        self.basis, self.basis_penalty, self.owed = basis, basis_penalty, 0.5
        self.row = Buffer(round_up(self.columns, CACHE_LINE), 8)
        self.probabilities = Buffer(classes, 8)

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        """Adds a row's terms to `grams`, drawing among those that weigh less than `least`."""

    cdef inline double drawn(self, double weight, double least) noexcept nogil:
        """The weight with which a term enters, or 0."""
        if weight >= least:
            return weight
        self.owed += weight / least
        if self.owed < 1:
            return 0
        self.owed -= 1
        return least

    cdef double* checked(self, array) except NULL:
        return writable_matrix(array, self.classes, self.columns)

    cdef const double* penalty_of(self, Objective objective) noexcept:
        return doubles(objective.penalty if self.basis is None else self.basis_penalty)

    cdef int sample(self, Objective objective, double draws, double share) except -1:
        """Adds `share` of a fresh estimate to `grams`."""
        if objective is None or objective.classes != self.classes or not objective.passes or (
                self.basis is None and objective.columns != self.columns):
            raise ValueError("the objective does not suit this preconditioner")
        if objective.design.single:
            sample_rows(self, objective, <float*>objective.parameters.data, draws, share)
        else:
            sample_rows(self, objective, <double*>objective.parameters.data, draws, share)
        cdef Py_ssize_t which
        for which in range(self.grams.count):
            self.grams.flush(which)
        return 0


cdef double doubt_per_draw(const float* doubts, Py_ssize_t rows, double draws) noexcept nogil:
    cdef Py_ssize_t r, v, n = lanes(doubts)
    cdef Vec[float] partial = splat(<float>0)
    for v in range(rows // n):
        partial = partial + load(doubts + v * n)
    cdef double total = simd.lane_sum(partial)
    for r in range(rows - rows % n, rows):
        total += doubts[r]
    return max(total / max(draws, 1.0), 1e-25)


cdef int sample_rows(
    Sampled sampled, Objective objective, const floating* parameters, double draws, double share
) except -1:
    cdef Design design = objective.design
    cdef Py_ssize_t features = design.features, classes = objective.classes
    cdef Py_ssize_t batch = BLOCK_ROWS if features < 200 else 32, count, r = 0
    cdef Py_ssize_t[BLOCK_ROWS] chosen
    cdef Buffer inputs = Buffer(batch * features, sizeof(floating))
    cdef Buffer scratch = Buffer(block_scratch(classes), sizeof(floating)), basis, projected
    cdef floating* coordinates = NULL
    if sampled.basis is not None:
        basis = design.as_parameters(sampled.basis, sampled.columns)
        projected = Buffer(block_scratch(sampled.columns), sizeof(floating))
        coordinates = <floating*>projected.data
    cdef const float* doubts = objective.doubts
    cdef double least = doubt_per_draw(doubts, design.rows, draws)
    cdef float certain = 1 << CERTAIN_BITS, per_doubt = certain / least
    cdef int64_t chances = <int64_t>(sampled.owed * (certain - 1))
    cdef simd.FloatMode mode
    while r < design.rows:
        with nogil:
            mode = simd.flush_denormals()
            # A place in `chosen` keeps the row whose chance carried the sum past it.
            while r < design.rows and chances >> CERTAIN_BITS < batch:
                chosen[chances >> CERTAIN_BITS] = r
                chances += <int32_t>min(certain, doubts[r] * per_doubt)
                r += 1
            count = chances >> CERTAIN_BITS
            chances -= <int64_t>count << CERTAIN_BITS
            copy_rows(<floating*>inputs.data, <floating*>design.data, chosen, count, features)
            block_logits(<floating*>scratch.data, <floating*>inputs.data, count, features,
                         parameters, classes, classes - 1)
            block_exponentials(<floating*>scratch.data, count, classes)
            if coordinates:
                block_logits(coordinates, <floating*>inputs.data, count, features,
                             <floating*>basis.data, sampled.columns, sampled.columns)
            add_rows(sampled, objective, <floating*>scratch.data, <floating*>inputs.data,
                     coordinates, chosen, count, least, share / objective.total_weight)
            simd.set_float_mode(mode)
        PyErr_CheckSignals()
    return 0


cdef inline floating* packed_row(floating* data, Py_ssize_t r, Py_ssize_t features) noexcept nogil:
    """Its numbers lie a panel's width apart."""
    cdef Py_ssize_t lane = r % (2 * lanes(data))
    return data + (r - lane) * features + lane


cdef void copy_rows(
    floating* to, floating* data, const Py_ssize_t* chosen, Py_ssize_t count, Py_ssize_t features
) noexcept nogil:
    cdef Py_ssize_t i, j, width = 2 * lanes(to)
    cdef floating* source
    cdef floating* target
    for i in range(count):
        source, target = packed_row(data, chosen[i], features), packed_row(to, i, features)
        for j in range(features):
            target[j * width] = source[j * width]


cdef void add_rows(
    Sampled sampled, Objective objective, floating* scratch, floating* inputs,
    const floating* coordinates, const Py_ssize_t* chosen, Py_ssize_t count, double least,
    double share,
) noexcept nogil:
    cdef Py_ssize_t i, j, c, r, classes = objective.classes, features = objective.design.features
    cdef double* x = <double*>sampled.row.data
    cdef double* p = <double*>sampled.probabilities.data
    cdef const floating* source
    cdef double per_total
    for i in range(count):
        if coordinates:
            for j in range(sampled.columns):
                x[j] = coordinates[j * BLOCK_ROWS + i]
        else:
            source = packed_row(inputs, i, features)
            for j in range(features):
                x[j] = source[j * 2 * lanes(inputs)]
            x[features] = objective.intercept
        per_total = 1.0 / work_row(scratch, classes, TOTAL)[i]
        for c in range(classes):
            p[c] = scratch[c * BLOCK_ROWS + i] * per_total
        r = chosen[i]
        sampled.add_row(
            x, p, share * objective.weight_of(r) * max(1.0, least / objective.doubts[r]),
            share * least / (sampled.terms_per_row * objective.design.sizes[r]))
