"""The loops of convolution, pooling, layer normalisation and residual sums.

A sequence is (steps, rows, features), with any strides but along its features. Each function gives
a new array, whose memory runs row after row if its input's does, and else step after step.
A convolution is `gather_windows` and then a dense layer's product.
"""

cimport numpy as cnp
cimport simd
from buffers cimport ANY, data_of, itemsize_of, real_type_of, size_of
from cython cimport floating
from libc.string cimport memcpy, memmove, memset
from libcpp.cmath cimport sqrt
from simd cimport Vec, all_finite, copy_row, lane_sum, lanes, load, splat, store

cnp.import_array()

cdef enum:
    # Keeps the arithmetic on step numbers far from overflow.
    MOST_STEPS = 1 << 30

cdef struct Sequence:
    const char* data
    Py_ssize_t steps, rows, width
    Py_ssize_t step_stride, row_stride  # In bytes.
    bint by_row
    int real

# Window number w covers the steps start + w·stride + i·dilation, for each i below size.
cdef struct Windows:
    Py_ssize_t start, count, size, stride, dilation


cpdef bint lies_by_row(cnp.ndarray x) except -1:
    """Whether a sequence's memory holds one row after another."""
    return (
        size_of(x, 1) > 1 and size_of(x, 0) > 1
        and cnp.PyArray_STRIDE(x, 1) > cnp.PyArray_STRIDE(x, 0) > 0
    )


cdef Sequence sequence_of(cnp.ndarray x) except *:
    cdef int real = real_type_of(x)
    cdef const char* data = <char*>data_of(x, real, 3, ANY, ANY, ANY, ANY, False)
    return Sequence(
        data, size_of(x, 0), size_of(x, 1), size_of(x, 2), cnp.PyArray_STRIDE(x, 0),
        cnp.PyArray_STRIDE(x, 1), lies_by_row(x), real)


cdef inline const void* place(const Sequence* x, Py_ssize_t step, Py_ssize_t row) noexcept nogil:
    return x.data + step * x.step_stride + row * x.row_stride


cdef inline cnp.ndarray swapped(cnp.ndarray x):
    return cnp.PyArray_SwapAxes(x, 0, 1)


cdef cnp.ndarray new_sequence(const Sequence* like, Py_ssize_t steps, Py_ssize_t width):
    cdef cnp.npy_intp[3] shape = [steps, like.rows, width]
    if not like.by_row:
        return cnp.PyArray_SimpleNew(3, shape, like.real)
    shape[0], shape[1] = like.rows, steps
    return swapped(cnp.PyArray_SimpleNew(3, shape, like.real))


cdef inline void advance(
    const Sequence* x, Py_ssize_t steps, Py_ssize_t* step, Py_ssize_t* row,
) noexcept nogil:
    """To the next place in the memory of an output with so many steps."""
    if x.by_row:
        step[0] += 1
        if step[0] == steps:
            step[0], row[0] = 0, row[0] + 1
    else:
        row[0] += 1
        if row[0] == x.rows:
            step[0], row[0] = step[0] + 1, 0


cdef int check_windows(Windows w, Py_ssize_t width) except -1:
    if (
        min(w.size, w.stride, w.dilation) < 1 or w.count < 0
        or max(abs(<double>w.start), <double>w.count * w.stride) > MOST_STEPS
        or max(<double>w.size * w.dilation, <double>w.size * width) > 2.0 ** 31 - MOST_STEPS
    ):
        raise ValueError("a kernel was given windows that are out of range")
    return 0


cdef bint holds_finite(cnp.ndarray y) noexcept:
    """`y` has no gaps in its memory."""
    if cnp.PyArray_ITEMSIZE(y) == 4:
        return all_finite(<float*>cnp.PyArray_DATA(y), cnp.PyArray_SIZE(y))
    return all_finite(<double*>cnp.PyArray_DATA(y), cnp.PyArray_SIZE(y))


def is_finite(cnp.ndarray x not None):
    """Of a contiguous array."""
    data_of(x, real_type_of(x), min(cnp.PyArray_NDIM(x), 4), ANY)
    return holds_finite(x)


cdef int require_finite(cnp.ndarray y) except -1:
    if not holds_finite(y):
        raise ValueError("a layer met a NaN or an infinity")
    return 0


cdef void gather(Sequence x, Windows w, floating* y) noexcept nogil:
    cdef Py_ssize_t window = 0, row = 0, tap, first, step, width = x.width
    cdef bint adjacent = w.dilation == 1 and x.step_stride == width * <Py_ssize_t>sizeof(floating)
    for _ in range(w.count * x.rows):
        first = w.start + window * w.stride
        if adjacent and 0 <= first <= x.steps - w.size:
            copy_row(y, <const floating*>place(&x, first, row), w.size * width)
        else:
            for tap in range(w.size):
                step = first + tap * w.dilation
                if 0 <= step < x.steps:
                    copy_row(y + tap * width, <const floating*>place(&x, step, row), width)
                else:
                    memset(y + tap * width, 0, width * sizeof(floating))
        y += w.size * width
        advance(&x, w.count, &window, &row)


