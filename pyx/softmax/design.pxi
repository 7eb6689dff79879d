# The design matrix: a fit's copy of `Columns`, and its products with a few vectors.

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport allocate, data_of, round_up, size_of
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from equations.softmax cimport top_of
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset
from softmax.blocks cimport (
    BLOCK_ROWS, READ_WORK, Work, allocate_work, blocks_for, compute_logits, first_block, rows_in,
    shares_for,
)
from softmax.standardise cimport add_moments, standardise_block
from softmax.vectors cimport allocate_large, doubles, empty, writable_matrix, zeros


@cython.final
cdef class Design:
    """Call `moments`, then `fill`. Rows whose weight is 0 count for nothing in either.

    The copy is float32 if the source is, or if the caller asks for that.
    """

    cdef readonly Py_ssize_t rows, features
    cdef readonly bint single
    cdef Columns columns
    cdef object run_shares
    cdef Py_ssize_t shares
    cdef double work            # Of one reading of X, in multiply-adds.
    cdef const double* weights  # NULL for ones.
    cdef const double* centre
    cdef const double* scale
    cdef char* data             # The copy.
    cdef float* squared_norms   # 1 + |row|²: how far each row can bend the objective.
    cdef object weight_array, norm_array
    cdef list memory
    cdef object sums            # A row of moments for each share.

    def __cinit__(self, Columns columns not None, weights, run_shares, bint in_float32=False):
        self.columns, self.weight_array, self.run_shares = columns, weights, run_shares
        self.rows, self.features = columns.rows, columns.features
        self.single = columns.single or in_float32
        self.weights = <double*>data_of(weights, cnp.NPY_DOUBLE, 1, self.rows)
        self.work = <double>READ_WORK * self.rows * self.features
        self.shares = shares_for(self.work, blocks_for(self.rows))

    def moments(self, origin):
        """The weighted sums of (x - origin) and of its square, for each column."""
        self.centre = <double*>data_of(<cnp.ndarray?>origin, cnp.NPY_DOUBLE, 1, self.features)
        self.sums = zeros(self.shares, 2 * self.features)
        self.run_shares(self._add_moments, self.shares, self.work)
        return (self.sums.sum(0) if self.shares > 1 else self.sums).reshape(2, -1)

    def fill(self, centre, scale):
        """Copy (x - centre)·scale."""
        self.centre = <double*>data_of(<cnp.ndarray?>centre, cnp.NPY_DOUBLE, 1, self.features)
        self.scale = <double*>data_of(<cnp.ndarray?>scale, cnp.NPY_DOUBLE, 1, self.features)
        cdef Py_ssize_t padded = round_up(self.rows, 2 * simd.lanes_of(4 if self.single else 8))
        self.memory = []
        self.data = <char*>allocate_large(
            self.memory, padded * self.features, cnp.NPY_FLOAT if self.single else cnp.NPY_DOUBLE)
        self.norm_array = empty(self.rows, cnp.NPY_FLOAT)
        self.squared_norms = <float*>cnp.PyArray_DATA(self.norm_array)
        self.run_shares(self._fill_share, self.shares, self.work)

    def _add_moments(self, Py_ssize_t share):
        cdef Py_ssize_t block, first = first_block(self.rows, share, self.shares)
        cdef Py_ssize_t end = first_block(self.rows, share + 1, self.shares)
        cdef double* sums = doubles(self.sums) + share * 2 * self.features
        with nogil:
            for block in range(first, end):
                add_moments(&self.columns.source, self.weights, self.centre, block, sums)

    def _fill_share(self, Py_ssize_t share):
        cdef Py_ssize_t block, first = first_block(self.rows, share, self.shares)
        cdef Py_ssize_t end = first_block(self.rows, share + 1, self.shares)
        with nogil:
            for block in range(first, end):
                if self.single:
                    standardise_block(&self.columns.source, self.weights, self.centre, self.scale,
                                      block, <float*>self.data, self.squared_norms)
                else:
                    standardise_block(&self.columns.source, self.weights, self.centre, self.scale,
                                      block, <double*>self.data, self.squared_norms)

    def longest_row(self):
        """The largest norm of a row, with the 1 for its intercept."""
        return sqrt(self.norm_array.max())

    def largest_score(self, vectors):
        """The largest product of one of `vectors` with a row."""
        if self.single:
            return largest_score(self, <float*>self.data, vectors)
        return largest_score(self, <double*>self.data, vectors)

    cdef int multiply_by_gram(self, vectors) except -1:
        """vectors·ZᵀZ, in place, where Z is the copy. The intercepts' column becomes 0."""
        if self.single:
            return multiply_by_gram(self, <float*>self.data, vectors)
        return multiply_by_gram(self, <double*>self.data, vectors)

    cdef void* as_parameters(self, vectors, list owner) except NULL:
        """A new copy of `vectors`, as a block takes them."""
        cdef Py_ssize_t count = size_of(vectors, 0)
        cdef const double* given = <double*>data_of(
            vectors, cnp.NPY_DOUBLE, 2, count, self.features + 1)
        if not self.data or not count:
            raise ValueError("a product needs a filled design and a vector")
        cdef void* parameters = allocate(owner, count * (self.features + 1), sizeof(double))
        cdef double* origin = <double*>allocate(owner, self.features + 1, sizeof(double))
        self.write_parameters(parameters, given, count, origin)
        return parameters

    cdef void write_parameters(
        self, void* to, const double* vectors, Py_ssize_t count, const double* origin
    ) noexcept nogil:
        """vectors - origin, as a block takes them."""
        if self.single:
            subtract_rows(<float*>to, vectors, count, origin, self.features)
        else:
            subtract_rows(<double*>to, vectors, count, origin, self.features)


