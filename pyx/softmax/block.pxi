# The fused pass over one block of rows: logits, softmax, loss and gradient.
# Needs `cimport simd` and buffers.pxi.
#
# Vectors run across the rows, so no lane is wasted for any number of classes or features.
#   inputs      (features × rows), as `simd.pack` lays it out. Its padding must be finite.
#   parameters  (free × features) weights, row-major, then `free` biases. The gradient is alike.
#   free        `classes`, or one fewer: the last class's logit is then 0 and costs nothing.
#   scratch     `block_scratch(classes)` numbers: a row of BLOCK_ROWS for each class, then WorkRows.

from libc.stdint cimport int32_t
from simd cimport Vec, lanes, load, splat, store

ctypedef fused total_t:
    float
    double

cdef enum:
    # Five panels of the widest vectors. At a power of two, rows would share cache sets.
    BLOCK_ROWS = 160

cdef enum WorkRow:
    TOP  # The largest logit.
    TOTAL  # Σ exp(logit - top).
    LABEL
    WEIGHT
    PICKED  # The label's logit.
    FACTOR  # weight / total.
    LOST  # What rounding took from a total that is close to 1.
    WORK_ROWS


cdef inline Py_ssize_t block_scratch(Py_ssize_t classes) noexcept nogil:
    return (classes + WORK_ROWS) * BLOCK_ROWS


cdef inline floating* work_row(floating* scratch, Py_ssize_t classes, WorkRow row) noexcept nogil:
    return scratch + (classes + <Py_ssize_t>row) * BLOCK_ROWS


cdef inline Py_ssize_t vectors_for(floating* scratch, Py_ssize_t rows) noexcept nogil:
    """The vectors that cover `rows` in whole panels."""
    return round_up(rows, 2 * lanes(scratch)) // lanes(scratch)


cdef void block_logits(
    floating* scratch, const floating* inputs, Py_ssize_t rows, Py_ssize_t features,
    const floating* parameters, Py_ssize_t classes, Py_ssize_t free,
) noexcept nogil:
    """Leaves the logit of class c for row r in scratch[c·BLOCK_ROWS + r], and fills TOP."""
    cdef Py_ssize_t c, v, n = lanes(scratch), vectors = vectors_for(scratch, rows)
    cdef floating* top = work_row(scratch, classes, TOP)
    cdef floating* logits
    cdef Vec[floating] z, bias
    simd.multiply(scratch, BLOCK_ROWS, <floating*>NULL, 0, simd.strided(parameters, features, 1),
                  simd.packed(inputs, features), free, features, vectors * n, False)
    for c in range(classes):
        logits = scratch + c * BLOCK_ROWS
        bias = splat(<floating>(parameters[free * features + c] if c < free else 0))
        for v in range(vectors):
            z = load(logits + v * n) + bias if c < free else bias
            store(logits + v * n, z)
            store(top + v * n, simd.at_least(z, load(top + v * n)) if c else z)


cdef void block_exponentials(
    floating* scratch, Py_ssize_t rows, Py_ssize_t classes,
    const char* wanted=NULL, Py_ssize_t wanted_bytes=0,
) noexcept nogil:
    """Turns each logit into exp(logit - top), and fills TOTAL.

    Memory is idle meanwhile, so it fetches what it can of the bytes `wanted`.
    """
    cdef Py_ssize_t c, v, n = lanes(scratch), vectors = vectors_for(scratch, rows)
    cdef Py_ssize_t fetch = min(
        round_up(wanted_bytes // (max(vectors, 1) * (classes if classes > 2 else 1)), CACHE_LINE),
        4 * CACHE_LINE)
    cdef floating* top = work_row(scratch, classes, TOP)
    cdef floating* total = work_row(scratch, classes, TOTAL)
    cdef floating* values = scratch + BLOCK_ROWS
    cdef Vec[floating] e, first, second, one = splat(<floating>1)
    if classes == 2:  # One of the two is exp(0).
        for v in range(vectors):
            first, second = load(scratch + v * n), load(values + v * n)
            e = simd.exp_of_negative(-simd.magnitude(first - second))
            store(scratch + v * n, simd.if_less(first, second, e, one))
            store(values + v * n, simd.if_less(first, second, one, e))
            store(total + v * n, e + one)
            simd.prefetch_row(wanted + v * fetch, fetch)
        return
    for c in range(classes):
        values = scratch + c * BLOCK_ROWS
        for v in range(vectors):
            e = simd.exp_of_negative(load(values + v * n) - load(top + v * n))
            store(values + v * n, e)
            store(total + v * n, load(total + v * n) + e if c else e)
            simd.prefetch_row(wanted, fetch)
            wanted += fetch


cdef double recover_lost(floating* scratch, Py_ssize_t rows, Py_ssize_t classes) noexcept nogil:
    """Fills LOST, and returns the loss that it accounts for."""
    cdef Py_ssize_t c, v, n = lanes(scratch)
    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1), loss = zero
    cdef Vec[floating] e, rest, total
    for v in range(vectors_for(scratch, rows)):
        rest, total = zero, load(work_row(scratch, classes, TOTAL) + v * n)
        for c in range(classes):
            e = load(scratch + c * BLOCK_ROWS + v * n)
            rest = rest + simd.if_less(e, one, e, zero)
        rest = simd.if_less(total, one + 1e-3, rest - (total - one), zero)
        store(work_row(scratch, classes, LOST) + v * n, rest)
        loss = load(work_row(scratch, classes, WEIGHT) + v * n) * rest + loss
    return simd.lane_sum(loss)


