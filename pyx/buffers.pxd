# Aligned memory, and the check that makes a NumPy array safe to read through a pointer.
# A module that cimports this file calls `cnp.import_array()`.

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New

cdef extern from "fence.hpp" namespace "tinyml" nogil:
    void fence(void* allocation, size_t allocated, void* usable, size_t bytes)

cdef enum:
    CACHE_LINE = 64
    ANY = -1  # In a shape: any size will do.


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t row_stride_for(Py_ssize_t count, Py_ssize_t itemsize) noexcept nogil:
    """Whole cache lines, and never so round a number of them that rows share a few cache sets."""
    cdef Py_ssize_t lines = (count * itemsize + CACHE_LINE - 1) // CACHE_LINE
    return (lines + (lines % 8 == 0)) * CACHE_LINE // itemsize


cdef inline void release(object capsule) noexcept:
    PyMem_Free(PyCapsule_GetPointer(capsule, NULL))


cdef inline void* allocate(list owner, Py_ssize_t count, Py_ssize_t itemsize) except NULL:
    """Zeroed memory that starts on a cache line, and lasts as long as `owner`."""
    cdef void* allocation = PyMem_Calloc(count + CACHE_LINE, itemsize) if count >= 0 else NULL
    if allocation == NULL:
        raise MemoryError(f"cannot allocate {count} numbers of working memory")
    owner.append(PyCapsule_New(allocation, NULL, release))
    cdef void* data = <char*>allocation + (-<size_t>allocation) % CACHE_LINE
    fence(allocation, (count + CACHE_LINE) * itemsize, data, count * itemsize)
    return data


cdef inline void* allocate_rows(
    list owner, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t itemsize,
) except NULL:
    """As `allocate`, where rows × stride might overflow."""
    if <double>rows * stride * itemsize > 2.0 ** (8 * sizeof(size_t) - 2):
        raise MemoryError(f"cannot allocate {rows} × {stride} numbers of working memory")
    return allocate(owner, rows * stride, itemsize)


cdef inline void* data_of(
    object array, int type_number, int ndim, Py_ssize_t first, Py_ssize_t second=ANY,
    Py_ssize_t third=ANY, Py_ssize_t fourth=ANY, bint contiguous=True, bint writable=False,
) except? NULL:
    """The data of an array of this type and shape, or NULL for None.

    Unless `contiguous`, only its last axis must be. Users' mistakes get their messages in Python;
    this is the backstop that keeps any argument from crashing a kernel.
    """
    if array is None:
        return NULL
    cdef cnp.ndarray checked = <cnp.ndarray?>array
    cdef Py_ssize_t[4] shape = [first, second, third, fourth]
    cdef int axis
    cdef bint fits = (
        cnp.PyArray_NDIM(checked) == ndim
        and (cnp.PyArray_TYPE(checked) == type_number
             or cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(checked), type_number))
        and (cnp.PyArray_ISBEHAVED(checked) if writable else cnp.PyArray_ISBEHAVED_RO(checked))
    )
    for axis in range(ndim):
        fits = fits and (shape[axis] == ANY or cnp.PyArray_DIM(checked, axis) == shape[axis])
    if fits and not cnp.PyArray_IS_C_CONTIGUOUS(checked):
        fits = not contiguous and (
            cnp.PyArray_DIM(checked, ndim - 1) == 1
            or cnp.PyArray_STRIDE(checked, ndim - 1) == cnp.PyArray_ITEMSIZE(checked))
    if not fits:
        raise ValueError("a kernel was given an array of the wrong type, shape or layout")
    return cnp.PyArray_DATA(checked)


cdef inline Py_ssize_t size_of(object array, int axis) except -1:
    if axis >= cnp.PyArray_NDIM(<cnp.ndarray?>array):
        raise ValueError("a kernel was given an array with too few axes")
    return cnp.PyArray_DIM(<cnp.ndarray>array, axis)


cdef inline int real_type_of(object array) except -1:
    """NPY_FLOAT for a float32 array. NPY_DOUBLE for any other, which `data_of` then checks."""
    if cnp.PyArray_TYPE(<cnp.ndarray?>array) == cnp.NPY_FLOAT:
        return cnp.NPY_FLOAT
    return cnp.NPY_DOUBLE


cdef inline Py_ssize_t itemsize_of(int real) noexcept nogil:
    return 4 if real == cnp.NPY_FLOAT else 8


cdef inline bint is_ready_array(object array, int real, int ndim) noexcept:
    """Whether a kernel can read it as it is: no subclass, contiguous, aligned and of this type."""
    return (
        cnp.PyArray_CheckExact(array)
        and cnp.PyArray_TYPE(<cnp.ndarray>array) == real
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == ndim
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
    )
