# What the series did from this time of day on each earlier day, averaged in several ways. The
# network learns which average to believe.

from features.past cimport DAYS, HOURS, Past, back, days_since_1970, nearest, span_unit, weekday
from features.statistics cimport Mean, add, distances, mean_of, quantile, result, sort_present
from features.writing cimport Cursor, put, put_change, put_size
from libc.math cimport NAN, fabsf, isnan, sqrtf

cdef enum:  # The ways to weigh days.
    EVENLY
    RECENT
    SAME_KIND  # The lead falls on a working day, or not.
    SAME_KINDS  # So does the origin.
    SAME_WEEKDAY
    SAME_SHAPE  # Of the 24 hours before the origin.
    SAME_COURSE  # Of the last few.
    WEIGHTINGS

cdef enum:  # What is averaged.
    CHANGE  # From the origin's time of day to the lead's.
    LEVEL  # At the lead's time of day.
    SHIFTED_LEVEL  # The same, moved by the difference between the days' means.
    SLOPE_AT_LEAD
    START  # The level at the origin's time of day.
    RISE  # Over the hour before that, less today's.
    CHANGE_SQUARED
    START_SQUARED
    RISE_SQUARED
    CHANGE_BY_START
    CHANGE_BY_RISE
    PRESENT
    QUANTITIES

cdef struct Days:  # Place 0 is yesterday.
    int lags[DAYS]
    float starts[DAYS]
    float rises[DAYS]
    float shape_weights[DAYS]
    float course_weights[DAYS]


cdef inline void compare_days(Cursor* row, Days* days, const Past* past) noexcept nogil:
    cdef float shapes[DAYS]
    cdef float courses[DAYS]
    cdef const float* then
    cdef Mean course
    cdef int day, i, hour = max(nearest(past.hour), 1)
    for day in range(DAYS):
        days.lags[day] = nearest((day + 1) * past.day)
        days.starts[day] = back(past, days.lags[day])
        days.rises[day] = days.starts[day] - back(past, days.lags[day] + hour) + back(past, hour)
        if isnan(days.rises[day]):
            days.rises[day] = 0
        shapes[day] = result(distances(past.shapes, past.shapes + 24 * (day + 1), 24))
        then = &past.hours[24 * (day + 1)]
        course = Mean(0, 0)
        for i in range(6):
            add(&course, fabsf(then[i] - then[0] - past.hours[i] + past.hours[0]))
        courses[day] = result(course) + 0.5 * result(distances(then, past.hours, 3))
    weigh_by_distance(row, shapes, days.shape_weights)
    weigh_by_distance(row, courses, days.course_weights)


cdef inline void weigh_by_distance(Cursor* row, const float* gaps, float* weights) noexcept nogil:
    cdef float usual = mean_of(gaps, DAYS), least = usual, closeness
    cdef int day
    for day in range(DAYS):
        closeness = (usual + 0.001) / (gaps[day] + 0.15 * usual + 0.001)
        weights[day] = 0.01 if isnan(closeness) else closeness * closeness * closeness + 0.001
        if gaps[day] < least:
            least = gaps[day]
    put_size(row, usual)
    put_size(row, least)
    put_size(row, gaps[0])
    put_size(row, gaps[1])
    put_size(row, gaps[6])


cdef inline bint is_same_kind(int day_of_week, int days_back) noexcept nogil:
    return (day_of_week >= 5) == ((day_of_week + 2 * DAYS - days_back) % 7 >= 5)


