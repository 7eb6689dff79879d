# Raw readings, which may be of either precision: their moments and their normalisation.
#
# A step has too few features to fill a vector. So each feature's constant is repeated for a tile of
# several steps, and where those steps are contiguous one loop runs over all of them.

from cython cimport floating

ctypedef fused reading_t:
    float
    double


cdef inline Py_ssize_t tile_steps(Py_ssize_t width) noexcept nogil:
    """Whole vectors of any width, unless one step is long enough."""
    return 16 if width < 64 else 1


cdef inline Py_ssize_t run_steps(Py_ssize_t width, Py_ssize_t step_stride) noexcept nogil:
    return tile_steps(width) if step_stride == width else 1


cdef inline void sum_moments(
    const reading_t* readings, Py_ssize_t step_stride, Py_ssize_t steps, Py_ssize_t width,
    const double* centre, double* total, double* squares,
) noexcept nogil:
    """Add one sequence's differences from `centre`, and their squares. All three are tiles."""
    cdef Py_ssize_t run = run_steps(width, step_stride), step, at = 0, j
    cdef double difference
    for step from 0 <= step < steps by run:
        for j in range(min(run, steps - step) * width):
            difference = readings[step * step_stride + j] - centre[j]
            total[at + j] += difference
            squares[at + j] += difference * difference
        # Each step has its own place in the tile, so the sums do not depend on the strides.
        at += run * width
        if at == tile_steps(width) * width:
            at = 0


cdef inline void normalise(
    floating* out, const reading_t* readings, Py_ssize_t step_stride, Py_ssize_t steps,
    Py_ssize_t width, const double* mean, const double* factor,
) noexcept nogil:
    """In float64 whatever the types, so that a large mean costs no precision. It takes tiles."""
    cdef Py_ssize_t run = run_steps(width, step_stride), step, j
    for step from 0 <= step < steps by run:
        for j in range(min(run, steps - step) * width):
            out[step * width + j] = (readings[step * step_stride + j] - mean[j]) * factor[j]
