# X as Python hands it over.

cimport cython
cimport numpy as cnp
from buffers cimport allocate, size_of
from softmax.source cimport Column, Source, readable_type


@cython.final
cdef class Columns:
    """The columns of a matrix, or a list of vectors. Each has a type that `Source` can read."""

    cdef readonly Py_ssize_t rows, features
    cdef readonly bint single  # All are float32.
    cdef Source source
    cdef list memory

    def __cinit__(self, X):
        cdef bint listed = isinstance(X, list)
        arrays = list(X) if listed else [X]
        self.memory = [arrays]
        self.rows = size_of(arrays[0], 0)
        self.features = len(arrays) if listed else size_of(X, 1)
        self.single = True
        cdef Column* columns = <Column*>allocate(self.memory, self.features, sizeof(Column))
        self.source = Source(self.rows, self.features, columns)
        cdef cnp.ndarray array
        cdef Py_ssize_t j
        for j in range(self.features):
            if listed or j == 0:
                array = <cnp.ndarray?>arrays[j]
                if (cnp.PyArray_NDIM(array) != (1 if listed else 2)
                        or cnp.PyArray_DIM(array, 0) != self.rows
                        or not cnp.PyArray_ISBEHAVED_RO(array)):
                    raise ValueError("a kernel was given an array of the wrong shape or layout")
                columns[j].data = <char*>cnp.PyArray_DATA(array)
                columns[j].itemsize = cnp.PyArray_ITEMSIZE(array)
                columns[j].stride = cnp.PyArray_STRIDE(array, 0) // columns[j].itemsize
                columns[j].type_number = readable_type(array)
                self.single &= columns[j].type_number == cnp.NPY_FLOAT
            else:
                columns[j] = columns[0]
                columns[j].data += j * cnp.PyArray_STRIDE(array, 1)
