# One step of a whole network, with no Python frame between its layers.

def other_precision(cnp.ndarray x not None):
    """A contiguous float32 array as float64, or the reverse. What overflows becomes infinite."""
    cdef bint single = real_type_of(x) == cnp.NPY_FLOAT
    cdef void* source = data_of(x, real_type_of(x), min(cnp.PyArray_NDIM(x), 4), ANY)
    y = cnp.PyArray_SimpleNew(
        cnp.PyArray_NDIM(x), cnp.PyArray_DIMS(x), cnp.NPY_DOUBLE if single else cnp.NPY_FLOAT)
    cdef void* target = cnp.PyArray_DATA(<cnp.ndarray>y)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(x)):
        if single:
            (<double*>target)[i] = (<float*>source)[i]
        else:
            (<float*>target)[i] = (<double*>source)[i]
    return y


cdef class Relay:
    """Hands a reading to each of `stages` in turn: runs, or any callables.

    A subclass supplies `_reading`, to convert an input, and `_refuse`, to explain a failure.
    """

    cdef tuple stages
    cdef int real, ndim
    cdef Py_ssize_t first, last

    def __init__(self, stages, example):
        """`example` has the shape and type of a reading."""
        self.stages, self.real, self.ndim = tuple(stages), real_type_of(example), example.ndim
        self.first, self.last = size_of(example, 0), size_of(example, self.ndim - 1)

    def step(self, x):
        """step(x)\n--\n
        Take one reading, (D,) or (B, D), and give the output, (K,) or (B, K).

        A reading that is refused leaves the state as it was.
        """
        if not (
            cnp.PyArray_CheckExact(x)
            and cnp.PyArray_TYPE(<cnp.ndarray>x) == self.real
            and cnp.PyArray_NDIM(<cnp.ndarray>x) == self.ndim
            and cnp.PyArray_DIM(<cnp.ndarray>x, 0) == self.first
            and cnp.PyArray_DIM(<cnp.ndarray>x, self.ndim - 1) == self.last
            and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>x)
        ):
            x = self._reading(x)
        cdef Py_ssize_t done = 0
        y = x
        try:
            for stage in self.stages:
                y = (<Run>stage).step(y) if type(stage) is Run else stage(y)
                done += 1
        except ValueError:
            self._refuse(x, done)
            raise
        return y
