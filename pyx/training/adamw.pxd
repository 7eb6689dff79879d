# AdamW with gradient clipping, as PyTorch defines both. Arrays here are whole vectors long.

cimport simd
from cython cimport floating
from libc.math cimport pow
from simd cimport Vec, lanes, load, splat, store

cdef struct Update:
    double rate, weight_decay
    double gradient_scale
    Py_ssize_t number  # Counted from 1.


cdef inline double gather_sums(floating* sums, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """Add `count` partial sums into the first, in order, and clear the rest. Gives its norm²."""
    cdef Vec[floating] total, zero = splat(<floating>0), squares = zero
    cdef Py_ssize_t i, part
    for i from 0 <= i < size by lanes(sums):
        total = load(sums + i)
        for part in range(1, count):
            total = total + load(sums + part * size + i)
            store(sums + part * size + i, zero)
        store(sums + i, total)
        squares = total * total + squares
    return simd.lane_sum(squares)


cdef inline void adamw(
    Update update, floating* weights, floating* gradient, floating* mean, floating* square,
    Py_ssize_t size,
) noexcept nogil:
    """Move the weights, and clear the gradient."""
    cdef double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8  # PyTorch's defaults.
    cdef double shrink = 1 - update.rate * update.weight_decay
    cdef double step = update.rate / (1 - pow(beta1, update.number))
    cdef double unbias = pow(1 - pow(beta2, update.number), -0.5)
    cdef Vec[floating] g, m, v, change
    cdef Py_ssize_t i
    for i from 0 <= i < size by lanes(weights):
        g = load(gradient + i) * update.gradient_scale
        m = load(mean + i) * beta1 + g * (1 - beta1)
        v = load(square + i) * beta2 + g * g * (1 - beta2)
        change = m * step / (simd.sqrt(v) * unbias + epsilon)
        store(weights + i, load(weights + i) * shrink - change)
        store(mean + i, m)
        store(square + i, v)
        store(gradient + i, splat(<floating>0))
