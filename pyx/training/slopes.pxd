# The way back through the activations of equations/activations.pxd.

cimport equations.activations as activations
cimport simd
from cython cimport floating
from equations.activations cimport Activation, elementwise
from equations.softmax cimport softmax_along_row
from libc.math cimport M_PI, erfc, exp, sqrt
from simd cimport Vec, if_less, lanes, load, splat, store


cdef inline Vec[floating] slope_at(
    Activation kind, double alpha, const floating* source,
) noexcept nogil:
    """At a corner, the slope on the side that PyTorch takes."""
    cdef Vec[floating] x = load(source), zero = splat(<floating>0), one = splat(<floating>1), y, s
    if kind == activations.RELU:
        return if_less(zero, x, one, zero)
    if kind == activations.LEAKY_RELU:
        return if_less(zero, x, one, one * alpha)
    if kind == activations.SOFTPLUS:
        return elementwise(activations.SIGMOID, alpha, source)
    y = elementwise(kind, alpha, source)
    if kind == activations.RELU6:
        return if_less(zero, y, if_less(y, one * 6.0, one, zero), zero)
    if kind == activations.HARD_SIGMOID:
        return if_less(zero, y, if_less(y, one, one * alpha, zero), zero)
    if kind == activations.ELU:
        return if_less(zero, x, one, y + alpha)
    if kind == activations.SELU:
        return if_less(zero, x, one, simd.exp(x) * 1.6732632423543772) * 1.0507009873554805
    if kind == activations.TANH:
        return one - y * y
    if kind == activations.SIGMOID:
        return y - y * y
    if kind == activations.SOFTSIGN:
        return (one - simd.magnitude(y)) * (one - simd.magnitude(y))
    # For y = x·s, where s is the sigmoid of u, the slope is s + y·(1 - s)·u'.
    if kind == activations.SILU:
        s = one / (simd.exp(-x) + 1.0)
        return s + y * (one - s)
    if kind == activations.GELU_TANH:
        s = one / (simd.exp((x * x * 0.044715 + 1.0) * x * -1.5957691216057308) + 1.0)
        return s + y * (one - s) * (x * x * (3 * 0.044715) + 1.0) * 1.5957691216057308
    return y  # The exponential is its own slope.


cdef inline double gelu_slope(double x) noexcept nogil:
    """Φ(x) + x·φ(x), for the normal distribution."""
    return 0.5 * erfc(-sqrt(0.5) * x) + x * exp(-x * x / 2) / sqrt(2 * M_PI)


cdef inline void softmax_back(
    floating* logits, floating* gradient, Py_ssize_t size, bint logarithm,
) noexcept nogil:
    """The logits become probabilities."""
    cdef floating total = 0
    cdef Py_ssize_t j
    softmax_along_row(logits, size, False)
    for j in range(size):
        if not logarithm:  # This is then the gradient for log p.
            gradient[j] *= logits[j]
        total += gradient[j]
    for j in range(size):
        gradient[j] -= logits[j] * total


cdef inline void activate_back(
    Activation kind, double alpha, floating* sums, floating* gradient, Py_ssize_t stride,
    Py_ssize_t rows, Py_ssize_t size,
) noexcept nogil:
    """Turns the gradient for an activation's results into that for its `sums`, which it uses up."""
    cdef Py_ssize_t j
    if kind == activations.LINEAR:
        return
    for _ in range(rows):
        if kind == activations.SOFTMAX or kind == activations.LOG_SOFTMAX:
            softmax_back(sums, gradient, size, kind == activations.LOG_SOFTMAX)
        elif kind == activations.GELU:
            for j in range(size):
                gradient[j] *= gelu_slope(sums[j])
        else:
            for j from 0 <= j < size by lanes(sums):
                store(gradient + j, load(gradient + j) * slope_at(kind, alpha, sums + j))
        sums += stride
        gradient += stride
