# A block of rows on its way through consecutive layers.

cimport simd
from cython cimport floating
from equations.activations cimport Activation, activate
from equations.affine cimport affine, rescale
from integer_matrix cimport IntegerMatrix, multiply_quantized
from simd cimport copy_row

# What a layer does before its activation, and the rows of the table that describes it.
cdef enum Operation:
    AFFINE   # The bias, then the weights of each input.
    RESCALE  # Mean, factor and offset.

cdef struct Stage:
    Operation operation
    Py_ssize_t inputs, outputs
    Py_ssize_t padded  # Outputs, in whole panels.
    void* table        # With rows of `padded` numbers. Weights are packed in panels.
    const IntegerMatrix* integers  # In place of the weights, unless it is NULL.
    Activation activation
    double alpha


cdef inline tuple operation_names():
    """In the order of `Operation`."""
    return "affine", "rescale"


cdef inline void fill_table(
    Stage* stage, const floating* source, Py_ssize_t rows,
) noexcept nogil:
    cdef floating* table = <floating*>stage.table
    cdef Py_ssize_t row, size = stage.outputs
    if stage.operation == AFFINE and stage.integers == NULL:
        copy_row(table, source, size)
        simd.pack(table + stage.padded, simd.strided(source + size, size, 1), stage.inputs, size)
    else:
        for row in range(rows):
            copy_row(table + row * stage.padded, source + row * size, size)


cdef inline floating* through_stages(
    const Stage* stage, Py_ssize_t stages, floating* block, floating* spare, Py_ssize_t stride,
    Py_ssize_t rows,
) noexcept nogil:
    """Returns whichever of the two buffers holds the result."""
    cdef const floating* table
    for _ in range(stages):
        table = <floating*>stage.table
        if stage.integers != NULL:
            multiply_quantized(stage.integers, spare, stride, table, 0, <const floating*>block,
                               stride, rows, 0, stage.outputs, False)
            block, spare = spare, block
        elif stage.operation == AFFINE:
            affine(spare, stride, block, stride, table,
                   simd.packed(table + stage.padded, stage.inputs), rows, stage.inputs,
                   stage.outputs)
            block, spare = spare, block
        else:
            rescale(block, stride, rows, stage.outputs, table, table + stage.padded,
                    table + 2 * stage.padded)
        activate(stage.activation, stage.alpha, block, stride, rows, stage.outputs)
        stage += 1
    return block
