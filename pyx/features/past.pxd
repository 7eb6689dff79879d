# A series as it looks from one origin. Every array runs back in time, and holds distances from the
# last reading in units of `scale`, so nothing depends on the series' level or unit.

from features.statistics cimport Mean, distances, mean_of, variogram
from libc.math cimport NAN, floor, isnan, sqrtf
from libc.stdint cimport int64_t

cdef enum:
    DAYS = 14  # Before the last 24 hours, which are day 0.
    HOURS = 24 * (DAYS + 1)
    WEEK = 24 * 7
    RECENT_ROWS = 48
    MOST_ROWS = 4400  # All those days, at steps of 5 minutes or more.

cdef struct Series:
    const double* values
    const int64_t* ticks  # Rising. A row's number on an even grid.
    const int64_t* local_ticks  # The same on the local clock, which may change.

cdef struct Past:
    double day, hour  # In rows.
    int length  # Of `rows`.
    int64_t local_tick
    double scale  # The mean size of the last week's changes over 3 hours.
    bint is_flat  # There were none.
    float rows[MOST_ROWS]
    float hours[HOURS]  # Means.
    float day_means[DAYS + 1]
    float shapes[HOURS]  # `hours`, less their day's mean.


cdef inline int nearest(double value) noexcept nogil:
    return <int>(value + 0.5)


cdef inline float back(const Past* past, Py_ssize_t lag) noexcept nogil:
    return past.rows[lag] if 0 <= lag < past.length else NAN


cdef inline float span_unit(const Past* past, double rows) noexcept nogil:
    """How much less than over 3 hours a random walk moves over so many rows."""
    return sqrtf(<float>min(rows / max(3 * past.hour, 1.0), 1.0))


cdef inline double days_since_1970(const Past* past, Py_ssize_t lead) noexcept nogil:
    return (past.local_tick + lead) / past.day


cdef inline int weekday(double days) noexcept nogil:
    """Monday is 0. The first day of 1970 was a Thursday."""
    return (<int64_t>floor(days) % 7 + 10) % 7


cdef inline void look_back(
    Past* past, Series series, Py_ssize_t origin, Py_ssize_t first, double flat_scale,
) noexcept nogil:
    """From the row `origin`, and no further back than the row `first`."""
    cdef Py_ssize_t row
    cdef int64_t lag
    cdef int i, start, width = max(nearest(past.hour), 1)
    past.local_tick = series.local_ticks[origin]
    for i in range(past.length):
        past.rows[i] = NAN
    for row in range(origin, first - 1, -1):
        lag = series.ticks[origin] - series.ticks[row]
        if lag >= past.length:
            break
        if 2 * lag > past.day:  # Habits follow the clock when it changes, and physics does not.
            lag = past.local_tick - series.local_ticks[row]
        if 0 <= lag < past.length:
            past.rows[lag] = <float>((series.values[row] - series.values[origin]) / flat_scale)
    for i in range(HOURS):
        start = min(nearest(i * past.hour), past.length)
        past.hours[i] = mean_of(past.rows + start, min(width, past.length - start))

    # The latest moves count as three changes, so that two readings give a scale.
    cdef Mean changes = distances(past.hours, past.hours + 3, WEEK)
    cdef float move = variogram(past.rows, RECENT_ROWS, 1) / span_unit(past, 1)
    cdef float size = (changes.total + (0 if isnan(move) else 3 * move)) / (changes.count + 3)
    past.is_flat = not size > 1e-4
    cdef float factor = 1 if past.is_flat else 1 / size
    past.scale = flat_scale / factor
    for i in range(past.length):
        past.rows[i] *= factor
    for i in range(HOURS):
        past.hours[i] *= factor
    for i in range(DAYS + 1):
        past.day_means[i] = mean_of(past.hours + 24 * i, 24)
    for i in range(HOURS):
        past.shapes[i] = past.hours[i] - past.day_means[i // 24]