def gather_windows(
    cnp.ndarray x not None, Py_ssize_t start, Py_ssize_t count, Py_ssize_t size, Py_ssize_t stride,
    Py_ssize_t dilation,
):
    """(count, rows, size·features): each window's steps side by side, zeros outside `x`."""
    cdef Sequence given = sequence_of(x)
    cdef Windows windows = Windows(start, count, size, stride, dilation)
    check_windows(windows, given.width)
    cdef cnp.ndarray y = new_sequence(&given, count, size * given.width)
    cdef void* target = cnp.PyArray_DATA(y)
    with nogil:
        if given.real == cnp.NPY_FLOAT:
            gather(given, windows, <float*>target)
        else:
            gather(given, windows, <double*>target)
    return y


def slide(cnp.ndarray before not None, cnp.ndarray after not None, cnp.ndarray x not None,
          Py_ssize_t dilation):
    """Move a stream's window, (rows, steps, features), on by the reading `x`, and gather it."""
    cdef int real = real_type_of(before), ndim = 1 + (cnp.PyArray_NDIM(x) > 1)
    cdef Py_ssize_t rows = size_of(before, 0), steps = size_of(before, 1)
    cdef Py_ssize_t width = size_of(before, 2), size = width * itemsize_of(real), row, tap
    cdef const char* source = <char*>data_of(before, real, 3, ANY)
    cdef char* target = <char*>data_of(after, real, 3, rows, steps, width, ANY, True, True)
    cdef const char* reading = <char*>data_of(x, real, ndim, ANY)
    cdef bint fits = cnp.PyArray_SIZE(x) == rows * width and (rows == 1 or ndim == 2)
    if min(steps, dilation) < 1 or not fits:
        raise ValueError("a kernel was given an array of the wrong type, shape or layout")
    cdef Py_ssize_t taps = (steps - 1) // dilation + 1
    cdef cnp.npy_intp[2] shape = [rows, taps * width]
    cdef cnp.ndarray y = cnp.PyArray_SimpleNew(ndim, &shape[2 - ndim], real)
    cdef char* gathered = <char*>cnp.PyArray_DATA(y)
    for row in range(rows):
        memmove(target, source + size, (steps - 1) * size)
        memmove(target + (steps - 1) * size, reading + row * size, size)
        for tap in range(taps):
            memcpy(gathered + (row * taps + tap) * size, target + tap * dilation * size, size)
        source, target = source + steps * size, target + steps * size
    return y


cdef inline Vec[floating] pooled(
    const floating* source, Py_ssize_t stride, Py_ssize_t count, bint average,
) noexcept nogil:
    """Of one vector at each of `count` steps, `stride` bytes apart."""
    cdef Vec[floating] result = load(source), value
    for _ in range(1, count):
        source = <const floating*>(<const char*>source + stride)
        value = load(source)
        # The last term is 0, or NaN for what is not finite, which a maximum could hide.
        result = result + value if average else simd.at_least(result, value) + (value - value)
    return result / splat(<floating>count) if average else result


cdef inline floating pooled_alone(
    const floating* source, Py_ssize_t stride, Py_ssize_t count, bint average,
) noexcept nogil:
    cdef floating result = source[0], value
    for _ in range(1, count):
        source = <const floating*>(<const char*>source + stride)
        value = source[0]
        result = result + value if average else max(result, value) + (value - value)
    return result / count if average else result


cdef void pool_windows(Sequence x, Windows w, bint average, floating* y) noexcept nogil:
    cdef Py_ssize_t window = 0, row = 0, first, count, j, lane
    cdef const floating* source
    if x.row_stride == x.width * <Py_ssize_t>sizeof(floating) and not x.by_row and x.rows:
        x.width, x.rows = x.width * x.rows, 1  # One long row fills the vectors.
    for _ in range(w.count * x.rows):
        first = w.start + window * w.stride
        count = min(first + w.size, x.steps) - max(first, 0)
        source = <const floating*>place(&x, max(first, 0), row)
        if count <= 0:
            memset(y, 0, x.width * sizeof(floating))
        elif x.width < lanes(y):
            for j in range(x.width):
                y[j] = pooled_alone(source + j, x.step_stride, count, average)
        else:
            for j from 0 <= j < x.width by lanes(y):
                lane = min(j, x.width - lanes(y))  # The last vector overlaps the one before.
                store(y + lane, pooled(source + lane, x.step_stride, count, average))
        y += x.width
        advance(&x, w.count, &window, &row)


