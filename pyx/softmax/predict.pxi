# Prediction, in float64 whatever X holds: raw readings lose too much to cancellation in float32.
# `coef` has a row for each class, or one row for the second of two classes.

from libc.math cimport exp, log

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


cdef inline bint is_plain(object array, int ndim) noexcept:
    return (type(array) is cnp.ndarray and cnp.PyArray_NDIM(array) == ndim
            and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array))


def predict_row(X, coef, intercept, Output output):
    """The short path for an array of one row. None for any other input, right or wrong."""
    if not (type(X) is cnp.ndarray and cnp.PyArray_NDIM(X) == 2 and cnp.PyArray_DIM(X, 0) == 1
            and cnp.PyArray_ISBEHAVED_RO(X) and is_plain(coef, 2) and is_plain(intercept, 1)):
        return None
    cdef Py_ssize_t c, j, free = cnp.PyArray_DIM(coef, 0), features = cnp.PyArray_DIM(coef, 1)
    cdef Py_ssize_t classes = max(free, 2), best = 0, stride = cnp.PyArray_STRIDE(X, 1)
    cdef bint single = cnp.PyArray_TYPE(X) == cnp.NPY_FLOAT
    cdef double[FEW_NUMBERS] copy, z
    cdef const double* x = doubles(X)
    if (cnp.PyArray_DIM(X, 1) != features or cnp.PyArray_DIM(intercept, 0) != free
            or not 0 < free <= FEW_NUMBERS):
        return None
    if not is_plain(X, 2):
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
    for c in range(classes):
        best = c if z[c] > z[best] else best
    out = new_output(output, 1, free, single)
    cdef double top = z[best], total = 0
    if output == BEST:
        (<Py_ssize_t*>cnp.PyArray_DATA(out))[0] = best
        return out
    if output == PROBABILITIES:
        for c in range(classes):
            z[c] = exp(z[c] - top)
            total += z[c]
        set_scaled(z, 1 / total, z, classes)
    elif output == LOG_PROBABILITIES:
        for c in range(classes):
            total += exp(z[c] - top)
        for c in range(classes):
            z[c] = z[c] - top - log(total)
    if output != SCORES:
        scores, free = z, classes
    for c in range(free):
        if single:
            (<float*>cnp.PyArray_DATA(out))[c] = scores[c]
        else:
            doubles(out)[c] = scores[c]
    return out


def predict(Columns source not None, coef, intercept, Output output, spread):
    """One Output for every row, or None if some score is not finite."""
    cdef Prediction prediction = Prediction(source, coef, intercept, output)
    spread(prediction._predict_share, prediction.shares, prediction.work)
    return None if prediction.failed else prediction.out


