# The losses. Each has one function for its value and one for its slope, in terms of
# error = output - target. A loss knows no network and no optimiser.
#
# A target that is NaN is missing: it has no loss, and is not counted.

from cython cimport floating
from equations.softmax cimport softmax_along_row
from libc.math cimport fabs, isnan
from libc.string cimport memset
from simd cimport copy_row

cdef enum LossKind:
    SQUARED
    ABSOLUTE
    HUBER
    QUANTILE
    CROSS_ENTROPY

cdef struct Loss:
    LossKind kind
    double delta             # The error at which Huber's loss turns from a square into a line.
    const double* quantiles
    Py_ssize_t per_target    # Neighbouring outputs that predict one target: quantiles or classes.

cdef struct Total:
    double loss              # Weighted, and summed over targets.
    Py_ssize_t targets       # Those that were not missing.


cdef inline tuple loss_names():
    """In the order of `LossKind`."""
    return "squared", "absolute", "huber", "quantile", "cross_entropy"


cdef inline double squared(double error) noexcept nogil:
    return error * error


cdef inline double squared_slope(double error) noexcept nogil:
    return 2 * error


cdef inline double absolute(double error) noexcept nogil:
    return fabs(error)


cdef inline double absolute_slope(double error) noexcept nogil:
    return <int>(error > 0) - <int>(error < 0)


cdef inline double huber(double error, double delta) noexcept nogil:
    if fabs(error) <= delta:
        return error * error / 2
    return delta * (fabs(error) - delta / 2)


cdef inline double huber_slope(double error, double delta) noexcept nogil:
    return max(-delta, min(error, delta))


cdef inline double pinball(double error, double quantile) noexcept nogil:
    return pinball_slope(error, quantile) * error


cdef inline double pinball_slope(double error, double quantile) noexcept nogil:
    return (1 - quantile) * (error > 0) - quantile * (error < 0)


cdef inline double regression_loss(
    const Loss* loss, const floating* outputs, double target, double weight, floating* slopes,
) noexcept nogil:
    """The mean over one target's outputs."""
    cdef double total = 0, error, value, slope, share = weight / loss.per_target
    cdef Py_ssize_t i
    for i in range(loss.per_target):
        error = outputs[i] - target
        if loss.kind == SQUARED:
            value, slope = squared(error), squared_slope(error)
        elif loss.kind == ABSOLUTE:
            value, slope = absolute(error), absolute_slope(error)
        elif loss.kind == HUBER:
            value, slope = huber(error, loss.delta), huber_slope(error, loss.delta)
        else:
            value = pinball(error, loss.quantiles[i])
            slope = pinball_slope(error, loss.quantiles[i])
        total += value
        slopes[i] = share * slope
    return share * total


cdef inline double cross_entropy(
    floating* logits, Py_ssize_t classes, Py_ssize_t label, double weight, floating* slopes,
) noexcept nogil:
    """The slope is P - Y. The logits become log P."""
    cdef Py_ssize_t k
    copy_row(slopes, logits, classes)
    softmax_along_row(slopes, classes, False)
    softmax_along_row(logits, classes, True)
    slopes[label] -= 1
    for k in range(classes):
        slopes[k] *= weight
    return -weight * logits[label]


cdef inline int add_loss(
    const Loss* loss, floating* outputs, const floating* targets, Py_ssize_t count,
    const floating* weights, Py_ssize_t weight_stride, floating* slopes, Total* total,
) except -1 nogil:
    """For one row of outputs and its `count` targets. Fills `slopes`, with the weights in them."""
    cdef Py_ssize_t size = loss.per_target, k
    cdef double weight
    for k in range(count):
        if isnan(targets[k]):
            memset(slopes + k * size, 0, size * sizeof(floating))
            continue
        weight = weights[k * weight_stride] if weights != NULL else 1
        total.targets += 1
        if loss.kind != CROSS_ENTROPY:
            total.loss += regression_loss(
                loss, outputs + k * size, targets[k], weight, slopes + k * size)
        elif 0 <= targets[k] < size:
            total.loss += cross_entropy(outputs, size, <Py_ssize_t>targets[k], weight, slopes)
        else:
            with gil:
                raise ValueError("a kernel was given a class that is out of range")
    return 0