cdef void subtract_rows(
    floating* parameters, const double* vectors, Py_ssize_t count, const double* origin,
    Py_ssize_t features,
) noexcept nogil:
    cdef Py_ssize_t c, j
    for c in range(count):
        for j in range(features):
            parameters[c * features + j] = vectors[j] - origin[j]
        parameters[count * features + c] = vectors[features] - origin[features]
        vectors += features + 1


cdef double largest_score(Design design, const floating* data, vectors) except? -1:
    cdef list memory = []
    cdef const floating* parameters = <floating*>design.as_parameters(vectors, memory)
    cdef Py_ssize_t block, r, rows, count = size_of(vectors, 0), features = design.features
    cdef floating largest = -INFINITY
    cdef Work[floating] work
    allocate_work(&work, memory, count)
    for block in range(blocks_for(design.rows)):
        PyErr_CheckSignals()
        rows = rows_in(block, design.rows)
        compute_logits(&work, data + block * BLOCK_ROWS * features, rows, features, parameters,
                       count, count)
        for r from 0 <= r < rows by simd.lanes(data):
            largest = max(largest, simd.lane_max(simd.first_lanes(
                top_of(work.logits + r, count, BLOCK_ROWS), rows - r, simd.splat(largest))))
    return largest


cdef int multiply_by_gram(Design design, const floating* data, vectors) except -1:
    cdef list memory = []
    cdef const floating* parameters = <floating*>design.as_parameters(vectors, memory)
    cdef Py_ssize_t block, rows, count = size_of(vectors, 0), features = design.features
    cdef double* out = writable_matrix(vectors, count, features + 1)
    cdef Work[floating] work
    allocate_work(&work, memory, count)
    memset(out, 0, count * (features + 1) * sizeof(double))
    for block in range(blocks_for(design.rows)):
        PyErr_CheckSignals()
        rows = rows_in(block, design.rows)
        compute_logits(&work, data, rows, features, parameters, count, count)
        simd.add_dots(out, features + 1, simd.row_major(work.logits, BLOCK_ROWS),
                      simd.packed(data, features), count, features, rows, 1)
        data += rows * features
    return 0
