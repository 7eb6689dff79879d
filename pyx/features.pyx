"""What the forecaster's pretrained network sees of a series, for one origin and one lead.

The network's weights belong to exactly these features: after any change here, make them again.
"""

cimport numpy as cnp
from buffers cimport allocate, data_of, size_of
from features.earlier_days cimport Days, compare_days, put_earlier_days
from features.neighbours cimport Neighbours, find_neighbours, put_neighbours, set_handicaps
from features.past cimport (
    DAYS,
    MOST_ROWS,
    RECENT_ROWS,
    Past,
    Series,
    days_since_1970,
    look_back,
    span_unit,
    weekday,
)
from features.summary cimport put_summary
from features.writing cimport Cursor, put, put_wave
from libc.math cimport ceil, floor, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy

cnp.import_array()

cdef enum:
    FEATURES = 195

WIDTH = FEATURES


cpdef int memory(double day) except -1:
    """How many rows the features reach back over, where a day has so many."""
    if not 4 <= day <= MOST_ROWS:
        raise ValueError("a day must have from 4 to 4,400 rows")
    return <int>min(max(ceil((DAYS + 1) * day), RECENT_ROWS), MOST_ROWS)


def describe(values, ticks, local_ticks, double day, questions, flat_scales, features, units):
    """Fill a row of `features` for each question, and the unit of the network's answer to it.

    A question is the row of its origin, the first row that it may see, and its lead. Those with
    one origin should stand together. `flat_scales` serve where the past shows no change at all.
    """
    cdef Py_ssize_t rows = size_of(values, 0), count = size_of(questions, 0), i
    cdef Series series = Series(
        <double*>data_of(values, cnp.NPY_DOUBLE, 1, rows),
        <int64_t*>data_of(ticks, cnp.NPY_INT64, 1, rows),
        <int64_t*>data_of(local_ticks, cnp.NPY_INT64, 1, rows),
    )
    cdef Py_ssize_t* asked = <Py_ssize_t*>data_of(questions, cnp.NPY_INTP, 2, count, 3)
    cdef double* scales = <double*>data_of(flat_scales, cnp.NPY_DOUBLE, 1, count)
    cdef float* out = <float*>data_of(features, cnp.NPY_FLOAT, 2, count, FEATURES, -1, -1, 1, 1)
    cdef double* out_units = <double*>data_of(units, cnp.NPY_DOUBLE, 1, count, -1, -1, -1, 1, 1)
    if not (series.ticks and series.local_ticks and scales and out and out_units):
        raise ValueError("a kernel was given None for an array")
    for i in range(count):
        if not (0 <= asked[3 * i + 1] <= asked[3 * i] < rows and 0 < asked[3 * i + 2] < 2**24):
            raise ValueError("a question lies outside the series")

    cdef list owner = []
    cdef Past* past = <Past*>allocate(owner, 1, sizeof(Past))
    cdef Neighbours* neighbours = <Neighbours*>allocate(owner, 1, sizeof(Neighbours))
    cdef Days days
    cdef Py_ssize_t origin, first, lead, shared = 0
    cdef Cursor row = out
    past.day, past.hour, past.length = day, day / 24, memory(day)
    with nogil:
        set_handicaps(neighbours, past)
        for i in range(count):
            origin, first, lead = asked[3 * i], asked[3 * i + 1], asked[3 * i + 2]
            if i and origin == asked[3 * i - 3] and first == asked[3 * i - 2]:
                memcpy(row, row - FEATURES, shared * sizeof(float))
                row += shared
            else:
                look_back(past, series, origin, first, scales[i])
                put_summary(&row, past)
                compare_days(&row, &days, past)
                find_neighbours(&row, neighbours, past)
                shared = row - (out + i * FEATURES)
            put_lead(&row, past, lead)
            put_earlier_days(&row, &days, past, lead)
            put_neighbours(&row, neighbours, past, lead)
            out_units[i] = past.scale * span_unit(past, lead)
    assert row == out + count * FEATURES, row - out


cdef inline void put_lead(Cursor* row, const Past* past, Py_ssize_t lead) noexcept nogil:
    cdef double days = days_since_1970(past, lead)
    put(row, min(log(lead / max(3 * past.hour, 1.0)), 4.0) / 2)
    put(row, min(lead / past.day, 2.0))
    put(row, 1.0 / lead)
    put_wave(row, days - floor(days))
    put_wave(row, 2 * (days - floor(days)))
    put_wave(row, lead / past.day)
    put(row, weekday(days) >= 5)
    put(row, weekday(days) == 0)
    put(row, weekday(days) == 5)
