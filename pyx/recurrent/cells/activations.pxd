# A cell's two activations, and their slopes in terms of their results.
#
# Imported layers may have other activations than sigmoid and tanh. Each equation is compiled for
# both styles, so the usual one gets code with no branches.

cimport simd
from cython cimport floating
from simd cimport Ratio, Vec, if_less, splat

cdef enum Squash:
    TANH
    RELU
    IDENTITY

cdef struct Usual:
    char nothing

cdef struct Unusual:
    double gate_slope  # Of a hard sigmoid; 0 for the usual one.
    Squash squash

ctypedef fused Style:
    Usual
    Unusual


cdef inline bint is_usual(Unusual style) noexcept nogil:
    return style.gate_slope == 0 and style.squash == TANH


cdef inline Ratio[floating] whole(Vec[floating] x) noexcept nogil:
    cdef Ratio[floating] ratio
    ratio.over, ratio.under = x, splat(<floating>1)
    return ratio


cdef inline Ratio[floating] recorded(floating* place, Ratio[floating] ratio) noexcept nogil:
    """Store its value, and give that back with no division left to do."""
    cdef Vec[floating] divided = simd.value(ratio)
    simd.store(place, divided)
    return whole(divided)


cdef inline Ratio[floating] gate(Style style, Vec[floating] x) noexcept nogil:
    if Style is Unusual:
        if style.gate_slope:
            return whole(simd.clamp(x * style.gate_slope + 0.5, 0, 1))
    return simd.sigmoid(x)


cdef inline Ratio[floating] squash(Style style, Vec[floating] x) noexcept nogil:
    if Style is Unusual:
        if style.squash == RELU:
            return whole(simd.at_least(x, splat(<floating>0)))
        if style.squash == IDENTITY:
            return whole(x)
    return simd.tanh(x)


cdef inline Vec[floating] gate_slope(Style style, Vec[floating] y) noexcept nogil:
    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1)
    if Style is Unusual:
        if style.gate_slope:
            return if_less(zero, y, if_less(y, one, one * style.gate_slope, zero), zero)
    return y - y * y


cdef inline Vec[floating] squash_slope(Style style, Vec[floating] y) noexcept nogil:
    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1)
    if Style is Unusual:
        if style.squash == RELU:
            return if_less(zero, y, one, zero)
        if style.squash == IDENTITY:
            return one
    return one - y * y
