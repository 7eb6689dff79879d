# Prediction, in float64 whatever X holds: raw readings lose too much to cancellation in float32.
# `coef` has a row for each class, or one row for the second of two classes.

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport allocate, data_of, is_ready_array, size_of
from cython cimport floating
from equations.softmax cimport softmax_across_rows, softmax_along_row, top_of
from libc.string cimport memcpy
from simd cimport Vec, lanes, load, splat, store
from softmax.blocks cimport (
    BLOCK_ROWS, EXP_WORK, READ_WORK, Work, allocate_work, blocks_for, compute_logits, first_block,
    in_whole_panels, rows_in, shares_for,
)
from softmax.source cimport prefetch_block, read_column
from softmax.vectors cimport dot, doubles, empty

cpdef enum Output:
    SCORES
    PROBABILITIES
    LOG_PROBABILITIES
    BEST  # The most probable class, and the lowest on a tie.

cdef enum:
    FEW_NUMBERS = 256  # The most classes and features that the one-row path holds on its stack.


cdef object new_output(Output output, Py_ssize_t rows, Py_ssize_t free, bint single):
    cdef cnp.npy_intp[2] shape = [rows, max(free, 2)]
    if output == BEST:
        return empty(rows, cnp.NPY_INTP)
    return cnp.PyArray_EMPTY(1 if output == SCORES and free == 1 else 2, shape,
                             cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE, 0)


