# One step of a whole network, with no Python frame between its layers.

cdef class Relay:
    """Hands a reading to each of `stages` in turn: runs, or any callables.

    A subclass supplies `_reading`, which converts an input, and `_refuse`, which explains a failure.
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
