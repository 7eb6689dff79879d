"""The loops of convolution, pooling, layer normalisation and residual sums.

A sequence is (steps, rows, features), with any strides but along its features. Each function gives
a new contiguous array. A convolution is `gather_windows` and then a dense layer's product.
"""

cimport numpy as cnp
cimport simd
from buffers cimport ANY, data_of, real_type_of, size_of
from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memset
from simd cimport Vec, all_finite, copy_row, lane_sum, lanes, load, splat

cnp.import_array()

cdef enum:
    # Keeps the arithmetic on step numbers far from overflow.
    MOST_STEPS = 1 << 30

cdef struct Sequence:
    const char* data
    Py_ssize_t steps, rows, width
    Py_ssize_t step_stride, row_stride  # In bytes.
    int real

# Window number w covers the steps start + w·stride + i·dilation, for each i below size.
cdef struct Windows:
    Py_ssize_t start, count, size, stride, dilation


cdef Sequence sequence_of(cnp.ndarray x) except *:
    cdef int real = real_type_of(x)
    cdef const char* data = <char*>data_of(x, real, 3, ANY, ANY, ANY, ANY, False)
    return Sequence(
        data, size_of(x, 0), size_of(x, 1), size_of(x, 2), cnp.PyArray_STRIDE(x, 0),
        cnp.PyArray_STRIDE(x, 1), real)


cdef inline const void* place(const Sequence* x, Py_ssize_t step, Py_ssize_t row) noexcept nogil:
    return x.data + step * x.step_stride + row * x.row_stride


cdef cnp.ndarray new_sequence(Py_ssize_t steps, Py_ssize_t rows, Py_ssize_t width, int real):
    cdef cnp.npy_intp[3] shape = [steps, rows, width]
    return cnp.PyArray_SimpleNew(3, shape, real)


cdef int check_windows(Windows w, Py_ssize_t width) except -1:
    if (
        min(w.size, w.stride, w.dilation) < 1 or w.count < 0
        or max(abs(<double>w.start), <double>w.count * w.stride) > MOST_STEPS
        or max(<double>w.size * w.dilation, <double>w.size * width) > 2.0 ** 31 - MOST_STEPS
    ):
        raise ValueError("a kernel was given windows that are out of range")
    return 0


cdef int require_finite(cnp.ndarray y) except -1:
    cdef void* data = cnp.PyArray_DATA(y)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(y)
    if not (all_finite(<float*>data, count) if cnp.PyArray_ITEMSIZE(y) == 4
            else all_finite(<double*>data, count)):
        raise ValueError("a layer met a NaN or an infinity")
    return 0


cdef void gather(const Sequence* x, Windows w, floating* y) noexcept nogil:
    cdef Py_ssize_t window, tap, row, step, stride = w.size * x.width
    cdef floating* target
    for window in range(w.count):
        for tap in range(w.size):
            step = w.start + window * w.stride + tap * w.dilation
            target = y + window * x.rows * stride + tap * x.width
            for row in range(x.rows):
                if 0 <= step < x.steps:
                    copy_row(target + row * stride, <const floating*>place(x, step, row), x.width)
                else:
                    memset(target + row * stride, 0, x.width * sizeof(floating))


def gather_windows(
    cnp.ndarray x not None, Py_ssize_t start, Py_ssize_t count, Py_ssize_t size, Py_ssize_t stride,
    Py_ssize_t dilation,
):
    """(count, rows, size·features): each window's steps side by side, zeros outside `x`."""
    cdef Sequence given = sequence_of(x)
    cdef Windows windows = Windows(start, count, size, stride, dilation)
    check_windows(windows, given.width)
    cdef cnp.ndarray y = new_sequence(count, given.rows, size * given.width, given.real)
    cdef void* target = cnp.PyArray_DATA(y)
    with nogil:
        if given.real == cnp.NPY_FLOAT:
            gather(&given, windows, <float*>target)
        else:
            gather(&given, windows, <double*>target)
    return y