def pool(
    cnp.ndarray x not None, Py_ssize_t start, Py_ssize_t count, Py_ssize_t size, Py_ssize_t stride,
    bint average,
):
    """Each window's average or maximum, over its steps that lie inside `x`."""
    cdef Sequence given = sequence_of(x)
    cdef Windows windows = Windows(start, count, size, stride, 1)
    check_windows(windows, 1)
    cdef cnp.ndarray y = new_sequence(&given, count, given.width)
    cdef void* target = cnp.PyArray_DATA(y)
    with nogil:
        if given.real == cnp.NPY_FLOAT:
            pool_windows(given, windows, average, <float*>target)
        else:
            pool_windows(given, windows, average, <double*>target)
    require_finite(y)
    return y


cdef inline floating mean_power(
    const floating* x, Py_ssize_t width, floating centre, bint squared,
) noexcept nogil:
    """The mean of x - centre, or of its square."""
    cdef Vec[floating] zero = splat(<floating>0), sums = zero, terms
    cdef Py_ssize_t j, spare = width % lanes(x)
    cdef floating total = 0
    if width < lanes(x):
        for j in range(width):
            total += (x[j] - centre) * (x[j] - centre) if squared else x[j] - centre
        return total * (<floating>1 / width)
    # The first vector overlaps the one after it.
    terms = simd.first_lanes(load(x) - splat(centre), spare, zero)
    sums = terms * terms if squared else terms
    for j from spare <= j < width by lanes(x):
        terms = load(x + j) - splat(centre)
        sums = sums + (terms * terms if squared else terms)
    return lane_sum(sums) * (<floating>1 / width)


cdef void normalise(
    Sequence x, const floating* weight, const floating* bias, floating epsilon, floating* y,
) noexcept nogil:
    cdef const floating* source
    cdef floating mean, variance, factor
    cdef Py_ssize_t step = 0, row = 0, j, lane, width = x.width
    for _ in range(x.steps * x.rows):
        source = <const floating*>place(&x, step, row)
        # From the first feature, so that equal features give exactly the bias.
        mean = source[0] + mean_power(source, width, source[0], False)
        variance = mean_power(source, width, mean, True)
        # A variance that has overflowed must give NaN, and not a plausible zero.
        factor = <floating>1 / sqrt(variance + epsilon) + (variance - variance)
        if width < lanes(y):
            for j in range(width):
                y[j] = (source[j] - mean) * factor * weight[j] + bias[j]
        else:
            for j from 0 <= j < width by lanes(y):
                lane = min(j, width - lanes(y))
                store(y + lane, (load(source + lane) - splat(mean)) * splat(factor)
                      * load(weight + lane) + load(bias + lane))
        y += width
        advance(&x, x.steps, &step, &row)


def layer_norm(cnp.ndarray x not None, cnp.ndarray weight not None, cnp.ndarray bias not None,
               double epsilon):
    cdef Sequence given = sequence_of(x)
    cdef void* weights = data_of(weight, given.real, 1, given.width)
    cdef void* biases = data_of(bias, given.real, 1, given.width)
    cdef cnp.ndarray y = new_sequence(&given, given.steps, given.width)
    cdef void* target = cnp.PyArray_DATA(y)
    cdef simd.FloatMode mode
    with nogil:
        mode = simd.flush_denormals()
        if given.real == cnp.NPY_FLOAT:
            normalise(given, <float*>weights, <float*>biases, <float>epsilon, <float*>target)
        else:
            normalise(given, <double*>weights, <double*>biases, epsilon, <double*>target)
        simd.set_float_mode(mode)
    require_finite(y)
    return y


cdef void add_numbers(
    const floating* left, const floating* right, floating* y, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        y[i] = left[i] + right[i]


def add(cnp.ndarray left not None, cnp.ndarray right not None):
    """The sum of two arrays of one shape, in the wider of their precisions."""
    cdef int real = cnp.NPY_FLOAT
    if real_type_of(left) != real or real_type_of(right) != real:
        real = cnp.NPY_DOUBLE
    if not cnp.PyArray_SAMESHAPE(left, right):
        raise ValueError("a kernel was given an array of the wrong type, shape or layout")
    if cnp.PyArray_NDIM(left) == 3 and lies_by_row(left):
        return swapped(add(swapped(left), swapped(right)))
    left = cnp.PyArray_FROM_OTF(left, real, cnp.NPY_ARRAY_CARRAY_RO)
    right = cnp.PyArray_FROM_OTF(right, real, cnp.NPY_ARRAY_CARRAY_RO)
    cdef cnp.ndarray y = cnp.PyArray_SimpleNew(cnp.PyArray_NDIM(left), cnp.PyArray_DIMS(left), real)
    cdef void* first = cnp.PyArray_DATA(left)
    cdef void* second = cnp.PyArray_DATA(right)
    if real == cnp.NPY_FLOAT:
        add_numbers(<float*>first, <float*>second, <float*>cnp.PyArray_DATA(y), cnp.PyArray_SIZE(y))
    else:
        add_numbers(
            <double*>first, <double*>second, <double*>cnp.PyArray_DATA(y), cnp.PyArray_SIZE(y))
    require_finite(y)
    return y