cdef inline void put_earlier_days(
    Cursor* row, const Days* days, const Past* past, Py_ssize_t lead,
) noexcept nogil:
    cdef float changes[DAYS]
    cdef float levels[DAYS]
    cdef float weights[WEIGHTINGS]
    cdef float values[QUANTITIES]
    cdef float sums[WEIGHTINGS][QUANTITIES]
    cdef float per_unit = 1 / span_unit(past, lead), recency = 1, slow_recency = 1, kind
    cdef int today = weekday(days_since_1970(past, 0)), then = weekday(days_since_1970(past, lead))
    cdef int day, way, i, present = 0, of_kind = 0
    for way in range(WEIGHTINGS):
        for i in range(QUANTITIES):
            sums[way][i] = 0
    for day in range(DAYS):
        levels[day] = back(past, days.lags[day] - lead)
        changes[day] = (levels[day] - days.starts[day]) * per_unit
        recency *= 0.64
        slow_recency *= 0.9
        if isnan(changes[day]):
            continue
        kind = 1 if is_same_kind(then, day + 1) else 0.03
        present += 1
        of_kind += kind == 1
        weights[EVENLY] = 1
        weights[RECENT] = recency
        weights[SAME_KIND] = kind * slow_recency
        weights[SAME_KINDS] = kind * (1 if is_same_kind(today, day + 1) else 0.03)
        weights[SAME_WEEKDAY] = 1 if day % 7 == 6 else 0.001 * kind
        weights[SAME_SHAPE] = days.shape_weights[day] * slow_recency * sqrtf(kind)
        weights[SAME_COURSE] = days.course_weights[day] * sqrtf(slow_recency * kind)
        describe_day(values, days, past, day, lead, changes[day], levels[day])
        for way in range(WEIGHTINGS):
            for i in range(QUANTITIES):
                sums[way][i] += weights[way] * values[i]
    for way in range(WEIGHTINGS):
        put_averages(row, sums[way], way == EVENLY or way == SAME_KIND)
    put_days(row, changes)
    put_days(row, levels)
    put(row, present / 7.0)
    put(row, of_kind / 5.0)
    for day in range(2):
        put(row, is_same_kind(then, day + 1))
        put(row, not isnan(changes[6 * day]))


cdef inline void describe_day(
    float* values, const Days* days, const Past* past, int day, Py_ssize_t lead, float change,
    float level,
) noexcept nogil:
    cdef float start = days.starts[day], rise = days.rises[day]
    cdef float shift = past.day_means[0] - past.day_means[day + 1]
    cdef int hour = min(<int>((days.lags[day] - lead) / past.hour), HOURS - 2)
    cdef float slope = past.hours[max(hour - 1, 0)] - past.hours[hour + 1]
    values[CHANGE] = change
    values[LEVEL] = level
    values[SHIFTED_LEVEL] = level if isnan(shift) else level + shift
    values[SLOPE_AT_LEAD] = 0 if isnan(slope) else slope
    values[START] = start
    values[RISE] = rise
    values[CHANGE_SQUARED] = change * change
    values[START_SQUARED] = start * start
    values[RISE_SQUARED] = rise * rise
    values[CHANGE_BY_START] = change * start
    values[CHANGE_BY_RISE] = change * rise
    values[PRESENT] = 1


cdef inline void put_averages(Cursor* row, const float* sums, bint regress) noexcept nogil:
    cdef float mean[QUANTITIES]
    cdef float share = 1 / sums[PRESENT] if sums[PRESENT] > 0 else NAN
    cdef int i
    for i in range(QUANTITIES):
        mean[i] = sums[i] * share
    for i in range(START):
        put_change(row, mean[i])
    put_change(row, sqrtf(fabsf(mean[CHANGE_SQUARED] - mean[CHANGE] * mean[CHANGE])))
    if regress:  # A thermostat undoes a high start, and a slow radiator carries a rise on.
        put_regression(row, mean[CHANGE], mean[START], mean[START_SQUARED], mean[CHANGE_BY_START])
        put_regression(row, mean[CHANGE], mean[RISE], mean[RISE_SQUARED], mean[CHANGE_BY_RISE])


cdef inline void put_regression(Cursor* row, float y, float x, float xx, float xy) noexcept nogil:
    """A damped slope, from these means, and what it predicts today, when x is 0."""
    cdef float slope = (xy - x * y) / (fabsf(xx - x * x) + <float>0.05)
    put_change(row, slope)
    put_change(row, y - slope * x)


cdef inline void put_days(Cursor* row, const float* values) noexcept nogil:
    cdef int[5] single_days = [0, 1, 2, 6, 13]
    cdef float rising[DAYS]
    cdef int i, count = sort_present(values, DAYS, 1, rising)
    for i in range(5):
        put_change(row, values[single_days[i]])
    for i in range(3):
        put_change(row, quantile(rising, count, 0.15 + 0.35 * i))
