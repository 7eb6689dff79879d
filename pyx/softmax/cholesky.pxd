# A = UᵀDU, in place and on the register tiles. NumPy has no triangular solve to go with its own.

cimport simd
from buffers cimport allocate, round_up
from cpython.exc cimport PyErr_CheckSignals
from simd cimport lanes
from softmax.vectors cimport add_scaled, dot, set_scaled

cdef enum:
    FACTOR_ROWS = 24  # Rows that share one sweep over all the rows above them.

# Write A's upper triangle into `matrix`, then call `factorise`, then `solve_in_place`.
cdef struct Cholesky:
    double* matrix
    Py_ssize_t size
    Py_ssize_t stride  # Whole vectors.
    double* pivots     # D.


cdef inline double* row_of(const Cholesky* a, Py_ssize_t i) noexcept nogil:
    return a.matrix + i * a.stride


cdef inline void eliminate(
    const Cholesky* a, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t above, double* multipliers,
) noexcept nogil:
    """Takes from `rows` rows, starting at `first`, the part due to rows above..first."""
    cdef Py_ssize_t i, r, start = first - first % lanes(multipliers)
    for i in range(above, first):
        for r in range(rows):
            multipliers[(i - above) * rows + r] = -a.pivots[i] * row_of(a, i)[first + r]
    simd.multiply(row_of(a, first) + start, a.stride, row_of(a, first) + start, a.stride,
                  simd.strided(multipliers, 1, rows),
                  simd.row_major(row_of(a, above) + start, a.stride),
                  rows, first - above, a.size - start, False)


cdef inline int factorise(const Cholesky* a, double ridge) except -1:
    """The diagonal first grows by the share `ridge`, so dependent columns do no harm."""
    cdef list memory = []
    cdef double* multipliers = <double*>allocate(memory, a.size * FACTOR_ROWS, sizeof(double))
    cdef double* row
    cdef Py_ssize_t i, j, first, rows
    for i in range(a.size):
        a.pivots[i] = ridge * row_of(a, i)[i]
    for first from 0 <= first < a.size by FACTOR_ROWS:
        rows = min(<Py_ssize_t>FACTOR_ROWS, a.size - first)
        with nogil:
            eliminate(a, first, rows, 0, multipliers)
            for i in range(first, first + rows):
                eliminate(a, i, 1, first, multipliers)
                row = row_of(a, i)
                a.pivots[i] += max(row[i], 0.0)
                if not a.pivots[i] > 0:  # A column of zeros.
                    a.pivots[i] = ridge
                for j in range(first - first % lanes(row), i + 1):
                    row[j] = 0
                set_scaled(row + i, 1 / a.pivots[i], row + i, a.size - i)
        PyErr_CheckSignals()
    return 0


cdef inline void solve_in_place(const Cholesky* a, double* x) noexcept nogil:
    """x = A⁻¹x. `x` has `stride` numbers, and zeros past `size`."""
    cdef Py_ssize_t i, start, n = lanes(x), end = round_up(a.size, n)
    for i in range(a.size):
        start = i - i % n
        add_scaled(x + start, -x[i], row_of(a, i) + start, end - start)
    for i in reversed(range(a.size)):
        start = i - i % n
        x[i] = x[i] / a.pivots[i] - dot(row_of(a, i) + start, x + start, end - start)
