# The solvers' float64 arrays, and arithmetic on vectors of any length.

cimport numpy as cnp
cimport simd
from buffers cimport ANY, CACHE_LINE, data_of
from simd cimport Vec, lanes, load, splat


cdef inline object zeros(Py_ssize_t rows, Py_ssize_t columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)


cdef inline object empty(Py_ssize_t count, int type_number):
    cdef cnp.npy_intp size = count
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef inline double* doubles(object array) noexcept:
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline void* allocate_large(list owner, Py_ssize_t count, int type_number) except NULL:
    """As `allocate`, but not zeroed. NumPy asks for huge pages, which fault in much faster."""
    array = empty(count + CACHE_LINE, type_number)
    owner.append(array)
    cdef char* data = <char*>cnp.PyArray_DATA(<cnp.ndarray>array)
    return data + (-<size_t>data) % CACHE_LINE


cdef inline double* writable_matrix(
    object array, Py_ssize_t rows, Py_ssize_t columns,
) except NULL:
    return <double*>data_of(
        <cnp.ndarray?>array, cnp.NPY_DOUBLE, 2, rows, columns, ANY, ANY, True, True)


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0, n = lanes(a)
    cdef Vec[double] even = splat(0.0), odd = even
    while i + 2 * n <= count:
        even = load(a + i) * load(b + i) + even
        odd = load(a + i + n) * load(b + i + n) + odd
        i += 2 * n
    cdef double total = simd.lane_sum(even + odd)
    while i < count:
        total += a[i] * b[i]
        i += 1
    return total


cdef inline void set_sum(
    double* to, const double* a, double factor, const double* b, Py_ssize_t count
) noexcept nogil:
    """to = a + factor·b"""
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = a[i] + factor * b[i]


cdef inline void add_scaled(
    double* to, double factor, const double* b, Py_ssize_t count
) noexcept nogil:
    set_sum(to, to, factor, b, count)


cdef inline void set_scaled(
    double* to, double factor, const double* b, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = factor * b[i]


cdef inline void centre_classes(
    double* step, Py_ssize_t classes, Py_ssize_t columns, double* mean,
) noexcept nogil:
    """Makes each column of a (classes × columns) step sum to zero. `mean` is scratch."""
    cdef Py_ssize_t c
    set_scaled(mean, 1.0 / classes, step, columns)
    for c in range(1, classes):
        add_scaled(mean, 1.0 / classes, step + c * columns, columns)
    for c in range(classes):
        add_scaled(step + c * columns, -1, mean, columns)
