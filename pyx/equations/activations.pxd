# Activations, in place, on rows padded to whole vectors. A NaN comes through every one of them.

cimport simd
from cython cimport floating
from equations.softmax cimport softmax_along_row
from libc.math cimport INFINITY, erfc, sqrt
from simd cimport Vec, if_less, lanes, load, splat, store, value

cdef enum Activation:
    LINEAR, RELU, RELU6, LEAKY_RELU, ELU, SELU, TANH, SIGMOID, HARD_SIGMOID, SOFTPLUS, SOFTSIGN
    SILU, GELU, GELU_TANH, EXPONENTIAL, SOFTMAX, LOG_SOFTMAX


cdef inline tuple activation_names():
    """In the order of `Activation`."""
    return (
        "linear", "relu", "relu6", "leaky_relu", "elu", "selu", "tanh", "sigmoid", "hard_sigmoid",
        "softplus", "softsign", "silu", "gelu", "gelu_tanh", "exponential", "softmax",
        "log_softmax",
    )


cdef inline Vec[floating] elementwise(
    Activation kind, double alpha, const floating* source,
) noexcept nogil:
    cdef Vec[floating] x = load(source), zero = splat(<floating>0), small, one_more
    if kind == RELU:
        return simd.at_least(x, zero)
    if kind == RELU6:
        return simd.clamp(x, 0, 6)
    if kind == LEAKY_RELU:
        return if_less(x, zero, x * alpha, x)
    if kind == ELU:
        return if_less(x, zero, (simd.exp(x) - 1.0) * alpha, x)
    if kind == SELU:  # The two constants that keep a unit normal's mean and variance.
        return if_less(x, zero, (simd.exp(x) - 1.0) * 1.6732632423543772, x) * 1.0507009873554805
    if kind == TANH:
        return value(simd.tanh(x))
    if kind == SIGMOID:
        return value(simd.sigmoid(x))
    if kind == HARD_SIGMOID:
        return simd.clamp(x * alpha + 0.5, 0, 1)
    if kind == SOFTPLUS:
        # The last term restores what rounding took from 1 + small.
        small = simd.exp(-simd.magnitude(x))
        one_more = small + 1.0
        return simd.at_least(x, zero) + simd.log(one_more) + (small - (one_more - 1.0)) / one_more
    if kind == SOFTSIGN:
        return x / (simd.magnitude(x) + 1.0)
    if kind == SILU:
        return x / (simd.exp(-x) + 1.0)
    if kind == GELU_TANH:  # (1 + tanh u) / 2 is the sigmoid of 2u, and 1.5957… is 2·√(2/π).
        return x / (simd.exp((x * x * 0.044715 + 1.0) * x * -1.5957691216057308) + 1.0)
    # The vector exp levels off where the true one is about to overflow.
    small = splat(<floating>(88 if floating is float else 709))
    return if_less(small, x, splat(<floating>INFINITY), simd.exp(x))


cdef inline void activate(
    Activation kind, double alpha, floating* row, Py_ssize_t stride, Py_ssize_t rows,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t j
    if kind == LINEAR:
        return
    for _ in range(rows):
        if kind == SOFTMAX or kind == LOG_SOFTMAX:
            softmax_along_row(row, size, kind == LOG_SOFTMAX)
        elif kind == GELU:
            for j in range(size):
                row[j] *= 0.5 * erfc(-sqrt(0.5) * row[j])
        else:
            for j from 0 <= j < size by lanes(row):
                store(row + j, elementwise(kind, alpha, row + j))
        row += stride
