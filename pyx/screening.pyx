"""The rule that tells a sensor's readings from its faults. tinyml/readings/faults.py calls it.

A reading is judged from the ones before it, so a log, a stream and a single row share this loop.
What later readings show about earlier ones is written back as verdicts of their own.
"""

cimport numpy as cnp
from buffers cimport data_of, size_of
from libc.math cimport NAN, fabs, fmax, fmin, isfinite, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t

cnp.import_array()

cdef enum Verdict:  # As in faults.py.
    BELIEVED = 0
    ERROR_CODE = 1
    IMPLAUSIBLE = 2
    STUCK = 3
    JUMP = 4
    CONFIRMED_LATER = 5  # A jump when it came.
    STUCK_LATER = 6  # Believed when it came.

cdef enum:
    LONGEST_GLITCH = 3  # Readings in a row.
    LONGEST_PAUSE = 4  # Paces. A longer gap between equal readings does not count as being stuck.
    MOST_COARSENESS = 16

cdef struct Limits:  # The first fields of `Limits` in limits.py, which explains them.
    double low, high
    double usual_low, usual_high
    double jump, pace
    double stuck_after, usual_move, floor, ceiling
    double trusted_low, trusted_high

cdef struct Memory:  # All that the rule knows of one sensor's past. It starts as NaN.
    double value, time, verdict  # Of the last reading.
    double unchanged_for
    double resolution  # About the smallest of its recent moves.
    double believed, believed_time  # The last reading that was believed.
    double jumps  # How many jumps in a row have each followed on from the one before.
    double jump_time  # Of the first jump since the believed reading.

LIMIT_FIELDS = sizeof(Limits) // sizeof(double)
MEMORY_FIELDS = sizeof(Memory) // sizeof(double)

cdef struct Codes:
    const double* values
    Py_ssize_t count


cdef inline bint is_among(double value, Codes codes) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(codes.count):
        if value == codes.values[at]:
            return True
    return False


cdef inline bint is_within_reach(
    double value, double start, double elapsed, const Limits* limits,
) noexcept nogil:
    """Whether the quantity could have moved so far. It wanders with the root of the time."""
    cdef double move = fabs(value - start)
    return move <= limits.jump or move <= limits.jump * sqrt(elapsed / limits.pace)


cdef inline bint follows_jump(
    double value, double time, const Limits* limits, const Memory* past,
) noexcept nogil:
    """Whether it stays where the last jump went, or goes on that way at up to twice the pace."""
    if not past.jumps > 0:
        return False
    if is_within_reach(value, past.value, time - past.time, limits):
        return True
    cdef double mean_move = (past.value - past.believed) / past.jumps
    return mean_move != 0 and 0 < (value - past.value) / mean_move <= 2


cdef inline bint is_stuck(double value, const Limits* limits, const Memory* past) noexcept nogil:
    """A sensor that is now rounded more coarsely than in training repeats itself for longer."""
    cdef double coarseness = fmin(fmax(past.resolution / limits.usual_move, 1), MOST_COARSENESS)
    return (
        past.unchanged_for > limits.stuck_after * coarseness
        and limits.floor < value < limits.ceiling
    )


cdef inline Verdict verdict_on(
    double value, double time, const Limits* limits, const Memory* past, Codes codes,
) noexcept nogil:
    if value == past.value and past.verdict == <double>ERROR_CODE:
        return ERROR_CODE
    cdef double elapsed = (past.jump_time if past.jumps > 0 else time) - past.believed_time
    cdef bint has_trend = isfinite(limits.jump) and not isnan(past.believed)
    cdef bint is_jump = has_trend and not is_within_reach(value, past.believed, elapsed, limits)
    # A code is a reading like any other if the sensor drifts to it, as to 0 °C in a first frost.
    cdef bint drifted = has_trend and fabs(value - past.believed) <= limits.jump
    cdef bint is_unusual = not limits.usual_low <= value <= limits.usual_high and not drifted
    if (is_jump or is_unusual) and is_among(value, codes):
        return ERROR_CODE
    if not limits.low <= value <= limits.high:
        return IMPLAUSIBLE
    if past.unchanged_for > limits.stuck_after and is_stuck(value, limits, past):
        return STUCK
    if limits.trusted_low <= value <= limits.trusted_high:
        return BELIEVED
    # With no believed reading before it, one that is untrusted or unusual needs confirming too.
    cdef bint is_untrusted = limits.trusted_low <= limits.trusted_high
    cdef bint is_unsupported = not has_trend and (
        is_untrusted or (is_unusual and isfinite(limits.jump))
    )
    if not (is_jump or is_unsupported):
        return BELIEVED
    # Rows that repeat a held state come faster than the sensor's pace, so time must pass too.
    cdef bint has_lasted = (
        past.jumps >= LONGEST_GLITCH
        and time - past.jump_time > (LONGEST_GLITCH - 0.5) * limits.pace
    )
    if has_lasted and follows_jump(value, time, limits, past):
        return CONFIRMED_LATER
    return JUMP