cdef double softmax_block(
    floating* scratch, const floating* inputs, Py_ssize_t rows, Py_ssize_t features,
    const floating* parameters, Py_ssize_t classes, Py_ssize_t free,
    const int32_t* labels, const floating* row_weights, total_t* gradient, Py_ssize_t following=0,
) noexcept nogil:
    """The summed cross-entropy of up to BLOCK_ROWS rows. Its gradient is added to `gradient`.

    Labels must lie in [0, classes). `row_weights` and `gradient` may be NULL. With a gradient,
    scratch[c·BLOCK_ROWS + r] is left holding weight·(P - Y) for class c < free and row r.
    `following` numbers after the inputs are the next block's, and worth fetching early.
    """
    cdef Py_ssize_t c, r, v, n = lanes(scratch), vectors = vectors_for(scratch, rows)
    cdef floating* top = work_row(scratch, classes, TOP)
    cdef floating* total = work_row(scratch, classes, TOTAL)
    cdef floating* label = work_row(scratch, classes, LABEL)
    cdef floating* weight = work_row(scratch, classes, WEIGHT)
    cdef floating* picked = work_row(scratch, classes, PICKED)
    cdef floating* factor = work_row(scratch, classes, FACTOR)
    cdef floating* lost = work_row(scratch, classes, LOST)
    cdef floating* values
    cdef Vec[floating] zero = splat(<floating>0), loss = zero, product = zero
    cdef Vec[floating] w, this_class, residual, summed

    block_logits(scratch, inputs, rows, features, parameters, classes, free)
    for r in range(rows):
        label[r] = labels[r]
        weight[r] = row_weights[r] if row_weights else 1
    for r in range(rows):
        picked[r] = scratch[labels[r] * <Py_ssize_t>BLOCK_ROWS + r]
    for r in range(rows, vectors * n):
        label[r] = weight[r] = picked[r] = 0
    block_exponentials(scratch, rows, classes, <const char*>(inputs + vectors * n * features),
                       following * sizeof(floating))
    for v in range(vectors):
        w, summed = load(weight + v * n), load(total + v * n)
        store(factor + v * n, w / summed)
        store(lost + v * n, zero)
        loss = w * (load(top + v * n) - load(picked + v * n)) + loss
        if row_weights or rows < BLOCK_ROWS:
            loss = w * simd.log(summed) + loss
        else:  # Totals lie between 1 and `classes`, so five can share one logarithm.
            product = product * summed if v % 5 else summed
            if v % 5 == 4:
                loss = loss + simd.log(product)
    cdef double result = simd.lane_sum(loss)
    # 1 + tiny forgets the tiny, and on separable rows that is all the loss there is.
    if result < rows * (1e-2 if sizeof(floating) == 4 else 1e-5):
        result += recover_lost(scratch, rows, classes)

    if gradient:
        for c in range(free):
            values = scratch + c * BLOCK_ROWS
            this_class, summed = splat(<floating>c), zero
            for v in range(vectors):
                residual = load(values + v * n)
                residual = load(factor + v * n) * simd.if_equal(
                    load(label + v * n), this_class,
                    residual - load(total + v * n) - load(lost + v * n), residual)
                store(values + v * n, residual)
                summed = summed + residual
            gradient[free * features + c] += simd.lane_sum(summed)
        simd.add_dots(gradient, features, simd.row_major(scratch, BLOCK_ROWS),
                      simd.packed(inputs, features), free, features, rows, 1)
    return result