def predict_row(X, coef, intercept, Output output):
    """The short path for an array of one row. None for any other input, right or wrong."""
    if not (type(X) is cnp.ndarray and cnp.PyArray_NDIM(X) == 2 and cnp.PyArray_DIM(X, 0) == 1
            and cnp.PyArray_ISBEHAVED_RO(X) and is_ready_array(coef, cnp.NPY_DOUBLE, 2)
            and is_ready_array(intercept, cnp.NPY_DOUBLE, 1)):
        return None
    cdef Py_ssize_t c, j, free = cnp.PyArray_DIM(coef, 0), features = cnp.PyArray_DIM(coef, 1)
    cdef Py_ssize_t classes = max(free, 2), best = 0, stride = cnp.PyArray_STRIDE(X, 1)
    cdef bint single = cnp.PyArray_TYPE(X) == cnp.NPY_FLOAT
    cdef double[FEW_NUMBERS] copy, z
    cdef const double* x = doubles(X)
    if (cnp.PyArray_DIM(X, 1) != features or cnp.PyArray_DIM(intercept, 0) != free
            or not 0 < free <= FEW_NUMBERS):
        return None
    if not is_ready_array(X, cnp.NPY_DOUBLE, 2):
        if features > FEW_NUMBERS or not (single or cnp.PyArray_TYPE(X) == cnp.NPY_DOUBLE):
            return None
        for j in range(features):
            copy[j] = (<float*>(<char*>x + j * stride))[0] if single else x[j * stride // 8]
        x = copy

    cdef double* scores = z + classes - free
    z[0] = 0
    for c in range(free):
        scores[c] = dot(doubles(coef) + c * features, x, features) + doubles(intercept)[c]
    if not simd.all_finite(scores, free):
        return None
    out = new_output(output, 1, free, single)
    if output == BEST:
        for c in range(classes):
            best = c if z[c] > z[best] else best
        (<Py_ssize_t*>cnp.PyArray_DATA(out))[0] = best
        return out
    if output != SCORES:
        softmax_along_row(&z[0], classes, output == LOG_PROBABILITIES)
        scores, free = z, classes
    for c in range(free):
        if single:
            (<float*>cnp.PyArray_DATA(out))[c] = scores[c]
        else:
            doubles(out)[c] = scores[c]
    return out


def predict(Columns columns not None, coef, intercept, Output output, run_shares):
    """One Output for every row, or None if some score is not finite."""
    cdef Prediction prediction = Prediction(columns, coef, intercept, output)
    run_shares(prediction._predict_share, prediction.shares, prediction.work)
    return None if prediction.failed else prediction.out


@cython.final
@cython.internal
cdef class Prediction:
    cdef Columns columns
    cdef Output output
    cdef double* parameters
    cdef Py_ssize_t free, classes, shares
    cdef double work  # In multiply-adds.
    cdef object out
    cdef bint failed
    cdef list memory

    def __cinit__(self, Columns columns not None, coef, intercept, Output output):
        self.columns, self.output, self.free, self.memory = columns, output, size_of(coef, 0), []
        if self.free == 0:
            raise ValueError("coef has no rows")
        self.classes = max(self.free, 2)
        cdef Py_ssize_t count = self.free * columns.features
        self.parameters = <double*>allocate(self.memory, count + self.free, sizeof(double))
        memcpy(self.parameters, data_of(coef, cnp.NPY_DOUBLE, 2, self.free, columns.features),
               count * sizeof(double))
        memcpy(self.parameters + count,
               data_of(<cnp.ndarray?>intercept, cnp.NPY_DOUBLE, 1, self.free),
               self.free * sizeof(double))
        self.out = new_output(output, columns.rows, self.free, columns.single)
        self.work = columns.rows * (
            count + <double>READ_WORK * columns.features + <double>EXP_WORK * self.classes)
        self.shares = shares_for(self.work, blocks_for(columns.rows))

    def _predict_share(self, Py_ssize_t share):
        cdef Py_ssize_t block, first = first_block(self.columns.rows, share, self.shares)
        cdef Py_ssize_t end = first_block(self.columns.rows, share + 1, self.shares)
        cdef Py_ssize_t most_rows = in_whole_panels(self.parameters, rows_in(0, self.columns.rows))
        cdef list memory = []
        cdef double* inputs = <double*>allocate(
            memory, most_rows * self.columns.features, sizeof(double))
        cdef void* out = cnp.PyArray_DATA(self.out)
        cdef Work[double] work
        cdef simd.FloatMode mode
        allocate_work(&work, memory, self.classes)
        with nogil:
            mode = simd.flush_denormals()
            for block in range(first, end):
                self.score_block(&work, inputs, block)
                if self.output == BEST:
                    self.write_best(<Py_ssize_t*>out, &work, block)
                elif self.columns.single:
                    write_rows(self, <float*>out, work.logits, block)
                else:
                    write_rows(self, <double*>out, work.logits, block)
            simd.set_float_mode(mode)

    cdef void score_block(
        self, Work[double]* work, double* inputs, Py_ssize_t block,
    ) noexcept nogil:
        cdef Py_ssize_t c, j, features = self.columns.features, width = 2 * lanes(inputs)
        cdef Py_ssize_t rows = rows_in(block, self.columns.rows)
        for j in range(features):
            read_column(&self.columns.source, inputs + j * width, features * width, j, block)
        compute_logits(work, inputs, rows, features, self.parameters, self.classes, self.free)
        for c in range(self.free):
            if not simd.all_finite(work.logits + c * BLOCK_ROWS, rows):
                self.failed = True

    cdef inline double* values_of(self, double* logits, Py_ssize_t c) noexcept nogil:
        """A block holds the class without weights last, and the caller expects it first."""
        return logits + (1 - c if self.free == 1 else c) * BLOCK_ROWS

    cdef void write_best(
        self, Py_ssize_t* out, Work[double]* work, Py_ssize_t block,
    ) noexcept nogil:
        cdef Py_ssize_t c, r, rows = rows_in(block, self.columns.rows)
        cdef Vec[double] top, best = splat(0.0)
        for r from 0 <= r < rows by lanes(work.logits):
            top = top_of(work.logits + r, self.classes, BLOCK_ROWS)
            for c in reversed(range(self.classes)):
                best = simd.if_equal(
                    load(self.values_of(work.logits, c) + r), top, splat(<double>c), best)
            store(work.label + r, best)
        for r in range(rows):
            out[block * BLOCK_ROWS + r] = <Py_ssize_t>work.label[r]


cdef void write_rows(
    Prediction prediction, floating* out, double* logits, Py_ssize_t block
) noexcept nogil:
    cdef Py_ssize_t c, r, rows = rows_in(block, prediction.columns.rows), width = prediction.free
    cdef double* values
    if prediction.output != SCORES:
        width = prediction.classes
        for r from 0 <= r < rows by lanes(logits):
            # Memory is idle meanwhile, and `read_column` has asked for the next block already.
            prefetch_block(&prediction.columns.source, block + 2, r, lanes(logits))
            softmax_across_rows(
                logits + r, width, BLOCK_ROWS, prediction.output == LOG_PROBABILITIES)
    out += block * BLOCK_ROWS * width
    for c in range(width):
        values = prediction.values_of(logits, c) if width > 1 else logits
        for r in range(rows):
            out[r * width + c] = values[r]
