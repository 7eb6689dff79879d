# For modules that do not cimport buffers.pxd yet.

cimport numpy as cnp
from buffers cimport (
    ANY, CACHE_LINE, allocate, data_of, real_type_of, round_up, row_stride_for, size_of,
)
from cpython.mem cimport PyMem_Free
from cython cimport floating

cnp.import_array()


cdef class Buffer:
    cdef list memory
    cdef void* data

    def __cinit__(self, Py_ssize_t count, Py_ssize_t itemsize):
        self.memory = []
        self.data = allocate(self.memory, count, itemsize)
