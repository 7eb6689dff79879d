# The preconditioner for data with too many features to factor a block for each class.
# It avoids NumPy's products, whose threads tinyml's limit does not reach.

cimport cython
from buffers cimport size_of
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memmove
from softmax.vectors cimport (
    add_scaled, centre_classes, dot, doubles, set_scaled, writable_matrix, zeros,
)


cdef void remove_span(
    double* x, const double* basis, Py_ssize_t count, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        add_scaled(x, -dot(x, basis + i * n, n), basis + i * n, n)


cdef int make_orthonormal(double* rows, Py_ssize_t count, Py_ssize_t n) except -1:
    """Gram-Schmidt. A row that adds no direction becomes zero."""
    cdef Py_ssize_t i
    cdef double* row
    cdef double before, after
    for i in range(count):
        row = rows + i * n
        with nogil:
            before = dot(row, row, n)
            remove_span(row, rows, i, n)
            if dot(row, row, n) < 1e-8 * before:  # Half of the digits have cancelled.
                remove_span(row, rows, i, n)
            after = dot(row, row, n)
            set_scaled(row, 1 / sqrt(after) if after > 1e-28 * before else 0, row, n)
        PyErr_CheckSignals()
    return 0


@cython.final
cdef class Subspace(Preconditioner):
    """Class blocks along the directions in which X varies most, and a diagonal across the rest.

    `basis` holds a first guess at those directions, and is overwritten; its last row becomes the
    intercepts'. The `trial` rows, overwritten too, show how much variance the basis misses.
    """

    cdef Py_ssize_t classes, columns, rank
    cdef bint intercept
    cdef double variance  # Along each direction outside the basis.
    cdef object basis  # (rank × columns), orthonormal.
    cdef object inside  # (classes × rank): a gradient's coordinates in the basis.
    cdef object inverse  # (classes × columns): one over the diagonal.
    cdef ClassBlocks blocks

    def __cinit__(self, Objective objective not None, basis, trial):
        cdef Py_ssize_t i, j, n = objective.columns, trials = size_of(trial, 0)
        self.classes, self.columns, self.rank = objective.classes, n, size_of(basis, 0)
        self.basis, self.intercept = basis, objective.intercept
        objective.design.multiply_by_gram(basis)  # One step of subspace iteration.
        basis[self.rank - 1], basis[self.rank - 1, n - 1] = 0, 1
        cdef double* rows = doubles(basis)
        make_orthonormal(rows, self.rank - 1, n)

        penalty = zeros(1, self.rank)[0]
        for i in range(self.rank):
            for j in range(n):
                doubles(penalty)[i] += rows[i * n + j] ** 2 * doubles(objective.penalty)[j]
        self.blocks = ClassBlocks(self.classes, self.rank, basis, penalty)
        self.draws = 3 * self.classes * self.rank
        self.inside, self.inverse = zeros(self.classes, self.rank), zeros(self.classes, n)

        cdef double* x = writable_matrix(trial, trials, n)
        cdef double least = 1e-6 * dot(x, x, trials * n) + 1e-30
        for i in range(trials):
            remove_span(x + i * n, rows, self.rank, n)
        self.variance = max(dot(x, x, trials * n), least) / max(trials, 1)
        self.variance /= max(1, min(objective.design.rows, n) - self.rank)

    cpdef double work(self, Py_ssize_t rows) except -1:
        self.blocks.draws = self.draws
        return self.blocks.work(rows) + min(self.draws, rows) * 2 * self.rank * self.columns

    cpdef refresh(self, Objective objective, double keep):
        cdef Py_ssize_t c, j
        cdef double total = 0, curvature
        self.blocks.draws, self.blocks.uniform, self.uniform = self.draws, self.uniform, False
        self.blocks.refresh(objective, keep)
        for c in range(self.classes):
            total += self.blocks.last_diagonal(c)
        for c in range(self.classes):
            curvature = self.blocks.last_diagonal(c) + 1e-3 * total / self.classes + 1e-30
            for j in range(self.columns):
                doubles(self.inverse)[c * self.columns + j] = (1 - 1.0 / self.classes) / (
                    curvature * self.variance + doubles(objective.penalty)[j])

    cpdef solve(self, gradient, out):
        cdef Py_ssize_t i, c, n = self.columns, rank = self.rank
        cdef const double* given = writable_matrix(gradient, self.classes, n)
        cdef double* step = writable_matrix(out, self.classes, n)
        cdef const double* basis = doubles(self.basis)
        cdef const double* inverse = doubles(self.inverse)
        cdef double* inside = doubles(self.inside)
        memmove(step, given, self.classes * n * sizeof(double))
        for i in range(rank):
            for c in range(self.classes):
                inside[c * rank + i] = dot(step + c * n, basis + i * n, n)
                add_scaled(step + c * n, -inside[c * rank + i], basis + i * n, n)
        for i in range(self.classes * n):
            step[i] *= inverse[i]
        self.blocks.solve(self.inside, self.inside)
        # Along the basis, the blocks' answer replaces whatever the diagonal put there.
        for i in range(rank):
            for c in range(self.classes):
                add_scaled(step + c * n, inside[c * rank + i] - dot(step + c * n, basis + i * n, n),
                           basis + i * n, n)
        for c in range(self.classes):
            step[c * n + n - 1] *= self.intercept
        mean = zeros(1, n)
        centre_classes(step, self.classes, n, doubles(mean))
