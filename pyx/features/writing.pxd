# Appends features to a row, each brought to a size of about 1. A missing one is 0.

from libc.math cimport M_PI, cosf, fabsf, isnan, logf, sinf, sqrtf

ctypedef float* Cursor


cdef inline void put(Cursor* row, float value) noexcept nogil:
    row[0][0] = 0 if isnan(value) else value
    row[0] += 1


cdef inline float squashed(float change) noexcept nogil:
    """Itself when small, and like a square root when large: the s for which s + s|s|/6 is it."""
    change = min(max(change, <float>-200), <float>200)
    return 2 * change / (1 + sqrtf(1 + fabsf(change) * <float>(2 / 3.0)))


cdef inline void put_change(Cursor* row, float change) noexcept nogil:
    put(row, 0 if isnan(change) else squashed(change))


cdef inline void put_size(Cursor* row, float size) noexcept nogil:
    put(row, 0 if isnan(size) else 0.4 + 0.7 * logf(min(size, <float>100) + <float>0.02))


cdef inline void put_wave(Cursor* row, double turns) noexcept nogil:
    put(row, sinf(<float>(2 * M_PI * turns)))
    put(row, cosf(<float>(2 * M_PI * turns)))
