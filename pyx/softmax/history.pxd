# What L-BFGS remembers: the last steps s, the change y in the gradient over each, and M⁻¹y, where
# M is the preconditioner.

from libc.string cimport memcpy
from softmax.vectors cimport add_scaled, dot, set_scaled, set_sum

cdef enum:
    MOST_REMEMBERED = 12

cdef struct History:
    Py_ssize_t size      # Of each vector.
    Py_ssize_t capacity  # In steps. Step i lies in place i % capacity.
    Py_ssize_t count     # Steps since the history was last cleared.
    double* vectors      # (capacity × 3 × size): s, y and M⁻¹y.
    double[MOST_REMEMBERED] curvatures  # s·y
    double scaling       # Corrects the scale of M⁻¹.


cdef inline double* step_number(const History* history, Py_ssize_t i) noexcept nogil:
    return history.vectors + i % history.capacity * 3 * history.size


cdef inline void clear(History* history) noexcept nogil:
    history.count, history.scaling = 0, 1


cdef inline void remember(
    History* history, const double* step, const double* gradient, const double* old_gradient,
    const double* preconditioned, const double* old_preconditioned,
) noexcept nogil:
    cdef Py_ssize_t n = history.size
    cdef double* s = step_number(history, history.count)
    memcpy(s, step, n * sizeof(double))
    set_sum(s + n, gradient, -1, old_gradient, n)
    set_sum(s + 2 * n, preconditioned, -1, old_preconditioned, n)
    cdef double curvature = dot(s, s + n, n), estimate = dot(s + n, s + 2 * n, n)
    if curvature > 0 and estimate > 0:
        history.curvatures[history.count % history.capacity] = curvature
        history.scaling = curvature / estimate
        history.count += 1
    else:
        clear(history)


cdef inline void search_direction(
    const History* history, double* step, const double* gradient, const double* preconditioned,
    double* scratch,
) noexcept nogil:
    """The two-loop recursion. Keeping M⁻¹y spares it a solve."""
    cdef Py_ssize_t i, n = history.size, oldest = max(0, history.count - history.capacity)
    cdef double[MOST_REMEMBERED] alphas
    cdef double* s
    set_scaled(scratch, -1, gradient, n)
    set_scaled(step, -history.scaling, preconditioned, n)
    for i in reversed(range(oldest, history.count)):
        s = step_number(history, i)
        alphas[i - oldest] = dot(s, scratch, n) / history.curvatures[i % history.capacity]
        add_scaled(scratch, -alphas[i - oldest], s + n, n)
        add_scaled(step, -alphas[i - oldest] * history.scaling, s + 2 * n, n)
    for i in range(oldest, history.count):
        s = step_number(history, i)
        alphas[i - oldest] -= dot(s + n, step, n) / history.curvatures[i % history.capacity]
        add_scaled(step, alphas[i - oldest], s, n)
