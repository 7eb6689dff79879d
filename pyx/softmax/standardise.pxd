# The one copy of X that a fit makes: standardised, and packed in blocks for the fused pass.

cimport simd
from cython cimport floating
from libc.string cimport memset
from simd cimport Vec, lanes, load, splat, store
from softmax.blocks cimport BLOCK_ROWS, in_whole_panels, rows_in
from softmax.source cimport Source, read_column


cdef inline void read_weights(
    double* weight, const double* weights, Py_ssize_t block, Py_ssize_t rows,
) noexcept nogil:
    """A block's part of `weights`, which is NULL for ones. Padding weighs nothing."""
    cdef Py_ssize_t r
    for r in range(rows):
        weight[r] = weights[block * BLOCK_ROWS + r] if weights else 1
    for r in range(rows, BLOCK_ROWS):
        weight[r] = 0


cdef inline void add_moments(
    const Source* source, const double* weights, const double* origin, Py_ssize_t block,
    double* sums,
) noexcept nogil:
    """Adds each column's Σ weight·(x - origin) to `sums`, and after those the squares'."""
    cdef double[BLOCK_ROWS] column, weight
    cdef Py_ssize_t j, r, rows = rows_in(block, source.rows), n = lanes(sums)
    cdef Vec[double] x, weighted, first_power, second_power
    read_weights(weight, weights, block, rows)
    for j in range(source.features):
        read_column(source, column, 2 * n, j, block)
        first_power = second_power = splat(0.0)
        for r from 0 <= r < in_whole_panels(sums, rows) by n:
            x = load(&column[r]) - origin[j]
            weighted = load(&weight[r]) * x
            first_power = first_power + weighted
            second_power = weighted * x + second_power
        sums[j] += simd.lane_sum(first_power)
        sums[source.features + j] += simd.lane_sum(second_power)


cdef inline void standardise_block(
    const Source* source, const double* weights, const double* centres, const double* scales,
    Py_ssize_t block, floating* data, float* squared_norms,
) noexcept nogil:
    """Writes (x - centre)·scale into `data`, and 1 + |that|² for each row. No weight gives 0."""
    cdef double[BLOCK_ROWS] column, weight, squares
    cdef Py_ssize_t rows = rows_in(block, source.rows), features = source.features
    cdef Py_ssize_t j, r, v, panel, width = 2 * lanes(data), n = lanes(centres)
    cdef Vec[double] x, centre, scale, zero = splat(0.0)
    read_weights(weight, weights, block, rows)
    data += block * BLOCK_ROWS * features
    memset(column, 0, sizeof(column))
    memset(squares, 0, sizeof(squares))
    for j in range(features):
        read_column(source, column, 2 * n, j, block)
        centre, scale = splat(centres[j]), splat(scales[j])
        for panel in range((rows + width - 1) // width):
            for v in range(width // n):
                r = panel * width + v * n
                x = simd.if_less(zero, load(&weight[r]), (load(&column[r]) - centre) * scale, zero)
                store(&squares[r], x * x + load(&squares[r]))
                simd.store_as(data + (panel * features + j) * width + v * n, x)
    for r in range(rows):
        squared_norms[block * BLOCK_ROWS + r] = 1 + squares[r]


cdef inline floating* packed_row(floating* data, Py_ssize_t r, Py_ssize_t features) noexcept nogil:
    """Where a row of the copy starts. Its numbers lie a panel's width apart."""
    cdef Py_ssize_t lane = r % (2 * lanes(data))
    return data + (r - lane) * features + lane


cdef inline void copy_packed_rows(
    floating* to, floating* data, const Py_ssize_t* chosen, Py_ssize_t count, Py_ssize_t features
) noexcept nogil:
    cdef Py_ssize_t i, j, width = 2 * lanes(to)
    cdef floating* source
    cdef floating* target
    for i in range(count):
        source, target = packed_row(data, chosen[i], features), packed_row(to, i, features)
        for j in range(features):
            target[j * width] = source[j * width]
