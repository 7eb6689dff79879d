# One block of rows through a chain: forward, through the loss and back again. Only that block's
# activations are ever kept.

cimport simd
from cython cimport floating
from equations.activations cimport activate
from equations.affine cimport affine, rescale
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset
from recurrent.backward cimport run_block_back
from recurrent.blocks cimport Block, Series, absent, offset_in
from recurrent.forward cimport run_block
from recurrent.products_back cimport add_bias_gradient, add_weight_gradient, pack_transposed
from recurrent.watch cimport Watch, count_work, refuse_not_finite
from recurrent.weights cimport pack_panels
from simd cimport all_finite, copy_row, lanes, load, packed, row_major, store, strided
from training.inputs cimport normalise, tile_steps
from training.losses cimport Loss, Total, add_loss
from training.randomness cimport add_noise, branch, drop_out
from training.slopes cimport activate_back
from training.stages cimport (
    DENSE, LAST_STEP, RECURRENT, RESCALE, Layout, Stage, StageWork, goes_back,
)

# What all the blocks of a batch share.
cdef struct Task:
    const Stage* stages
    Py_ssize_t count             # Of the stages.
    const void* parameters
    Loss loss
    Series x                     # Raw readings.
    bint x_is_single             # They are float32, whatever the chain is.
    # These have one step, unless the last stage keeps every step. The last two may be absent.
    Series targets, weights
    Series baseline              # Added to the outputs.
    Py_ssize_t target_count      # In one row.
    Py_ssize_t weight_stride     # 0 if a row's targets share one weight.
    double noise, dropout
    uint32_t key                 # Of this batch's noise and dropout.


cdef inline void pack_stage(const Stage* stage, const floating* parameters) noexcept nogil:
    cdef const floating* weights = parameters + stage.start
    if stage.kind == RECURRENT:
        pack_panels(&stage.net, weights)
        if goes_back(stage):
            pack_transposed(&stage.net, weights)
    elif stage.kind == DENSE and stage.passes_back:
        simd.pack(<floating*>stage.transposed, strided(weights, 1, stage.stride), stage.outputs,
                  stage.inputs)


cdef inline Py_ssize_t rows_of(
    const Stage* stage, const Block* block, const Layout* layout,
) noexcept nogil:
    return layout.total_steps if stage.every_step else block.count


cdef inline Series steps_in(const Stage* stage, void* data, const Layout* layout) noexcept nogil:
    if not stage.every_step:
        return absent()
    return Series(data, stage.stride, stage.stride, &layout.starts[0])


cdef inline Series last_state_in(const Stage* stage, void* data) noexcept nogil:
    """With a row's whole state in one row of results, its directions' h lie side by side."""
    if stage.every_step:
        return absent()
    return Series(data, stage.net.hidden, stage.stride, NULL)


cdef inline int read_inputs(
    const Task* task, const Block* block, const Layout* layout, floating* out,
) except -1 nogil:
    cdef Py_ssize_t width = task.stages[0].outputs, r, at
    cdef const double* mean = <double*>task.stages[0].constants
    cdef const double* factor = mean + tile_steps(width) * width
    cdef floating* row
    for r in range(block.count):
        row, at = out + layout.starts[r] * width, block.rows[r] * task.x.row_stride
        if task.x_is_single:
            normalise(row, <float*>task.x.data + at, task.x.step_stride, block.lengths[r], width,
                      mean, factor)
        else:
            normalise(row, <double*>task.x.data + at, task.x.step_stride, block.lengths[r], width,
                      mean, factor)
        if task.noise:
            add_noise(row, block.lengths[r] * width, task.noise,
                      branch(branch(task.key, block.rows[r]), 0))
    if not all_finite(out, layout.total_steps * width):
        refuse_not_finite()
    return 0


cdef inline void apply_dropout(
    const Task* task, Py_ssize_t number, const Block* block, floating* values,
) noexcept nogil:
    """The same call masks a stage's results and their gradients."""
    cdef const Stage* stage = task.stages + number
    cdef Py_ssize_t r, step
    cdef uint32_t key
    if not (stage.drops and task.dropout):
        return
    for r in range(block.count):
        key = branch(branch(task.key, block.rows[r]), number)
        for step in range(block.lengths[r] if stage.every_step else 1):
            drop_out(values, stage.outputs, task.dropout, branch(key, step))
            values += stage.stride


