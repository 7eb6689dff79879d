# Statistics of short arrays in which NaN is a missing reading. Each gives NaN if it has no data.

from libc.math cimport NAN, fabsf, isnan

cdef struct Mean:
    float total
    int count


cdef inline void add(Mean* mean, float value) noexcept nogil:
    if not isnan(value):
        mean.total += value
        mean.count += 1


cdef inline float result(Mean mean) noexcept nogil:
    return mean.total / mean.count if mean.count else NAN


cdef inline float mean_of(const float* values, int count, int stride=1) noexcept nogil:
    cdef Mean mean = Mean(0, 0)
    cdef int i
    for i in range(count):
        add(&mean, values[i * stride])
    return result(mean)


cdef inline Mean distances(const float* one, const float* other, int count) noexcept nogil:
    cdef Mean mean = Mean(0, 0)
    cdef int i
    for i in range(count):
        add(&mean, fabsf(one[i] - other[i]))
    return mean


cdef inline float variogram(const float* values, int count, int lag) noexcept nogil:
    """The mean size of a change over `lag`. How it grows with the lag says how long moves last."""
    return result(distances(values, values + lag, count - lag))


cdef inline float share_present(const float* values, int count) noexcept nogil:
    return <float>distances(values, values, count).count / count


cdef inline float skew_of_moves(const float* values, int count) noexcept nogil:
    """Negative where rises are rarer, and so steeper, than falls. `values` run back in time."""
    cdef int i, balance = 0, moves = 0
    for i in range(count - 1):
        balance += (values[i] > values[i + 1]) - (values[i] < values[i + 1])
        moves += not isnan(values[i] - values[i + 1])
    return <float>balance / moves if moves else NAN


cdef inline int sort_present(const float* values, int count, int stride, float* out) noexcept nogil:
    """Writes the values that are present in rising order, and returns their number."""
    cdef int i, place, present = 0
    cdef float value
    for i in range(count):
        value = values[i * stride]
        if isnan(value):
            continue
        place = present
        while place and out[place - 1] > value:
            out[place] = out[place - 1]
            place -= 1
        out[place] = value
        present += 1
    return present


cdef inline float quantile(const float* rising, int count, float level) noexcept nogil:
    if not count:
        return NAN
    cdef float place = level * (count - 1)
    cdef int below = <int>place
    return rising[below] + (place - below) * (rising[min(below + 1, count - 1)] - rising[below])
