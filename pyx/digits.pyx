"""Bulk conversion between digits and numbers, with exactly the results of CPython's own.

Each direction has a short path that knows its error bound. A number too close to a rounding
boundary for that bound to settle, a few in a thousand at most, goes to CPython.
"""

cimport numpy as cnp
from buffers cimport ANY, allocate, data_of, size_of
from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport fabs, isfinite, signbit
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cnp.import_array()

cdef enum:
    MOST_DIGITS = 19  # What 64 bits always hold.
    EXACT_POWERS = 22  # A double holds 1e22 exactly.
    LEAST_POWER = -300  # Between these, every result is a normal double.
    GREATEST_POWER = 280
    WIDEST_FIELD = 13  # "-100000.0000 "

cdef struct Power:  # A power of ten is leading_bits·2^exponent, rounded down.
    uint64_t leading_bits
    int exponent

cdef Power powers[GREATEST_POWER - LEAST_POWER + 1]
cdef double exact_powers[EXACT_POWERS + 1]
cdef char four_digits[10000][4]
cdef double[2] signs = [1, -1]


cdef int fill_tables() except -1:
    cdef int power, excess
    cdef object one = 1
    cdef object scaled = (one << 1100) * (10 * one) ** (GREATEST_POWER * one)
    for power in range(GREATEST_POWER, LEAST_POWER - 1, -1):
        excess = scaled.bit_length() - 64
        powers[power - LEAST_POWER] = Power(scaled >> excess, excess - 1100)
        scaled //= 10
    for power in range(EXACT_POWERS + 1):
        exact_powers[power] = exact_powers[power - 1] * 10 if power else 1
    cdef int i
    for i in range(10000):
        for power in range(4):
            four_digits[i][3 - power] = c"0" + i // <int>exact_powers[power] % 10
    return 0


fill_tables()


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return (byte == c" ") | (<uint8_t>(byte - c"\t") <= c"\r" - c"\t")


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c"0") < 10


cdef inline const uint8_t* append_digits(const uint8_t* at, uint64_t* whole) noexcept nogil:
    while is_digit(at[0]):
        whole[0] = whole[0] * 10 + <uint8_t>(at[0] - c"0")
        at += 1
    return at


cdef inline const uint8_t* append_digits_by_fours(
    const uint8_t* at, const uint8_t* end, uint64_t* whole,
) noexcept nogil:
    cdef uint32_t four
    while end - at >= 4:
        four = (at[0] | at[1] << 8 | at[2] << 16 | <uint32_t>at[3] << 24) ^ 0x30303030U
        if (four | four + 0x76767676U) & 0x80808080U:  # Some byte is above 9.
            break
        # Each product joins neighbours: digits into pairs, then the pairs.
        four = (four * (1 + (10 << 8)) >> 8) & 0x00FF00FFU
        whole[0] = whole[0] * 10000 + (<uint32_t>(four * (1 + (100 << 16))) >> 16)
        at += 4
    return append_digits(at, whole)


cdef Py_ssize_t keep_leading_digits(
    const uint8_t* at, const uint8_t* end, uint64_t* whole,
) noexcept nogil:
    """Read a long run of digits again, as far as 64 bits go. Returns how many were dropped."""
    cdef Py_ssize_t kept = 0, dropped = 0
    whole[0] = 0
    while at < end:
        if at[0] != c"." and kept < MOST_DIGITS:
            whole[0] = whole[0] * 10 + (at[0] - c"0")
            kept += whole[0] != 0
        elif at[0] != c".":
            dropped += 1
        at += 1
    return dropped


cdef inline uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil:
    """The top 64 bits of a·b, too low by at most 2."""
    return (a >> 32) * (b >> 32) + ((a >> 32) * <uint32_t>b >> 32) + (<uint32_t>a * (b >> 32) >> 32)


cdef inline double scaled_by_ten(uint64_t whole, int64_t power, bint cut) noexcept nogil:
    """whole·10^power correctly rounded, or -1 where 64 bits of the product cannot tell."""
    if whole < <uint64_t>1 << 53 and -EXACT_POWERS <= power <= EXACT_POWERS:
        # Both operands are exact, so the only rounding is the right one.
        if power < 0:
            return <double><int64_t>whole / exact_powers[-power]
        return <double><int64_t>whole * exact_powers[power]
    if whole == 0:
        return 0
    if not LEAST_POWER <= power <= GREATEST_POWER:
        return -1

    # A double's exponent field counts the leading zeros; the mask keeps it from rounding up.
    cdef uint64_t bits
    cdef double result = <double>(whole & ~(whole >> 1))
    memcpy(&bits, &result, 8)
    cdef int zeros = 63 + 1023 - <int>(bits >> 52)
    cdef Power ten = powers[power - LEAST_POWER]
    cdef uint64_t product = high_product(whole << zeros, ten.leading_bits)

    # The true product is under 4 units higher, and digits that were cut add under 2^64/10^18.
    cdef uint64_t slack = 4 + 19 * cut
    cdef int spare = 10 + <int>(product >> 63)
    cdef uint64_t half = <uint64_t>1 << (spare - 1), rest = product & (2 * half - 1)
    if half - rest < slack or product < <uint64_t>1 << 62:
        return -1
    # The leading bit of the 53, and any carry from rounding, add to the exponent field.
    bits = <uint64_t>(ten.exponent + 64 - zeros + spare + 52 + 1022) << 52
    bits += (product >> spare) + (rest > half)
    memcpy(&result, &bits, 8)
    return result