@cython.final
@cython.internal
cdef class Prediction:
    cdef Columns source
    cdef Output output
    cdef Buffer parameters
    cdef Py_ssize_t free, classes, shares
    cdef double work
    cdef object out
    cdef bint failed

    def __cinit__(self, Columns source not None, coef, intercept, Output output):
        self.source, self.output, self.free = source, output, size_of(coef, 0)
        if self.free == 0:
            raise ValueError("coef has no rows")
        self.classes = max(self.free, 2)
        cdef Py_ssize_t count = self.free * source.features
        self.parameters = Buffer(count + self.free, 8)
        memcpy(self.parameters.data, data_of(coef, cnp.NPY_DOUBLE, 2, self.free, source.features),
               count * sizeof(double))
        memcpy(<double*>self.parameters.data + count,
               data_of(<cnp.ndarray?>intercept, cnp.NPY_DOUBLE, 1, self.free),
               self.free * sizeof(double))
        self.out = new_output(output, source.rows, self.free, source.single)
        self.work = source.rows * (
            count + <double>READ_WORK * source.features + <double>EXP_WORK * self.classes)
        self.shares = shares_for(self.work, blocks_for(source.rows))

    def _predict_share(self, Py_ssize_t share):
        cdef Py_ssize_t block, c, j, rows, features = self.source.features
        cdef Py_ssize_t width = 2 * lanes(<double*>NULL)
        cdef Py_ssize_t columns = self.free if self.output == SCORES else self.classes
        cdef Buffer work = Buffer(block_scratch(self.classes), 8)
        cdef Buffer packed = Buffer(round_up(rows_in(0, self.source.rows), width) * features, 8)
        cdef double* scratch = <double*>work.data
        cdef double* inputs = <double*>packed.data
        cdef void* out = cnp.PyArray_DATA(self.out)
        first, last = share_of(blocks_for(self.source.rows), share, self.shares)
        cdef simd.FloatMode mode
        with nogil:
            mode = simd.flush_denormals()
            for block in range(first, last):
                rows = rows_in(block, self.source.rows)
                for j in range(features):
                    self.source.read(inputs + j * width, features * width, j, block)
                block_logits(scratch, inputs, rows, features, <double*>self.parameters.data,
                             self.classes, self.free)
                for c in range(self.free):
                    if not simd.all_finite(scratch + c * BLOCK_ROWS, rows):
                        self.failed = True
                if self.output == BEST:
                    self.write_best(<Py_ssize_t*>out + block * BLOCK_ROWS, scratch, rows)
                elif self.source.single:
                    write_rows(self, <float*>out + block * BLOCK_ROWS * columns, scratch, block)
                else:
                    write_rows(self, <double*>out + block * BLOCK_ROWS * columns, scratch, block)
            simd.set_float_mode(mode)

    cdef inline double* values_of(self, double* scratch, Py_ssize_t c) noexcept nogil:
        """A block holds the class without weights last, and the caller expects it first."""
        return scratch + (1 - c if self.free == 1 else c) * BLOCK_ROWS

    cdef void write_best(self, Py_ssize_t* out, double* scratch, Py_ssize_t rows) noexcept nogil:
        cdef double* top = work_row(scratch, self.classes, TOP)
        cdef double* best = work_row(scratch, self.classes, LABEL)
        cdef double* values
        cdef Py_ssize_t c, r, v, n = lanes(scratch)
        for c in reversed(range(self.classes)):
            values = self.values_of(scratch, c)
            for v in range(vectors_for(scratch, rows)):
                store(best + v * n, simd.if_equal(load(values + v * n), load(top + v * n),
                                                  splat(<double>c), load(best + v * n)))
        for r in range(rows):
            out[r] = <Py_ssize_t>best[r]


cdef void write_rows(
    Prediction prediction, floating* out, double* scratch, Py_ssize_t block
) noexcept nogil:
    cdef Py_ssize_t rows = rows_in(block, prediction.source.rows)
    cdef Py_ssize_t c, r, v, n = lanes(scratch), classes = prediction.classes
    cdef double* top = work_row(scratch, classes, TOP)
    cdef double* total = work_row(scratch, classes, TOTAL)
    cdef double* values
    cdef Vec[double] summed
    if prediction.output == SCORES:
        classes = prediction.free
    elif prediction.output == PROBABILITIES:
        wanted, size = prediction.source.bytes_of(block + 2)  # `read` has asked for the next.
        block_exponentials(scratch, rows, classes, wanted, size)
        for r in range(rows):
            total[r] = 1 / total[r]
        for c in range(classes):
            values = scratch + c * BLOCK_ROWS
            for v in range(vectors_for(scratch, rows)):
                store(values + v * n, load(values + v * n) * load(total + v * n))
    else:
        for v in range(vectors_for(scratch, rows)):
            summed = splat(0.0)
            for c in range(classes):
                values = scratch + c * BLOCK_ROWS + v * n
                store(values, load(values) - load(top + v * n))
                summed = summed + simd.exp(load(values))
            summed = simd.log(summed)
            for c in range(classes):
                values = scratch + c * BLOCK_ROWS + v * n
                store(values, load(values) - summed)
    for c in range(classes):
        values = prediction.values_of(scratch, c) if classes > 1 else scratch
        for r in range(rows):
            out[r * classes + c] = values[r]
