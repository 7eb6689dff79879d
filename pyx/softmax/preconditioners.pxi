# The sampled Hessian, factored whole or class by class. Steps sum to zero over the classes.

from buffers cimport allocate, allocate_rows, round_up, row_stride_for
from libc.string cimport memcpy, memset
from simd cimport lanes, load, multiply, row_major, store, strided
from softmax.cholesky cimport Cholesky, factorise, row_of, solve_in_place
from softmax.grams cimport allocate_grams, gram_row, scale_grams
from softmax.vectors cimport add_scaled, centre_classes, doubles, set_scaled, zeros

cdef double SINGLE_RIDGE = 1e-6  # As a share of the diagonal.


# These two count multiply-adds, with round allowances for the overhead of each term and row.
cdef double gram_work(double terms, Py_ssize_t columns) noexcept:
    return terms * (0.6 * columns * columns + 30.0 * columns + 200)


cdef double factor_work(Py_ssize_t size) noexcept:
    return (size / 5.0 + 25) * size * size


cdef class FullHessian(Sampled):
    """A sum for each pair of classes, in one matrix in which the last class is held still."""

    cdef Cholesky matrix
    cdef double* vector  # Scratch, as long as a row of the matrix.

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns):
        cdef Py_ssize_t size = (classes - 1) * self.columns
        cdef Py_ssize_t stride = row_stride_for(round_up(size, lanes(<double*>NULL)), 8)
        self.terms_per_row = 4
        allocate_grams(&self.grams, self.memory, classes * (classes - 1) // 2, columns, False)
        self.vector = <double*>allocate(self.memory, stride, sizeof(double))
        self.matrix = Cholesky(
            <double*>allocate_rows(self.memory, size, stride, sizeof(double)), size, stride,
            <double*>allocate(self.memory, size, sizeof(double)))

    cpdef double work(self, Py_ssize_t rows) except -1:
        cdef double pairs = self.grams.count, terms = min(self.draws * min(pairs, 3), rows * pairs)
        return gram_work(terms, self.columns) + factor_work(self.matrix.size)

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        cdef Py_ssize_t b
        cdef double earlier = p[0]
        for b in range(1, self.classes):  # The pairs of b with each earlier class.
            if not self.passes_over(weight * p[b] * earlier, least):
                self.add_drawn_terms(x, b * (b - 1) // 2, b, p, weight * p[b], least)
            earlier += p[b]

    cpdef refresh(self, Objective objective, double keep):
        cdef Py_ssize_t a, b
        scale_grams(&self.grams, keep)
        self.sample(objective, self.draws, 1 - keep)
        memset(self.matrix.matrix, 0, self.matrix.size * self.matrix.stride * sizeof(double))
        for b in range(1, self.classes):
            for a in range(b):
                self.add_pair(a, b, self.penalty_of(objective))
        factorise(&self.matrix, objective.ridge)

    cdef void add_pair(self, Py_ssize_t a, Py_ssize_t b, const double* penalty) noexcept:
        cdef Py_ssize_t i, j, n = self.columns, pair = b * (b - 1) // 2 + a
        cdef double* terms = self.vector
        for i in range(n):
            memcpy(terms + i, gram_row(&self.grams, pair, i) + i, (n - i) * sizeof(double))
            # On weights that sum to zero, the penalty too is a sum over pairs.
            terms[i] += penalty[i] / self.classes
            add_scaled(row_of(&self.matrix, a * n + i) + a * n + i, 1, terms + i, n - i)
            if b < self.classes - 1:
                add_scaled(row_of(&self.matrix, b * n + i) + b * n + i, 1, terms + i, n - i)
                for j in range(i, n):
                    row_of(&self.matrix, a * n + i)[b * n + j] = -terms[j]
                    row_of(&self.matrix, a * n + j)[b * n + i] = -terms[j]

    cpdef solve(self, gradient, out):
        cdef double* x = self.vector
        cdef double* step = self.checked(out)
        memcpy(x, self.checked(gradient), self.matrix.size * sizeof(double))
        solve_in_place(&self.matrix, x)
        memcpy(step, x, self.matrix.size * sizeof(double))
        memset(step + self.matrix.size, 0, self.columns * sizeof(double))
        centre_classes(step, self.classes, self.columns, x)


cdef class ClassBlocks(Sampled):
    """Each class's own block of the Hessian, for when the whole costs too much to factor.

    With `single`, terms are multiplied in float32, which hides curvature below SINGLE_RIDGE.
    """

    cdef object diagonals  # The blocks' diagonals, from every term of the rows that were drawn.
    cdef double* diagonal_data
    # Rows that are not yet in the diagonals: their weight in each class, and their squares.
    cdef Py_ssize_t queued
    cdef double* queued_weights
    cdef double* queued_squares
    cdef Cholesky* blocks  # One for each class, factored where its sum lies in `grams`.
    cdef double* vector  # Scratch, as long as a row of a block.

    def __cinit__(self, Py_ssize_t classes, Py_ssize_t columns, basis=None, basis_penalty=None, *,
                  bint single=False):
        self.terms_per_row = 2
        allocate_grams(&self.grams, self.memory, classes, columns, single)
        self.blocks = <Cholesky*>allocate(self.memory, classes, sizeof(Cholesky))
        cdef double* pivots = <double*>allocate_rows(self.memory, classes, columns, sizeof(double))
        cdef Py_ssize_t c
        for c in range(classes):
            self.blocks[c] = Cholesky(
                gram_row(&self.grams, c, 0), columns, self.grams.stride, pivots + c * columns)
        self.vector = <double*>allocate(self.memory, self.grams.stride, sizeof(double))
        self.diagonals = zeros(classes, self.grams.stride)
        self.diagonal_data = doubles(self.diagonals)
        self.queued_weights = <double*>allocate_rows(
            self.memory, self.grams.capacity, classes, sizeof(double))
        self.queued_squares = <double*>allocate_rows(
            self.memory, self.grams.capacity, self.grams.stride, sizeof(double))

    cdef double last_diagonal(self, Py_ssize_t c) noexcept:
        return self.diagonal_data[c * self.grams.stride + self.columns - 1]

    cpdef double work(self, Py_ssize_t rows) except -1:
        cdef double terms = min(self.draws * min(self.classes, 3), <double>rows * self.classes)
        return gram_work(terms, self.columns) + self.classes * (
            factor_work(self.columns) + 2 * min(self.draws, rows) * self.columns)

    cdef void add_row(self, const double* x, double* p, double weight, double least) noexcept nogil:
        cdef Py_ssize_t c, j, stride = self.grams.stride
        cdef double* weights = self.queued_weights + self.queued * self.classes
        for c in range(self.classes):
            weights[c] = weight * p[c] * (1 - p[c])
        self.add_drawn_terms(x, 0, self.classes, weights, 1, least)
        for j from 0 <= j < stride by lanes(x):
            store(self.queued_squares + self.queued * stride + j, load(x + j) * load(x + j))
        self.queued += 1
        if self.queued == self.grams.capacity:
            self.flush_diagonals()

    cdef void flush_diagonals(self) noexcept nogil:
        cdef Py_ssize_t stride = self.grams.stride
        multiply(self.diagonal_data, stride, self.diagonal_data, stride,
                 strided(self.queued_weights, 1, self.classes),
                 row_major(self.queued_squares, stride), self.classes, self.queued, stride, False)
        self.queued = 0

    cpdef refresh(self, Objective objective, double keep):
        cdef Py_ssize_t c, i, stride = self.grams.stride
        cdef double draws = self.draws
        cdef double* diagonal
        scale_grams(&self.grams, 0)
        memset(self.diagonal_data, 0, self.classes * stride * sizeof(double))
        if self.uniform:  # The blocks are multiples of one matrix, so all can share their terms.
            self.sample(objective, min(draws, draws * 4 / self.classes), 1)
            self.pool(1, 0)
        else:  # The smaller the sample, the more each block leans on the others.
            self.sample(objective, draws, 1)
            self.pool(min(0.1 * self.classes * self.columns / draws, 0.1), 2)
        self.uniform = False
        for c in range(self.classes):
            for i in range(self.columns):
                # A rare feature may have had no term drawn for this class.
                diagonal = gram_row(&self.grams, c, i) + i
                diagonal[0] = max(diagonal[0], 0.6 * self.diagonal_data[c * stride + i])
                diagonal[0] += self.penalty_of(objective)[i]
            factorise(self.blocks + c, SINGLE_RIDGE if self.grams.single else objective.ridge)

    cdef int pool(self, double share, double even) except -1:
        """Trades a share of each block for their sum: by the block's size, plus `even` parts."""
        cdef Py_ssize_t c, size = self.columns * self.grams.stride
        pooled = zeros(1, size)
        self.flush_diagonals()
        sizes = self.diagonals.sum(1)
        parts = sizes / (sizes.sum() + 1e-300) + even / self.classes
        for c in range(self.classes):
            add_scaled(doubles(pooled), 1, self.blocks[c].matrix, size)
        scale_grams(&self.grams, 1 - share)
        for c in range(self.classes):
            add_scaled(self.blocks[c].matrix, share * doubles(parts)[c], doubles(pooled), size)
        return 0

    cpdef solve(self, gradient, out):
        cdef Py_ssize_t c, n = self.columns
        cdef double* x = self.vector
        cdef double* step = self.checked(out)
        cdef const double* given = self.checked(gradient)
        for c in range(self.classes):
            memcpy(x, given + c * n, n * sizeof(double))
            solve_in_place(self.blocks + c, x)
            # Each block moves its class as if the others stood still, which overshoots.
            set_scaled(step + c * n, 1 - 1.0 / self.classes, x, n)
        centre_classes(step, self.classes, n, x)