cdef void pool_row(
    const Sequence* x, Py_ssize_t first, Py_ssize_t end, Py_ssize_t row, bint average, floating* y,
) noexcept nogil:
    cdef const floating* source
    cdef floating value, count = end - first
    cdef Py_ssize_t step, j, width = x.width
    if end <= first:
        memset(y, 0, width * sizeof(floating))
        return
    copy_row(y, <const floating*>place(x, first, row), width)
    for step in range(first + 1, end):
        source = <const floating*>place(x, step, row)
        if average:
            for j in range(width):
                y[j] += source[j]
        else:
            for j in range(width):
                # The last term is 0, or NaN for what is not finite, which a maximum could hide.
                value = source[j]
                y[j] = (value if value > y[j] else y[j]) + (value - value)
    if average:
        for j in range(width):
            y[j] /= count


cdef void pool_windows(Sequence x, Windows w, bint average, floating* y) noexcept nogil:
    cdef Py_ssize_t window, row, first
    if x.row_stride == x.width * <Py_ssize_t>sizeof(floating):  # One long row fills the vectors.
        x.width, x.rows = x.width * x.rows, 1
    for window in range(w.count):
        first = w.start + window * w.stride
        for row in range(x.rows):
            pool_row(&x, max(first, 0), min(first + w.size, x.steps), row, average, y)
            y += x.width


def pool(
    cnp.ndarray x not None, Py_ssize_t start, Py_ssize_t count, Py_ssize_t size, Py_ssize_t stride,
    bint average,
):
    """Each window's average or maximum, over its steps that lie inside `x`."""
    cdef Sequence given = sequence_of(x)
    cdef Windows windows = Windows(start, count, size, stride, 1)
    check_windows(windows, 1)
    cdef cnp.ndarray y = new_sequence(count, given.rows, given.width, given.real)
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
    cdef Vec[floating] sums = splat(<floating>0), differences
    cdef Py_ssize_t j, whole = width - width % lanes(x)
    for j from 0 <= j < whole by lanes(x):
        differences = load(x + j) - splat(centre)
        sums = sums + (differences * differences if squared else differences)
    cdef floating total = lane_sum(sums), difference
    for j in range(whole, width):
        difference = x[j] - centre
        total += difference * difference if squared else difference
    return total / width


cdef void normalise(
    const Sequence* x, const floating* weight, const floating* bias, floating epsilon, floating* y,
) noexcept nogil:
    cdef const floating* source
    cdef floating mean, variance, factor
    cdef Py_ssize_t step, row, j, width = x.width
    for step in range(x.steps):
        for row in range(x.rows):
            source = <const floating*>place(x, step, row)
            mean = mean_power(source, width, <floating>0, False)
            variance = mean_power(source, width, mean, True)
            # A variance that has overflowed must give NaN, and not a plausible zero.
            factor = <floating>(1 / sqrt(variance + epsilon)) + (variance - variance)
            for j in range(width):
                y[j] = (source[j] - mean) * factor * weight[j] + bias[j]
            y += width


def layer_norm(cnp.ndarray x not None, cnp.ndarray weight not None, cnp.ndarray bias not None,
               double epsilon):
    cdef Sequence given = sequence_of(x)
    cdef void* weights = data_of(weight, given.real, 1, given.width)
    cdef void* biases = data_of(bias, given.real, 1, given.width)
    cdef cnp.ndarray y = new_sequence(given.steps, given.rows, given.width, given.real)
    cdef void* target = cnp.PyArray_DATA(y)
    cdef simd.FloatMode mode
    with nogil:
        mode = simd.flush_denormals()
        if given.real == cnp.NPY_FLOAT:
            normalise(&given, <float*>weights, <float*>biases, <float>epsilon, <float*>target)
        else:
            normalise(&given, <double*>weights, <double*>biases, epsilon, <double*>target)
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
