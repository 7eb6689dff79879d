# Estimating the Hessian from a sample of its terms.
#
# The Hessian is a sum, over rows x and pairs of classes a < b, of
#     weight·p_a·p_b·(e_a - e_b)(e_a - e_b)ᵀ ⊗ x·xᵀ.
# Most terms are tiny once the model is any good. Keeping each with a chance in proportion to its
# size, and scaling it up to match, gives nearly Newton's step for about the price of one pass.
# The draws are systematic, not random: small terms take turns, and a fit repeats to the bit.

cimport numpy as cnp
cimport simd
from buffers cimport CACHE_LINE, allocate, data_of, round_up
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from equations.softmax cimport softmax_across_rows
from libc.stdint cimport int32_t, int64_t
from simd cimport Vec, lanes, load, splat
from softmax.blocks cimport BLOCK_ROWS, Work, allocate_work, compute_logits
from softmax.grams cimport Grams, add_term, flush_queue
from softmax.standardise cimport copy_packed_rows, packed_row
from softmax.vectors cimport doubles, writable_matrix

cdef enum:
    CERTAIN_BITS = 24  # Chances are counted in whole numbers, with this many bits of fraction.


cdef class Preconditioner:
    """An estimate M of the Hessian."""

    cdef public double draws  # About how many rows a refresh reads. Infinity takes every term.
    cdef public bint uniform  # At the next refresh, every row has the same probabilities.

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
    """Draws rows by their curvature, and hands each to `add_row`.

    With a `basis` of `columns` vectors, rows are first projected on it. M is then for those
    coordinates, in which the penalty is `basis_penalty`.
    """

    cdef Py_ssize_t classes, columns
    cdef object basis, basis_penalty
    cdef double terms_per_row  # How many terms a drawn row should give.
    cdef int64_t carry  # The chances of the small terms that were passed over since the last draw.
    cdef Grams grams
    cdef double* row  # The row in hand, padded with zeros.
    cdef double* probabilities  # Its own.
    cdef Py_ssize_t* chosen  # Which of its terms were drawn.
    cdef list memory

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns, basis=None, basis_penalty=None,
                  **_subclass_options):
        self.classes, self.columns = classes, columns
        if classes < 2 or self.columns < 1:
            raise ValueError("a preconditioner needs two classes and a column")
        if basis is not None:
            data_of(<cnp.ndarray?>basis_penalty, cnp.NPY_DOUBLE, 1, columns)
        self.basis, self.basis_penalty, self.carry = basis, basis_penalty, 1 << (CERTAIN_BITS - 1)
        self.memory = []
        self.row = <double*>allocate(self.memory, round_up(columns, CACHE_LINE), sizeof(double))
        self.probabilities = <double*>allocate(self.memory, classes, sizeof(double))
        self.chosen = <Py_ssize_t*>allocate(self.memory, classes, sizeof(Py_ssize_t))

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        """Adds a row's terms to `grams`, drawing among those that weigh less than `least`."""

    cdef inline bint passes_over(self, double weight, double least) noexcept nogil:
        """Whether no term is drawn from a group of this total weight. Its chance then carries."""
        cdef double certain = 1 << CERTAIN_BITS, chance = weight * (certain / least)
        if not self.carry + chance < certain:
            return False
        self.carry += <int64_t>chance
        return True

    cdef inline void add_drawn_terms(
        self, const double* x, Py_ssize_t first, Py_ssize_t count, const double* weights,
        double factor, double least,
    ) noexcept nogil:
        """Offers x to `count` sums from `first` on, with `factor` times each of `weights`.

        A term that is lighter than `least` enters at that weight, or not at all.
        """
        cdef double certain = 1 << CERTAIN_BITS, per_weight = factor * (certain / least)
        cdef int64_t chances = self.carry
        cdef Py_ssize_t* chosen = self.chosen
        cdef Py_ssize_t i
        # With no branch to mispredict: a place keeps the term whose chance carried the sum past it.
        for i in range(count):
            chosen[chances >> CERTAIN_BITS] = i
            chances += <int64_t>min(certain, weights[i] * per_weight)
        self.carry = chances & ((1 << CERTAIN_BITS) - 1)
        for i in range(chances >> CERTAIN_BITS):
            add_term(&self.grams, first + chosen[i], x, max(factor * weights[chosen[i]], least))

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
            sample_rows(self, objective, <float*>objective.parameters, draws, share)
        else:
            sample_rows(self, objective, <double*>objective.parameters, draws, share)
        cdef Py_ssize_t which
        for which in range(self.grams.count):
            flush_queue(&self.grams, which)
        return 0


