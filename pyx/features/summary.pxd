# The features of an origin that are the same for every lead.

from features.past cimport (
    DAYS,
    HOURS,
    RECENT_ROWS,
    WEEK,
    Past,
    days_since_1970,
    span_unit,
    weekday,
)
from features.statistics cimport (
    mean_of,
    quantile,
    share_present,
    skew_of_moves,
    sort_present,
    variogram,
)
from features.writing cimport Cursor, put, put_change, put_size, put_wave
from libc.math cimport floor, log


cdef inline void put_summary(Cursor* row, const Past* past) noexcept nogil:
    # The last eight days, less the usual shape of a day.
    cdef float usual[24]
    cdef float anomalies[WEEK + 24]
    cdef int i
    for i in range(24):
        usual[i] = mean_of(past.shapes + 24 + i, 7, 24)
    for i in range(WEEK + 24):
        anomalies[i] = past.hours[i] - usual[i % 24]
    put_path(row, past, anomalies)
    put_levels(row, past)
    put_roughness(row, past, anomalies)
    put_circumstances(row, past)


cdef inline void put_path(Cursor* row, const Past* past, const float* anomalies) noexcept nogil:
    cdef int[10] lags = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12]
    cdef int[12] hours = [1, 2, 3, 4, 5, 7, 9, 11, 14, 17, 20, 23]
    cdef int i
    for i in range(10):
        put_change(row, past.rows[lags[i]] / span_unit(past, lags[i]))
    put_change(row, past.hours[0])
    put_change(row, anomalies[0] - past.day_means[0])
    for i in range(12):
        put_change(row, past.hours[hours[i]])
        put_change(row, anomalies[hours[i]] - anomalies[0])


cdef inline void put_levels(Cursor* row, const Past* past) noexcept nogil:
    """Where the series has been, which shows a thermostat's settings."""
    cdef float[7] levels = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    cdef float rising[WEEK]
    cdef int i, count
    for i in range(8):
        put_change(row, past.day_means[i])
    put_change(row, mean_of(past.day_means + 8, DAYS - 7))
    count = sort_present(past.hours, WEEK // 2, 2, rising)
    for i in range(7):
        put_change(row, quantile(rising, count, levels[i]))
    count = sort_present(past.hours, 24, 1, rising)
    for i in range(3):
        put_change(row, quantile(rising, count, 0.5 * i))
    count = sort_present(past.rows, 12, 1, rising)
    for i in range(2):
        put_change(row, quantile(rising, count, i))


cdef inline void put_roughness(
    Cursor* row, const Past* past, const float* anomalies,
) noexcept nogil:
    cdef int[5] row_lags = [1, 2, 3, 4, 6]
    cdef int[5] hour_lags = [1, 3, 6, 12, 24]
    cdef float moves[RECENT_ROWS]
    cdef float unit = span_unit(past, 1)
    cdef int i, still = 0
    for i in range(5):
        put_size(row, variogram(past.rows, RECENT_ROWS, row_lags[i]) / unit)
        put_size(row, variogram(past.hours, WEEK, hour_lags[i]))
        put_size(row, variogram(anomalies, WEEK, hour_lags[i]))
    for i in range(2):
        put_size(row, variogram(past.hours, 25, hour_lags[i]))
        put_size(row, variogram(anomalies, 25, hour_lags[i]))
    put_size(row, variogram(past.hours, WEEK, 48))
    put_size(row, variogram(past.hours, HOURS, WEEK))
    put_size(row, variogram(past.shapes, HOURS, 24))
    put_size(row, variogram(past.shapes, HOURS, WEEK))
    for i in range(RECENT_ROWS - 1):
        moves[i] = (past.rows[i] - past.rows[i + 1]) / unit
        still += moves[i] == 0
    put_size(row, variogram(moves, RECENT_ROWS - 1, 1))
    put_size(row, variogram(past.rows, 7, 1) / unit)
    put(row, <float>still / RECENT_ROWS)  # Coarse rounding shows here.
    put(row, 2 * skew_of_moves(past.rows, RECENT_ROWS))
    put(row, 2 * skew_of_moves(past.hours, WEEK))


cdef inline void put_circumstances(Cursor* row, const Past* past) noexcept nogil:
    """The step, the time, and how much history there is."""
    cdef double days = days_since_1970(past, 0)
    cdef int[6] edges = [0, 6, 24, 48, WEEK, HOURS]
    cdef int i
    put(row, log(past.hour / 4) / 2)
    put_wave(row, days - floor(days))
    put(row, weekday(days) >= 5)
    put(row, weekday(days - 1) >= 5)
    put(row, past.is_flat)
    put_size(row, share_present(past.rows, RECENT_ROWS))
    for i in range(5):
        put(row, share_present(past.hours + edges[i], edges[i + 1] - edges[i]))
