# What followed the moments most like this one, at any time of day. They show how a room warms,
# cools and cycles where it keeps no timetable.

from features.past cimport MOST_ROWS, Past, back, nearest, span_unit
from features.statistics cimport quantile, sort_present
from features.writing cimport Cursor, put, put_change, put_size
from libc.math cimport INFINITY, M_PI, NAN, cos, fabsf, isnan

cdef enum:
    NEIGHBOURS = 10
    MOST_CANDIDATES = 1344

cdef struct Neighbours:
    float handicaps[MOST_ROWS]  # By lag: for being long ago, and at another time of day.
    int lags[NEIGHBOURS]  # The nearest first.
    float gaps[NEIGHBOURS]


cdef inline void set_handicaps(Neighbours* found, const Past* past) noexcept nogil:
    cdef int lag
    for lag in range(min(past.length, MOST_CANDIDATES)):
        found.handicaps[lag] = (
            0.3 * lag / MOST_CANDIDATES + 0.25 * (1 - cos(2 * M_PI * lag / past.day)))


cdef inline void find_neighbours(Cursor* row, Neighbours* found, const Past* past) noexcept nogil:
    cdef float gaps[MOST_CANDIDATES]
    cdef const float* rows = &past.rows[0]
    cdef int near = max(nearest(0.75 * past.hour), 2), far = max(nearest(2.5 * past.hour), 4)
    cdef int end = min(past.length - far, MOST_CANDIDATES)
    cdef int first = min(max(nearest(3 * past.hour), 3), 96)
    cdef int span = min(max(nearest(past.hour), 2), 16)
    cdef float by_move = 0.7 / span_unit(past, 1), by_rise = 1 / span_unit(past, near)
    cdef int lag, best, start = first
    for lag in range(first, end):
        gaps[lag] = (
            found.handicaps[lag]
            + <float>0.5 * fabsf(rows[lag])
            + by_move * fabsf(rows[lag] - rows[lag + 1] + rows[1])
            + by_rise * fabsf(rows[lag] - rows[lag + near] + rows[near])
            + <float>0.6 * fabsf(rows[lag] - rows[lag + far] + rows[far])
        )
    for lag in range(NEIGHBOURS):
        found.gaps[lag], found.lags[lag] = INFINITY, -1
    while start < end:  # One from each span, or they would all be the same event.
        best = start
        for lag in range(start + 1, min(start + span, end)):
            best = lag if gaps[lag] < gaps[best] else best
        offer(found, best, gaps[best])
        start += span
    put_size(row, found.gaps[0] if found.lags[0] >= 0 else NAN)
    put_size(row, found.gaps[NEIGHBOURS - 1] if found.lags[NEIGHBOURS - 1] >= 0 else NAN)


cdef inline void offer(Neighbours* found, int lag, float gap) noexcept nogil:
    cdef int place = NEIGHBOURS - 1
    if not gap < found.gaps[place]:
        return
    while place and gap < found.gaps[place - 1]:
        found.gaps[place], found.lags[place] = found.gaps[place - 1], found.lags[place - 1]
        place -= 1
    found.gaps[place], found.lags[place] = gap, lag


cdef inline void put_neighbours(
    Cursor* row, const Neighbours* found, const Past* past, Py_ssize_t lead,
) noexcept nogil:
    cdef float changes[NEIGHBOURS]
    cdef float rising[NEIGHBOURS]
    cdef float per_unit = 1 / span_unit(past, lead)
    cdef float level, weight, total = 0, mean_change = 0, mean_level = 0
    cdef int i
    for i in range(NEIGHBOURS):
        level = back(past, found.lags[i] - lead)
        changes[i] = (level - back(past, found.lags[i])) * per_unit
        if not isnan(changes[i]):
            weight = 1 / ((found.gaps[i] + <float>0.1) * (found.gaps[i] + <float>0.1))
            total += weight
            mean_change += weight * changes[i]
            mean_level += weight * level
    put_change(row, mean_change / total if total else NAN)
    put_change(row, mean_level / total if total else NAN)
    put_change(row, changes[0])
    cdef int count = sort_present(changes, NEIGHBOURS, 1, rising)
    for i in range(5):
        put_change(row, quantile(rising, count, 0.1 + 0.2 * i))
    put(row, <float>count / NEIGHBOURS)