cdef double curvature_per_draw(
    const float* curvatures, Py_ssize_t rows, double draws,
) noexcept nogil:
    cdef Py_ssize_t r, v, n = lanes(curvatures)
    cdef Vec[float] partial = splat(<float>0)
    for v in range(rows // n):
        partial = partial + load(curvatures + v * n)
    cdef double total = simd.lane_sum(partial)
    for r in range(rows - rows % n, rows):
        total += curvatures[r]
    return max(total / max(draws, 1.0), 1e-25)


cdef int sample_rows(
    Sampled sampled, Objective objective, const floating* parameters, double draws, double share
) except -1:
    cdef Design design = objective.design
    cdef Py_ssize_t features = design.features, classes = objective.classes
    cdef Py_ssize_t batch = BLOCK_ROWS if features < 200 else 32, count, i, r = 0
    cdef Py_ssize_t[BLOCK_ROWS] chosen
    cdef list memory = []
    cdef floating* inputs = <floating*>allocate(memory, batch * features, sizeof(floating))
    cdef floating* basis = NULL
    cdef Work[floating] work, projected
    allocate_work(&work, memory, classes)
    projected.logits = NULL
    if sampled.basis is not None:
        basis = <floating*>design.as_parameters(sampled.basis, memory)
        allocate_work(&projected, memory, sampled.columns)
    cdef const float* curvatures = objective.curvatures
    cdef double least = curvature_per_draw(curvatures, design.rows, draws)
    cdef float certain = 1 << CERTAIN_BITS, per_curvature = certain / least
    cdef int64_t chances = sampled.carry
    cdef simd.FloatMode mode
    while r < design.rows:
        with nogil:
            mode = simd.flush_denormals()
            # A place in `chosen` keeps the row whose chance carried the sum past it.
            while r < design.rows and chances >> CERTAIN_BITS < batch:
                chosen[chances >> CERTAIN_BITS] = r
                chances += <int32_t>min(certain, curvatures[r] * per_curvature)
                r += 1
            count = chances >> CERTAIN_BITS
            chances -= <int64_t>count << CERTAIN_BITS
            copy_packed_rows(inputs, <floating*>design.data, chosen, count, features)
            compute_logits(&work, inputs, count, features, parameters, classes, classes - 1)
            for i from 0 <= i < count by lanes(inputs):
                softmax_across_rows(work.logits + i, classes, BLOCK_ROWS, False)
            if basis:
                compute_logits(&projected, inputs, count, features, basis, sampled.columns,
                               sampled.columns)
            add_rows(sampled, objective, work.logits, inputs, projected.logits, chosen, count,
                     least, share / objective.total_weight)
            simd.set_float_mode(mode)
        PyErr_CheckSignals()
    return 0


cdef void add_rows(
    Sampled sampled, Objective objective, const floating* probabilities, floating* inputs,
    const floating* coordinates, const Py_ssize_t* chosen, Py_ssize_t count, double least,
    double share,
) noexcept nogil:
    cdef Py_ssize_t i, j, c, r, classes = objective.classes, features = objective.design.features
    cdef double* x = sampled.row
    cdef double* p = sampled.probabilities
    cdef const floating* source
    for i in range(count):
        if coordinates:
            for j in range(sampled.columns):
                x[j] = coordinates[j * BLOCK_ROWS + i]
        else:
            source = packed_row(inputs, i, features)
            for j in range(features):
                x[j] = source[j * 2 * lanes(inputs)]
            x[features] = objective.intercept
        for c in range(classes):
            p[c] = probabilities[c * BLOCK_ROWS + i]
        r = chosen[i]
        sampled.add_row(
            x, p, share * objective.weight_of(r) * max(1.0, least / objective.curvatures[r]),
            share * least / (sampled.terms_per_row * objective.design.squared_norms[r]))
