# The linear layer on a stack's final h, and its losses. It has the softmax pass's layouts:
# weights (outputs × features) then biases, and a row of BLOCK_ROWS results for each output.

cdef enum Loss:
    SQUARED, ABSOLUTE, QUANTILE, CROSS_ENTROPY

LOSSES = ("squared", "absolute", "quantile", "cross_entropy")

cdef struct Head:
    Py_ssize_t features, outputs
    void* parameters
    Loss loss
    double quantile
    void* targets  # (rows × outputs) numbers, or an int32 class for each row.


def head_size(Py_ssize_t features, Py_ssize_t outputs):
    """The length of a head's array, which has room to read its last row in whole vectors."""
    return round_up(outputs * (features + 1) + CACHE_LINE, CACHE_LINE)


cdef void head_outputs(
    const Head* head, const Block* block, const floating* features, floating* scratch,
    floating* out, bint probabilities,
) noexcept nogil:
    cdef Py_ssize_t size = head.outputs, r, k
    cdef const floating* total = work_row(scratch, size, TOTAL)
    block_logits(scratch, features, block.count, head.features, <floating*>head.parameters, size,
                 size)
    if probabilities:
        block_exponentials(scratch, block.count, size)
    for r in range(block.count):
        for k in range(size):
            out[block.rows[r] * size + k] = (
                scratch[k * BLOCK_ROWS + r] / (total[r] if probabilities else 1))


cdef double head_loss(
    const Head* head, const Block* block, const floating* features, floating* scratch,
    floating* gradient,
) noexcept nogil:
    """The rows' summed loss. With a `gradient`, adds to it and leaves d loss / d output behind."""
    cdef const floating* parameters = <floating*>head.parameters
    cdef Py_ssize_t size = head.outputs, r, k
    cdef int32_t[MOST_ROWS] labels
    if head.loss == CROSS_ENTROPY:
        for r in range(block.count):
            labels[r] = (<int32_t*>head.targets)[block.rows[r]]
        return softmax_block(scratch, features, block.count, head.features, parameters, size, size,
                             labels, <floating*>NULL, gradient)

    # Each of these losses is its slope times the error, or half that.
    cdef double over = 1 - head.quantile if head.loss == QUANTILE else 1
    cdef double under = head.quantile if head.loss == QUANTILE else 1
    cdef double total = 0, error, slope
    cdef floating* outputs
    block_logits(scratch, features, block.count, head.features, parameters, size, size)
    for k in range(size):
        outputs = scratch + k * BLOCK_ROWS
        for r in range(block.count):
            error = outputs[r] - (<floating*>head.targets)[block.rows[r] * size + k]
            slope = 2 * error if head.loss == SQUARED else over * (error > 0) - under * (error < 0)
            total += slope * error
            outputs[r] = slope / size
            if gradient != NULL:
                gradient[size * head.features + k] += outputs[r]
        for r in range(block.count, round_up(block.count, 2 * lanes(scratch))):
            outputs[r] = 0
    if gradient != NULL:
        simd.add_dots(gradient, head.features, row_major(scratch, BLOCK_ROWS),
                      packed(features, head.features), size, head.features, block.count, 1)
    return total / size / (2 if head.loss == SQUARED else 1)
