# A = UᵀDU, in place and on the register tiles. NumPy has no triangular solve to go with its own.

cdef enum:
    FACTOR_ROWS = 24  # Rows that share one sweep over all the rows above them.


cdef Cholesky cholesky_at(double* matrix, Py_ssize_t size, Py_ssize_t stride):
    """The caller keeps `matrix` alive. Its rows are whole vectors long."""
    cdef Cholesky made = Cholesky()
    made.matrix, made.size, made.stride, made.pivots = matrix, size, stride, Buffer(size, 8)
    return made


@cython.final
@cython.internal
cdef class Cholesky:
    """Write A's upper triangle through `row`, then `factor`, then `solve`."""

    cdef double* matrix
    cdef Py_ssize_t size, stride
    cdef Buffer pivots

    cdef inline double* row(self, Py_ssize_t i) noexcept nogil:
        return self.matrix + i * self.stride

    cdef void eliminate(
        self, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t above, double* left
    ) noexcept nogil:
        """Takes from `rows` rows, starting at `first`, the part due to rows above..first."""
        cdef const double* pivots = <double*>self.pivots.data
        cdef Py_ssize_t i, r, start = first - first % lanes(left)
        for i in range(above, first):
            for r in range(rows):
                left[(i - above) * rows + r] = -pivots[i] * self.row(i)[first + r]
        simd.multiply(self.row(first) + start, self.stride, self.row(first) + start, self.stride,
                      simd.strided(left, 1, rows),
                      simd.row_major(self.row(above) + start, self.stride),
                      rows, first - above, self.size - start, False)

    cdef int factor(self, double ridge) except -1:
        """The diagonal first grows by the share `ridge`, so dependent columns do no harm."""
        cdef double* pivots = <double*>self.pivots.data
        cdef Py_ssize_t i, j, first = 0, rows
        cdef Buffer left = Buffer(self.size * FACTOR_ROWS, 8)
        for i in range(self.size):
            pivots[i] = ridge * self.row(i)[i]
        while first < self.size:
            rows = min(<Py_ssize_t>FACTOR_ROWS, self.size - first)
            with nogil:
                self.eliminate(first, rows, 0, <double*>left.data)
                for i in range(first, first + rows):
                    self.eliminate(i, 1, first, <double*>left.data)
                    pivots[i] += max(self.row(i)[i], 0.0)
                    if not pivots[i] > 0:  # A column of zeros.
                        pivots[i] = ridge
                    for j in range(first - first % lanes(pivots), i + 1):
                        self.row(i)[j] = 0
                    set_scaled(self.row(i) + i, 1 / pivots[i], self.row(i) + i, self.size - i)
            PyErr_CheckSignals()
            first += rows
        return 0

    cdef void solve(self, double* x) noexcept nogil:
        """x = A⁻¹x. `x` has `stride` numbers, and zeros past `size`."""
        cdef const double* pivots = <double*>self.pivots.data
        cdef Py_ssize_t i, start, n = lanes(x), end = round_up(self.size, n)
        for i in range(self.size):
            start = i - i % n
            add_scaled(x + start, -x[i], self.row(i) + start, end - start)
        for i in reversed(range(self.size)):
            start = i - i % n
            x[i] = x[i] / pivots[i] - dot(self.row(i) + start, x + start, end - start)