cdef inline int stage_forward(
    const Stage* stage, const floating* weights, const Block* block, const Layout* layout,
    floating* x, StageWork[floating]* own, Watch* watch,
) except -1 nogil:
    cdef const Stage* before = stage - 1
    cdef const floating* constants = <floating*>stage.constants
    cdef Py_ssize_t rows = rows_of(stage, block, layout), stride = stage.stride, r
    cdef floating* y = own.results
    if stage.kind == RECURRENT:
        return run_block(&stage.net, block, steps_in(before, x, layout), steps_in(stage, y, layout),
                         stage.first_state, last_state_in(stage, y), &own.work)
    if stage.kind == LAST_STEP:
        memset(y, 0, rows * stride * sizeof(floating))  # A sequence with no steps gives zeros.
        for r in range(rows):
            if block.lengths[r]:
                copy_row(y + r * stride,
                         x + (layout.starts[r] + block.lengths[r] - 1) * before.stride,
                         stage.outputs)
    elif stage.kind == DENSE:
        affine(y, stride, x, before.stride, weights + stage.inputs * stride,
               row_major(weights, stride), rows, stage.inputs, stage.outputs)
    else:
        for r in range(rows):
            copy_row(y + r * stride, x + r * before.stride, stage.outputs)
        rescale(y, stride, rows, stage.outputs, constants, constants + stride,
                constants + 2 * stride)
    if own.sums != NULL:
        memcpy(own.sums, y, rows * stride * sizeof(floating))
    activate(stage.activation, stage.alpha, y, stride, rows, stage.outputs)
    return count_work(watch, rows * (stage.end - stage.start + stride))


cdef inline int stage_back(
    const Stage* stage, const Block* block, const Layout* layout, const floating* x, floating* d_x,
    StageWork[floating]* own, floating* gradient,
) except -1 nogil:
    """Add to the stage's `gradient`, and fill `d_x` unless it is NULL."""
    cdef const Stage* before = stage - 1
    cdef Py_ssize_t rows = rows_of(stage, block, layout), stride = stage.stride, r, j
    cdef const floating* factor = <floating*>stage.constants + stride
    cdef floating* d_y = own.d_results
    if stage.kind == RECURRENT:
        return run_block_back(&stage.net, block, steps_in(stage, d_y, layout),
                              steps_in(before, d_x, layout), last_state_in(stage, d_y), absent(),
                              &own.work, &own.back, gradient)
    activate_back(stage.activation, stage.alpha, own.sums, d_y, stride, rows, stage.outputs)
    if stage.kind == LAST_STEP:
        memset(d_x, 0, layout.total_steps * before.stride * sizeof(floating))
        for r in range(rows):
            if block.lengths[r]:
                copy_row(d_x + (layout.starts[r] + block.lengths[r] - 1) * before.stride,
                         d_y + r * stride, stage.outputs)
    elif stage.kind == RESCALE:
        for r in range(rows):
            for j from 0 <= j < stage.outputs by lanes(d_y):
                store(d_x + r * before.stride + j, load(d_y + r * stride + j) * load(factor + j))
    else:
        add_weight_gradient(gradient, x, before.stride, stage.inputs, d_y, stride, rows,
                            stage.outputs)
        add_bias_gradient(gradient + stage.inputs * stride, d_y, stride, rows, stage.outputs)
        if d_x != NULL:
            simd.multiply(d_x, before.stride, <floating*>NULL, 0, strided(d_y, stride, 1),
                          packed(<floating*>stage.transposed, stage.outputs), rows, stage.outputs,
                          stage.inputs, False)
    return 0


cdef inline int score_outputs(
    const Task* task, const Block* block, floating* outputs, floating* slopes, Total* total,
) except -1 nogil:
    cdef const Stage* last = task.stages + task.count - 1
    cdef const floating* weights = NULL
    cdef const floating* baseline
    cdef Py_ssize_t r, row, step, j
    for r in range(block.count):
        row = block.rows[r]
        for step in range(block.lengths[r] if last.every_step else 1):
            if task.baseline.data != NULL:
                baseline = <floating*>task.baseline.data + offset_in(task.baseline, step, row)
                for j in range(last.outputs):
                    outputs[j] += baseline[j]
            if task.weights.data != NULL:
                weights = <floating*>task.weights.data + offset_in(task.weights, step, row)
            add_loss(&task.loss, outputs,
                     <floating*>task.targets.data + offset_in(task.targets, step, row),
                     task.target_count, weights, task.weight_stride, slopes, total)
            outputs += last.stride
            slopes += last.stride
    return 0


cdef inline int run_chain(
    const Task* task, const Block* block, StageWork[floating]* work, Watch* watch, Total* total,
    floating* gradient,
) except -1 nogil:
    """Add the block's loss to `total`, and its gradient to `gradient` unless that is NULL."""
    cdef const floating* parameters = <floating*>task.parameters
    cdef const Stage* stage
    cdef floating* d_x
    cdef Py_ssize_t last = task.count - 1, number, r
    cdef Layout layout
    layout.total_steps = 0
    for r in range(block.count):
        layout.starts[r] = layout.total_steps
        layout.total_steps += block.lengths[r]

    read_inputs(task, block, &layout, work[0].results)
    for number in range(1, task.count):
        stage = task.stages + number
        stage_forward(stage, parameters + stage.start, block, &layout, work[number - 1].results,
                      work + number, watch)
        apply_dropout(task, number, block, work[number].results)
    score_outputs(task, block, work[last].results, work[last].d_results, total)
    if gradient == NULL:
        return 0

    for number in range(last, 0, -1):
        stage = task.stages + number
        if not goes_back(stage):
            break
        d_x = work[number - 1].d_results if stage.passes_back else <floating*>NULL
        apply_dropout(task, number, block, work[number].d_results)
        stage_back(stage, block, &layout, work[number - 1].results, d_x, work + number,
                   gradient + stage.start)
    return 0
