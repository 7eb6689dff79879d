# Many sums of weight·x·xᵀ at once. Each queues its rows, to add them a tile at a time.

cdef enum:
    BAND = 6  # Rows of the upper triangle that one product covers.


@cython.final
@cython.internal
cdef class Grams:
    cdef Py_ssize_t count, size, stride, depth
    cdef Buffer sums, queues, lengths

    def __cinit__(self, Py_ssize_t count, Py_ssize_t size):
        self.count, self.size = count, size
        self.stride = round_up(size, lanes(<double*>NULL))
        self.depth = 16 if size < 48 else 32
        self.sums = Buffer(count * size * self.stride, 8)
        self.queues = Buffer(count * self.depth * self.stride, 8)
        self.lengths = Buffer(count, sizeof(Py_ssize_t))

    cdef inline double* row(self, Py_ssize_t which, Py_ssize_t i) noexcept nogil:
        """Right from the diagonal onwards, after `flush`."""
        return <double*>self.sums.data + (which * self.size + i) * self.stride

    cdef void scale(self, double factor) noexcept nogil:
        cdef Py_ssize_t count = self.count * self.size * self.stride
        if factor == 0:
            memset(self.sums.data, 0, count * sizeof(double))
        else:
            set_scaled(self.row(0, 0), factor, self.row(0, 0), count)

    cdef inline void add(self, Py_ssize_t which, const double* x, double weight) noexcept nogil:
        """`x` has `stride` numbers, and zeros past `size`."""
        cdef Py_ssize_t* length = <Py_ssize_t*>self.lengths.data + which
        cdef double* to = <double*>self.queues.data + (which * self.depth + length[0]) * self.stride
        cdef Py_ssize_t v, n = lanes(x)
        cdef Vec[double] root = splat(sqrt(weight))
        for v in range(self.stride // n):
            store(to + v * n, load(x + v * n) * root)
        length[0] += 1
        if length[0] == self.depth:
            self.flush(which)

    cdef void flush(self, Py_ssize_t which) noexcept nogil:
        cdef Py_ssize_t* length = <Py_ssize_t*>self.lengths.data + which
        cdef double* queue = <double*>self.queues.data + which * self.depth * self.stride
        cdef Py_ssize_t start, i = 0
        while length[0] and i < self.size:
            start = i - i % lanes(queue)
            simd.multiply(self.row(which, i) + start, self.stride,
                          self.row(which, i) + start, self.stride,
                          simd.strided(queue + i, 1, self.stride),
                          simd.row_major(queue + start, self.stride),
                          min(<Py_ssize_t>BAND, self.size - i), length[0], self.size - start, False)
            i += BAND
        length[0] = 0
