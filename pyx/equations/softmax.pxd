# Softmax: p = exp(z - top) / total, where top is the largest logit and total = Σ exp(z - top).
#
# The logits are `count` vectors that lie `stride` apart, in one of two layouts:
#   across rows  Each lane is a row, and each vector a class. No lane is wasted.
#   along a row  The vectors together hold one row, so top and total also span the lanes.

cimport simd
from cython cimport floating
from libc.math cimport INFINITY
from simd cimport Vec, lanes, load, splat, store


cdef inline Vec[floating] top_of(
    const floating* logits, Py_ssize_t count, Py_ssize_t stride,
) noexcept nogil:
    cdef Vec[floating] top = load(logits)
    cdef Py_ssize_t i
    for i in range(1, count):
        top = simd.at_least(load(logits + i * stride), top)
    return top


cdef inline Vec[floating] exponentiate(
    floating* logits, Py_ssize_t count, Py_ssize_t stride, Vec[floating] top, bint in_place,
) noexcept nogil:
    """Returns the total. `in_place` also replaces each logit with exp(logit - top)."""
    cdef Vec[floating] power, total = splat(<floating>0)
    cdef Py_ssize_t i
    for i in range(count):
        power = simd.exp_of_negative(load(logits + i * stride) - top)
        total = total + power
        if in_place:
            store(logits + i * stride, power)
    return total


cdef inline Vec[floating] exponentiate_two(floating* logits, Py_ssize_t stride) noexcept nogil:
    """The same in place, for two classes across rows. One of the two is exp(0), and free."""
    cdef Vec[floating] first = load(logits), second = load(logits + stride)
    cdef Vec[floating] lesser = simd.exp_of_negative(-simd.magnitude(first - second))
    cdef Vec[floating] one = splat(<floating>1)
    store(logits, simd.if_less(first, second, lesser, one))
    store(logits + stride, simd.if_less(first, second, one, lesser))
    return lesser + one


cdef inline void softmax(
    floating* logits, Py_ssize_t count, Py_ssize_t stride, bint along_row, bint logarithm,
) noexcept nogil:
    """Replaces each logit with its probability, or with the `logarithm` of that."""
    cdef Vec[floating] top = top_of(logits, count, stride), total, log_total, per_total
    cdef Py_ssize_t i
    if along_row:
        top = splat(simd.lane_max(top))
    total = exponentiate(logits, count, stride, top, not logarithm)
    if along_row:
        total = splat(simd.lane_sum(total))
    if logarithm:
        log_total = simd.log(total)
        for i in range(count):
            store(logits + i * stride, load(logits + i * stride) - top - log_total)
    else:
        per_total = splat(<floating>1) / total
        for i in range(count):
            store(logits + i * stride, load(logits + i * stride) * per_total)


cdef inline void softmax_across_rows(
    floating* logits, Py_ssize_t classes, Py_ssize_t stride, bint logarithm,
) noexcept nogil:
    """For as many rows as a vector has lanes."""
    softmax(logits, classes, stride, False, logarithm)


cdef inline void softmax_along_row(
    floating* logits, Py_ssize_t classes, bint logarithm,
) noexcept nogil:
    """For one row, which has room for whole vectors. The spare lanes are left holding 0."""
    cdef Py_ssize_t last = (classes - 1) // lanes(logits) * lanes(logits)
    cdef Vec[floating] impossible = splat(<floating>-INFINITY), zero = splat(<floating>0)
    store(logits + last, simd.first_lanes(load(logits + last), classes - last, impossible))
    softmax(logits, last // lanes(logits) + 1, lanes(logits), True, logarithm)
    store(logits + last, simd.first_lanes(load(logits + last), classes - last, zero))
