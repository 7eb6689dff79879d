# Raw readings, which may be of either precision: their moments and their normalisation.

from cython cimport floating
from recurrent.blocks cimport Series

ctypedef fused reading_t:
    float
    double

cdef enum:
    WIDE = 16  # From so many features on, the loop over them is worth having inside.


cdef inline void sum_moments(
    const reading_t* data, Series x, const Py_ssize_t* rows, Py_ssize_t count,
    const Py_ssize_t* lengths, Py_ssize_t steps, Py_ssize_t width, double* moments,
) noexcept nogil:
    cdef const reading_t* reading
    cdef Py_ssize_t r, step, j
    cdef double difference, total, squares
    for r in range(count):
        for j in range(width):
            reading, total, squares = data + rows[r] * x.row_stride + j, 0, 0
            for step in range(lengths[rows[r]] if lengths != NULL else steps):
                difference = reading[step * x.step_stride] - moments[j]
                total += difference
                squares += difference * difference
            moments[width + j] += total
            moments[2 * width + j] += squares


cdef inline void normalise(
    floating* out, const reading_t* readings, Py_ssize_t step_stride, Py_ssize_t steps,
    Py_ssize_t width, const double* mean, const double* factor,
) noexcept nogil:
    """In float64 whatever the types, so that a large mean costs no precision."""
    cdef Py_ssize_t step, j
    if width >= WIDE:
        for step in range(steps):
            for j in range(width):
                out[step * width + j] = (readings[step * step_stride + j] - mean[j]) * factor[j]
    else:
        for j in range(width):
            for step in range(steps):
                out[step * width + j] = (readings[step * step_stride + j] - mean[j]) * factor[j]
