# The fused pass over one block of rows: logits, softmax, loss and gradient.

cimport simd
from buffers cimport CACHE_LINE
from cython cimport floating
from equations.softmax cimport exponentiate, exponentiate_two, top_of
from libc.stdint cimport int32_t
from simd cimport Vec, lanes, load, splat, store
from softmax.blocks cimport BLOCK_ROWS, Work, compute_logits, in_whole_panels


cdef inline double summed_loss(
    Work[floating]* work, Py_ssize_t rows, Py_ssize_t classes, bint weighted, const char* upcoming,
    Py_ssize_t upcoming_bytes,
) noexcept nogil:
    """Σ weight·(top - the label's logit + log total). Turns the logits into exponentials.

    Memory is idle meanwhile, so it fetches what it can of the bytes `upcoming`.
    """
    cdef floating* logits = work.logits
    cdef Py_ssize_t r, n = lanes(logits), padded = in_whole_panels(logits, rows)
    cdef Py_ssize_t fetch = min(upcoming_bytes * n // padded, 4 * CACHE_LINE * classes)
    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1)
    cdef Vec[floating] loss = zero, product = one, top, total, weight
    for r from 0 <= r < padded by n:
        simd.prefetch_row(upcoming + r // n * fetch, fetch)
        top = top_of(logits + r, classes, BLOCK_ROWS)
        if classes == 2:
            total = exponentiate_two(logits + r, BLOCK_ROWS)
        else:
            total = exponentiate(logits + r, classes, BLOCK_ROWS, top, True)
        store(work.total + r, total)
        store(work.label_logit + r, top - load(work.label_logit + r))
    for r from 0 <= r < padded by n:
        weight, total = load(work.weight + r), load(work.total + r)
        store(work.factor + r, weight / total)
        store(work.remainder + r, zero)
        loss = weight * load(work.label_logit + r) + loss
        if weighted or rows < BLOCK_ROWS:
            loss = weight * simd.log(total) + loss
        else:  # Totals lie between 1 and `classes`, so five can share one logarithm.
            product = product * total
            if r // n % 5 == 4:
                loss, product = loss + simd.log(product), one
    return simd.lane_sum(loss)


cdef inline double recover_remainders(
    Work[floating]* work, Py_ssize_t rows, Py_ssize_t classes,
) noexcept nogil:
    """Fills `remainder`, and returns the loss that it accounts for."""
    cdef floating* powers = work.logits
    cdef Py_ssize_t c, r
    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1), loss = zero
    cdef Vec[floating] power, rest, total
    for r from 0 <= r < in_whole_panels(powers, rows) by lanes(powers):
        rest, total = zero, load(work.total + r)
        for c in range(classes):
            power = load(powers + c * BLOCK_ROWS + r)
            rest = rest + simd.if_less(power, one, power, zero)
        rest = simd.if_less(total, one + 1e-3, rest - (total - one), zero)
        store(work.remainder + r, rest)
        loss = load(work.weight + r) * rest + loss
    return simd.lane_sum(loss)


cdef inline void add_gradient(
    Work[floating] work, const floating* inputs, Py_ssize_t rows, Py_ssize_t features,
    Py_ssize_t free, double* gradient,
) noexcept nogil:
    """The residuals, weight·(probability - 1 for the label), times the inputs."""
    cdef Py_ssize_t c, r, padded = in_whole_panels(inputs, rows)
    cdef floating* values
    cdef Vec[floating] this_class, residual, summed
    for c in range(free):
        values = work.logits + c * BLOCK_ROWS
        this_class, summed = splat(<floating>c), splat(<floating>0)
        for r from 0 <= r < padded by lanes(values):
            residual = load(values + r)
            residual = load(work.factor + r) * simd.if_equal(
                load(work.label + r), this_class,
                residual - load(work.total + r) - load(work.remainder + r), residual)
            store(values + r, residual)
            summed = summed + residual
        gradient[free * features + c] += simd.lane_sum(summed)
    simd.add_dots(gradient, features, simd.row_major(work.logits, BLOCK_ROWS),
                  simd.packed(inputs, features), free, features, rows, 1)


cdef inline double cross_entropy(
    Work[floating] work, const floating* inputs, Py_ssize_t rows, Py_ssize_t features,
    const floating* parameters, Py_ssize_t classes, const int32_t* labels,
    const floating* row_weights, double* gradient, bint fetch_next_block,
) noexcept nogil:
    """The summed loss of up to BLOCK_ROWS rows. Its gradient is added to `gradient`.

    The last class has no parameters. Labels lie in [0, classes). `row_weights` may be NULL.
    """
    cdef Py_ssize_t r, padded = in_whole_panels(inputs, rows)
    compute_logits(&work, inputs, rows, features, parameters, classes, classes - 1)
    for r in range(rows):
        work.label[r] = labels[r]
        work.weight[r] = row_weights[r] if row_weights else 1
    for r in range(rows):
        work.label_logit[r] = work.logits[labels[r] * <Py_ssize_t>BLOCK_ROWS + r]
    for r in range(rows, padded):
        work.label[r] = work.weight[r] = work.label_logit[r] = 0
    cdef double loss = summed_loss(
        &work, rows, classes, row_weights != NULL, <const char*>(inputs + padded * features),
        BLOCK_ROWS * features * sizeof(floating) if fetch_next_block else 0)
    # 1 + tiny forgets the tiny, and on separable rows that is all the loss there is.
    if loss < rows * (1e-2 if sizeof(floating) == 4 else 1e-5):
        loss += recover_remainders(&work, rows, classes)
    add_gradient(work, inputs, rows, features, classes - 1, gradient)
    return loss
