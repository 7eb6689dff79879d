# Batch gradient descent.

from libc.string cimport memcpy
from softmax.vectors cimport dot, doubles, set_sum, zeros


def descend(
    Objective objective not None, point, double rate, double strength, double tol,
    Py_ssize_t max_iter, double floor,
):
    """Steps `point` against the gradient, halving `rate` whenever a step would raise the loss.

    Returns the Outcome and the number of steps.
    """
    cdef Py_ssize_t steps = 0, n = objective.classes * objective.columns
    cdef double* x = objective.checked(point)
    vectors = zeros(3, n)
    cdef double* trial = doubles(vectors)
    cdef double* gradient = trial + n
    cdef double* new_gradient = gradient + n
    cdef double value = objective.evaluate(x, gradient), new_value, squared
    # The gap to the minimum is at most |gradient|² / (2·the least curvature), and that is about
    # the penalty's `strength`. Intercepts have none, and tiny ones would never be satisfied.
    cdef double curvature = min(max(strength, 1e-6), 1e-2)
    while value >= floor:
        squared = dot(gradient, gradient, n)
        if squared <= 2 * curvature * tol * value:
            return CONVERGED, steps
        if steps == max_iter:
            return OUT_OF_STEPS, steps
        if rate == 0:
            return STALLED, steps
        set_sum(trial, x, -rate, gradient, n)
        new_value = objective.evaluate(trial, new_gradient)
        if change_in(value, new_value, -squared, -dot(gradient, new_gradient, n),
                     objective.rounding_error) <= 0:
            memcpy(x, trial, n * sizeof(double))
            value, gradient, new_gradient = new_value, new_gradient, gradient
            steps += 1
        else:
            rate /= 2
    return BELOW_FLOOR, steps
