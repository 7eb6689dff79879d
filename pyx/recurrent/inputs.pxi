# An estimator's raw readings: their moments, their normalisation, and random perturbations.

ctypedef fused reading_t:
    float
    double


cdef void sum_moments(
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


def add_moments(x, rows, lengths, moments):
    """Add, to moments[1] and moments[2], each feature's sums of d and d², d = x - moments[0]."""
    cdef Py_ssize_t steps = size_of(x, 0), batch = size_of(x, 1), width = size_of(x, 2)
    cdef Py_ssize_t count = size_of(rows, 0), r
    cdef int real = real_type_of(x)
    cdef Series series = series_of(x, real, steps, batch, width, False)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(rows, cnp.NPY_INTP, 1, count)
    cdef const Py_ssize_t* ends = <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, batch)
    cdef double* sums = <double*>data_of(moments, cnp.NPY_DOUBLE, 2, size_of(moments, 0), width)
    if size_of(moments, 0) != 3:
        raise ValueError("moments must have three rows")
    for r in range(count):
        check_rows(chosen + r, 1, ends, batch, steps)
    with nogil:
        if real == cnp.NPY_FLOAT:
            sum_moments(<float*>series.data, series, chosen, count, ends, steps, width, sums)
        else:
            sum_moments(<double*>series.data, series, chosen, count, ends, steps, width, sums)


cdef void normalise(
    floating* out, const reading_t* readings, Py_ssize_t step_stride, Py_ssize_t steps,
    Py_ssize_t width, const double* offset, const double* scale,
) noexcept nogil:
    """In float64 whatever the types, so that a large offset costs no precision."""
    cdef Py_ssize_t step, j
    for j in range(width if width < 16 else 0):  # The longer loop goes inside.
        for step in range(steps):
            out[step * width + j] = (readings[step * step_stride + j] - offset[j]) * scale[j]
    for step in range(steps if width >= 16 else 0):
        for j in range(width):
            out[step * width + j] = (readings[step * step_stride + j] - offset[j]) * scale[j]


# Randomness is a hash of where it is needed. So it is the same on any thread, and the way back
# finds a dropout mask again without storing it.

cdef inline uint32_t scramble(uint32_t x) noexcept nogil:
    """The multipliers and shifts are those of MurmurHash3's last stage."""
    x = (x ^ (x >> 16)) * <uint32_t>0x85ebca6bU
    x = (x ^ (x >> 13)) * <uint32_t>0xc2b2ae35U
    return x ^ (x >> 16)


cdef inline uint32_t branch(uint32_t key, Py_ssize_t index) noexcept nogil:
    return scramble(key + <uint32_t>index * <uint32_t>0x9e3779b9U)


cdef void add_noise(floating* values, Py_ssize_t count, double size, uint32_t key) noexcept nogil:
    """Noise of standard deviation `size`: the difference of two uniform 16-bit numbers."""
    cdef floating unit = size * 6 ** 0.5 / 65536
    cdef uint32_t bits
    cdef Py_ssize_t i
    for i in range(count):
        bits = branch(key, i)
        values[i] += unit * (<int32_t>(bits >> 16) - <int32_t>(bits & 0xffff))


cdef void drop_out(floating* values, Py_ssize_t count, double share, uint32_t key) noexcept nogil:
    cdef int32_t threshold = <int32_t>(share * 2.0 ** 31)
    cdef floating kept = 1 / (1 - share)
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= kept * (<int32_t>(branch(key, i) >> 1) >= threshold)