cdef inline const uint8_t* read_number(
    const uint8_t* at, const uint8_t* end, double* number,
) except? NULL nogil:
    """Read one finite decimal number. Returns where it ends, or NULL if there is none."""
    cdef bint negative = at[0] == c"-"
    cdef const uint8_t* first = at + (negative | (at[0] == c"+"))
    cdef uint64_t whole = 0
    cdef const uint8_t* point = append_digits(first, &whole)
    cdef int64_t power = 0, written = 0
    at = point
    if at[0] == c".":
        at = append_digits_by_fours(at + 1, end, &whole)
        power = point + 1 - at
    cdef Py_ssize_t count = point - first - power, dropped = 0
    if count == 0:
        return NULL
    cdef uint64_t leading  # Apart from `whole`, which then stays in a register.
    if count > MOST_DIGITS:
        dropped = keep_leading_digits(first, at, &leading)
        whole = leading
        power += dropped

    cdef bint downward
    if at[0] | 32 == c"e":
        downward = at[1] == c"-"
        at += 1 + (downward | (at[1] == c"+"))
        if not is_digit(at[0]):
            return NULL
        while is_digit(at[0]):
            written = min(written * 10 + (at[0] - c"0"), <int64_t>1 << 50)
            at += 1
        power += (1 - 2 * <int>downward) * written

    cdef double size = scaled_by_ten(whole, power, dropped > 0)
    cdef char* parsed
    if size < 0:
        with gil:
            size = PyOS_string_to_double(<const char*>first, &parsed, NULL)
        if not isfinite(size):
            return NULL
    number[0] = size * signs[negative]
    return at


cdef const uint8_t* checked_span(bytes text, Py_ssize_t start, Py_ssize_t stop) except NULL:
    # A bytes object ends in a NUL, which stops every loop here.
    if not 0 <= start <= stop <= len(text):
        raise ValueError("the span lies outside the text")
    return text


def count_words(bytes text not None, Py_ssize_t start, Py_ssize_t stop):
    """How many words, parted by ASCII white space, are in text[start:stop]."""
    cdef const uint8_t* data = checked_span(text, start, stop)
    cdef Py_ssize_t count = start < stop and not is_space(data[start]), i
    cdef uint8_t in_block  # A byte, so that the compiler counts a whole vector at once.
    with nogil:
        while start + 1 < stop:
            in_block = 0
            for i in range(start, min(start + 256, stop - 1)):
                in_block += is_space(data[i]) & (is_space(data[i + 1]) ^ 1)
            count += in_block
            start += 256
    return count


def read_numbers(bytes text not None, Py_ssize_t start, out not None):
    """Fill `out` from the words at `start`.

    Returns the offset of the first word that is no finite number, or -1.
    """
    cdef const uint8_t* data = checked_span(text, start, start)
    cdef const uint8_t* at = data + start
    cdef const uint8_t* end = data + len(text)
    cdef const uint8_t* after
    cdef double* numbers = <double*>data_of(
        out, cnp.NPY_DOUBLE, 1, ANY, ANY, ANY, ANY, contiguous=True, writable=True)
    cdef Py_ssize_t i, count = size_of(out, 0), fault = -1
    with nogil:
        for i in range(count):
            while is_space(at[0]):
                at += 1
            after = read_number(at, end, numbers + i)
            if after != NULL and is_space(after[0]):
                at = after + 1
            elif after == end:
                at = end
            else:
                fault = at - data
                break
    return fault


cdef inline char* write_number(char* at, double number) noexcept nogil:
    """Write a number to four places, then a space. Returns NULL if that is left to CPython."""
    cdef double scaled = fabs(number) * 1e4
    if not scaled < 1e9:
        return NULL
    cdef uint32_t units = <uint32_t>(scaled + 0.5)
    if fabs(scaled - units) > 0.5 - 1e-6:  # Scaling erred by less than 1e-7.
        return NULL
    at[0] = c"-"
    at += signbit(number) != 0
    cdef uint32_t whole = units // 10000, places = units % 10000, rest = whole // 10
    cdef int width = 1, i
    while rest:
        width += 1
        rest //= 10
    for i in range(width - 1, -1, -1):
        at[i] = c"0" + whole % 10
        whole //= 10
    at += width
    at[0] = c"."
    memcpy(at + 1, four_digits[places], 4)
    at[5] = c" "
    return at + 6


def to_four_places(numbers not None):
    """`" ".join(f"{v:.4f}" for v in numbers)`, for a vector of float64."""
    cdef const double* values = <double*>data_of(numbers, cnp.NPY_DOUBLE, 1, ANY)
    cdef Py_ssize_t i, count = size_of(numbers, 0)
    cdef list memory = []
    cdef char* start = <char*>allocate(memory, count, WIDEST_FIELD)
    cdef char* at = start
    cdef char* after
    pieces = []
    for i in range(count + 1):
        after = write_number(at, values[i]) if i < count else NULL
        if after != NULL:
            at = after
            continue
        if at > start:
            pieces.append(start[:at - start - 1].decode("ascii"))
            at = start
        if i < count:
            pieces.append(format(values[i], ".4f"))
    return " ".join(pieces)