cdef inline Verdict take(
    double value, double time, const Limits* limits, Memory* past, Codes codes,
) noexcept nogil:
    """Judge one reading and remember it. CONFIRMED_LATER here means that it confirms a jump."""
    if value == past.value:
        past.unchanged_for += min(time - past.time, LONGEST_PAUSE * limits.pace)
    else:
        past.unchanged_for = 0
        past.resolution = fmin(fabs(value - past.value), 1.25 * past.resolution)
    cdef Verdict verdict = verdict_on(value, time, limits, past, codes)
    if verdict == BELIEVED or verdict == CONFIRMED_LATER:
        past.believed, past.believed_time, past.jumps = value, time, 0
    elif verdict == JUMP:
        if not past.jumps > 0:
            past.jump_time = time
        past.jumps = past.jumps + 1 if follows_jump(value, time, limits, past) else 1
    past.value, past.time, past.verdict = value, time, <double>verdict
    return verdict


cdef inline void revise(
    uint8_t* verdicts, const double* values, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t end,
    Verdict old, Verdict new,
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first, end):
        if verdicts[row * stride] == old and not isnan(values[row * stride]):
            verdicts[row * stride] = new


cdef void judge_series(
    const int64_t* times, const double* values, Py_ssize_t rows, Py_ssize_t stride,
    const Limits* limits, Memory* past, Codes codes, uint8_t* verdicts,
) noexcept nogil:
    cdef Py_ssize_t row, first_jump = 0, first_repeat = 0
    cdef double value
    cdef Verdict verdict
    for row in range(rows):
        value = values[row * stride]
        if isnan(value):
            continue
        if value != past.value:
            first_repeat = row + 1
        # Confirming a jump says nothing for the other jumps that came just before it.
        if not follows_jump(value, <double>times[row], limits, past):
            first_jump = row
        verdict = take(value, <double>times[row], limits, past, codes)
        if verdict == CONFIRMED_LATER:
            revise(verdicts, values, stride, first_jump, row, JUMP, CONFIRMED_LATER)
            verdict = BELIEVED
        elif verdict == STUCK:
            revise(verdicts, values, stride, first_repeat, row, BELIEVED, STUCK_LATER)
            first_repeat = row
        verdicts[row * stride] = verdict


cdef void judge_apart(
    const double* values, Py_ssize_t rows, Py_ssize_t stride, const Limits* limits, Codes codes,
    uint8_t* verdicts,
) noexcept nogil:
    cdef Memory no_past = Memory(NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN)
    cdef Py_ssize_t row
    for row in range(rows):
        if not isnan(values[row * stride]):
            verdicts[row * stride] = verdict_on(values[row * stride], 0, limits, &no_past, codes)


def judge(times, values, limits, error_codes, memory, verdicts):
    """Fill the zeroed `verdicts`, (rows, channels) like `values`, and bring `memory` up to date.

    With None for `times`, the rows have no order and each is judged alone.
    """
    cdef Py_ssize_t channel, rows = size_of(values, 0), channels = size_of(values, 1)
    cdef const int64_t* at = <int64_t*>data_of(times, cnp.NPY_INT64, 1, rows)
    cdef const double* read = <double*>data_of(values, cnp.NPY_DOUBLE, 2, rows, channels)
    cdef const Limits* bounds = <Limits*>data_of(
        limits, cnp.NPY_DOUBLE, 2, channels, LIMIT_FIELDS)
    cdef Memory* past = <Memory*>data_of(
        memory, cnp.NPY_DOUBLE, 2, channels, MEMORY_FIELDS, -1, -1, True, True)
    cdef uint8_t* out = <uint8_t*>data_of(
        verdicts, cnp.NPY_UINT8, 2, rows, channels, -1, -1, True, True)
    cdef Codes codes
    codes.count = size_of(error_codes, 0)
    codes.values = <double*>data_of(error_codes, cnp.NPY_DOUBLE, 1, codes.count)
    if limits is None or memory is None or verdicts is None:
        raise TypeError("a kernel was given None for an array")
    with nogil:
        for channel in range(channels):
            if at == NULL:
                judge_apart(read + channel, rows, channels, &bounds[channel], codes, out + channel)
            else:
                judge_series(at, read + channel, rows, channels, &bounds[channel], &past[channel],
                             codes, out + channel)
