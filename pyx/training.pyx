"""Training any chain of recurrent and dense layers: its weights, its loss on a batch, and AdamW.

The loops and the equations are in training/, and the recurrent layers' in recurrent/.
"""

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport (
    ANY, allocate, allocate_rows, data_of, itemsize_of, real_type_of, round_up, row_stride_for,
    size_of,
)
from cython cimport floating
from equations.activations cimport Activation, activation_names
from libc.math cimport isfinite, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from recurrent.blocks cimport MOST_ROWS, Block, Series, series_of
from recurrent.cells.dispatch cimport choose_cell
from recurrent.products_back cimport transposed_count
from recurrent.sharing cimport (
    MOST_SUMS, NO_BLOCK, Shares, block_rows, check_rows, choose_rows, fewest_rows, next_block,
    share_for_summing,
)
from recurrent.watch cimport Watch, end_watch, is_first_failure, start_watch
from recurrent.weights cimport Net, lay_out, output_width, parameter_count, state_rows
from simd cimport all_finite
from training.adamw cimport Update, adamw, gather_sums
from training.chain cimport Task, pack_stage, run_chain
from training.inputs cimport sum_moments, tile_steps
from training.losses cimport CROSS_ENTROPY, QUANTILE, Loss, LossKind, Total, loss_names
from training.randomness cimport branch
from training.stages cimport (
    DENSE, INPUT, LAST_STEP, RECURRENT, RESCALE, Stage, StageKind, StageWork, set_up_stage_work,
)

import numpy as np

cnp.import_array()

LOSSES = loss_names()


def moments_of(x, rows, lengths, centre):
    """Each feature's sums of d and of d² over these rows of (steps, batch, ·), d = x - centre."""
    cdef Py_ssize_t steps = size_of(x, 0), batch = size_of(x, 1), width = size_of(x, 2)
    cdef Py_ssize_t count = size_of(rows, 0), size = tile_steps(width) * width, r, at, length
    cdef int real = real_type_of(x)
    cdef Series series = series_of(x, real, steps, batch, width, False)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(rows, cnp.NPY_INTP, 1, count)
    cdef const Py_ssize_t* ends = <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, batch)
    tiles = np.zeros((3, tile_steps(width), width))
    tiles[0] = centre
    cdef double* tile = <double*>data_of(tiles, cnp.NPY_DOUBLE, 3, 3)
    for r in range(count):
        check_rows(chosen + r, 1, ends, batch, steps)
    with nogil:
        for r in range(count):
            at, length = chosen[r] * series.row_stride, ends[chosen[r]] if ends != NULL else steps
            if real == cnp.NPY_FLOAT:
                sum_moments(<float*>series.data + at, series.step_stride, length, width, tile,
                            tile + size, tile + 2 * size)
            else:
                sum_moments(<double*>series.data + at, series.step_stride, length, width, tile,
                            tile + size, tile + 2 * size)
    return tiles[1:].sum(axis=1)


@cython.final
cdef class Chain:
    """Add at most `room` stages, call `finish`, fill the matrices that it gives, and call `pack`.

    `scaling` has each input's mean, and then its factor. Frozen stages come before trained ones.
    """

    cdef Stage* stages
    cdef Py_ssize_t count, room, itemsize
    cdef Py_ssize_t frozen_size  # The parameters before the first that is trained.
    cdef Py_ssize_t fewest_rows  # For a block.
    cdef int real
    cdef list memory
    cdef object dtype
    cdef void* data
    cdef readonly object parameters

    def __cinit__(self, cnp.ndarray scaling not None, dtype, int room):
        self.real, self.dtype, self.memory = real_type_of(np.empty(0, dtype)), dtype, []
        self.itemsize, self.room, self.count = itemsize_of(self.real), max(room, 0) + 1, 1
        self.stages = <Stage*>allocate(self.memory, self.room, sizeof(Stage))
        cdef Stage* stage = self.stages
        stage.kind, stage.every_step = INPUT, True
        stage.outputs = stage.stride = size_of(scaling, 1)
        tiles = scaling[:, None].repeat(tile_steps(stage.outputs), axis=1)
        stage.constants = data_of(tiles, cnp.NPY_DOUBLE, 3, 2)
        self.memory.append(tiles)

    cdef Stage* start_stage(self, StageKind kind, Py_ssize_t outputs) except NULL:
        """The next stage, with no weights yet. It counts once `self.count` does."""
        if self.count == self.room or self.data != NULL or not 0 < outputs <= 2**26:
            raise ValueError("a chain has no room for this stage")
        cdef Stage* before = self.stages + self.count - 1
        cdef Stage* stage = before + 1
        stage.kind, stage.inputs, stage.outputs = kind, before.outputs, outputs
        stage.stride = self.stride_for(outputs)
        stage.every_step = before.every_step
        stage.passes_back = before.passes_back or before.trained
        stage.start = stage.end = before.end
        return stage

    cdef Py_ssize_t stride_for(self, Py_ssize_t width) noexcept:
        return row_stride_for(round_up(width, 2 * simd.lanes_of(self.itemsize)), self.itemsize)

    cdef int give_weights(self, Stage* stage, Py_ssize_t size, bint trained) except -1:
        if stage.passes_back and not trained:
            raise ValueError("a chain's frozen stages must come first")
        stage.end, stage.trained, stage.drops = stage.start + size, trained, True
        if not trained:
            self.frozen_size = stage.end
        return 0

    def add_recurrent(
        self, cell, int hidden, bint bidirectional, bint reset_before, double gate_slope,
        activation, first_state, bint final, bint trained,
    ):
        """One layer. If `final`, it gives each direction's final h instead of every step's."""
        cdef Stage* stage = self.start_stage(RECURRENT, (1 + bidirectional) * <Py_ssize_t>hidden)
        cdef Net* net = &stage.net
        if not stage.every_step:
            raise ValueError("a recurrent stage needs every step")
        choose_cell(net, cell, reset_before, gate_slope, activation)
        net.inputs, net.hidden, net.layers = stage.inputs, hidden, 1
        net.directions, net.itemsize = 1 + bidirectional, self.itemsize
        lay_out(net)
        net.panels = allocate(self.memory, parameter_count(net), self.itemsize)
        net.transposed = allocate(self.memory, transposed_count(net), self.itemsize)
        stage.first_state = series_of(first_state, self.real, state_rows(net), 1, hidden, False)
        stage.first_state.row_stride = 0
        self.memory.append(first_state)
        if final:
            stage.every_step = False
            stage.stride = self.stride_for(net.cell.state_parts * output_width(net))
        self.give_weights(stage, parameter_count(net), trained)
        # Half the rows of a forward pass, since their tape competes with the weights for cache.
        self.fewest_rows = max(self.fewest_rows, fewest_rows(net) // 2)
        self.count += 1

    def add_dense(self, int outputs, activation, double alpha, bint trained):
        cdef Stage* stage = self.start_stage(DENSE, outputs)
        stage.activation, stage.alpha = <Activation><int>activation_names().index(activation), alpha
        stage.transposed = allocate_rows(
            self.memory, outputs, self.stride_for(stage.inputs), self.itemsize)
        self.give_weights(stage, (stage.inputs + 1) * stage.stride, trained)
        self.count += 1

    def add_rescale(self, cnp.ndarray table not None, activation, double alpha):
        """`table` has a row each of means, factors and offsets."""
        cdef Stage* stage = self.start_stage(RESCALE, self.stages[self.count - 1].outputs)
        cdef char* source = <char*>data_of(table, self.real, 2, 3, stage.outputs)
        stage.activation, stage.alpha = <Activation><int>activation_names().index(activation), alpha
        stage.constants = allocate_rows(self.memory, 3, stage.stride, self.itemsize)
        cdef Py_ssize_t row, size = stage.outputs * self.itemsize
        for row in range(3):
            memcpy(<char*>stage.constants + row * stage.stride * self.itemsize, source + row * size,
                   size)
        self.count += 1

    def add_last_step(self):
        cdef Stage* stage = self.start_stage(LAST_STEP, self.stages[self.count - 1].outputs)
        if not stage.every_step:
            raise ValueError("a chain can pick its last step only once")
        stage.every_step = False
        self.count += 1

    def finish(self):
        """Makes `parameters`. Returns, for each stage with weights, (start, end, row stride)."""
        cdef Stage* stage
        cdef Stage* last_with_weights = NULL
        if self.data != NULL:
            raise ValueError("a chain is finished once")
        places = []
        for number in range(self.count):
            stage = self.stages + <Py_ssize_t>number
            if stage.end > stage.start:
                stride = stage.net.gate_stride if stage.kind == RECURRENT else stage.stride
                places.append((stage.start, stage.end, stride))
                last_with_weights = stage
        if last_with_weights == NULL or not last_with_weights.trained:
            raise ValueError("a chain needs weights to train")
        last_with_weights.drops = False
        self.fewest_rows = self.fewest_rows or MOST_ROWS
        self.parameters = np.zeros(last_with_weights.end, self.dtype)
        self.data = data_of(self.parameters, self.real, 1, ANY)
        return places

    def pack(self):
        self.require_finished()
        self.pack_stages(False)

    cdef int require_finished(self) except -1:
        if self.data == NULL:
            raise ValueError("this chain was never finished")
        return 0

    cdef void pack_stages(self, bint only_trained) noexcept nogil:
        cdef Py_ssize_t number
        for number in range(self.count):
            if only_trained and not self.stages[number].trained:
                continue
            if self.itemsize == 4:
                pack_stage(self.stages + number, <float*>self.data)
            else:
                pack_stage(self.stages + number, <double*>self.data)


@cython.final
cdef class Workspace:
    """One thread's working memory for each stage. The other precision's is NULL."""

    cdef list memory
    cdef Py_ssize_t rows, steps
    cdef Watch watch
    cdef StageWork[float]* work32
    cdef StageWork[double]* work64

    def __cinit__(self, Chain chain not None, Py_ssize_t rows, Py_ssize_t steps, bint learning):
        self.memory, self.rows, self.steps = [], rows, steps
        if chain.itemsize == 4:
            self.work32 = <StageWork[float]*>allocate(
                self.memory, chain.count, sizeof(self.work32[0]))
            set_up_stages(self.work32, self, chain, learning)
        else:
            self.work64 = <StageWork[double]*>allocate(
                self.memory, chain.count, sizeof(self.work64[0]))
            set_up_stages(self.work64, self, chain, learning)


cdef int set_up_stages(
    StageWork[floating]* work, Workspace space, Chain chain, bint learning,
) except -1:
    cdef Py_ssize_t number
    for number in range(chain.count):
        set_up_stage_work(work + number, space.memory, chain.stages + number, space.rows,
                          space.steps, learning, &space.watch)
    return 0


cdef class Scoring:
    """A chain's loss. For each batch: `visit`, `run` on any number of threads, `take_loss`."""

    cdef Chain chain
    cdef Task task
    cdef Shares shares
    cdef Total[MOST_SUMS] totals  # For each piece.
    cdef char* gradients          # Likewise, `size` numbers each. NULL unless training.
    cdef Py_ssize_t size          # Of the chain's parameters.
    cdef object quantiles, arrays
    cdef dict spaces

    def __cinit__(self, Chain chain not None, loss, cnp.ndarray quantiles not None, double delta,
                  *_):
        chain.require_finished()
        self.chain, self.quantiles, self.spaces = chain, quantiles, {}
        self.task.stages, self.task.count = chain.stages, chain.count
        self.task.parameters, self.size = chain.data, chain.stages[chain.count - 1].end
        cdef Py_ssize_t outputs = chain.stages[chain.count - 1].outputs, per_target = 1
        cdef LossKind kind = <LossKind><int>loss_names().index(loss)
        if kind == QUANTILE:
            per_target = size_of(quantiles, 0)
        elif kind == CROSS_ENTROPY:
            per_target = outputs
        if per_target < 1 or outputs % per_target:
            raise ValueError("a chain needs an output for each quantile of each target")
        self.task.loss = Loss(
            kind, delta, <double*>data_of(quantiles, cnp.NPY_DOUBLE, 1, ANY), per_target)
        self.task.target_count = outputs // per_target

    @property
    def pieces(self):
        return self.shares.pieces

    def visit(self, x, lengths, cnp.ndarray targets not None, weights, baseline, rows):
        """Arrays are (steps, batch, ·). `rows` lists the rows to take, longest first."""
        cdef Task* task = &self.task
        cdef Py_ssize_t steps = size_of(x, 0), batch = size_of(x, 1)
        cdef const Stage* last = task.stages + task.count - 1
        cdef Py_ssize_t scored = steps if last.every_step else 1
        cdef int real = self.chain.real
        self.shares.pieces, self.arrays = 0, (x, lengths, targets, weights, baseline, rows)
        task.x_is_single = real_type_of(x) == cnp.NPY_FLOAT
        task.x = series_of(x, real_type_of(x), steps, batch, task.stages[0].outputs, False)
        task.targets = series_of(targets, real, scored, batch, task.target_count, False)
        task.weight_stride = weights is not None and size_of(weights, 2) != 1
        task.weights = series_of(
            weights, real, scored, batch, task.target_count if task.weight_stride else 1, False)
        task.baseline = series_of(baseline, real, scored, batch, last.outputs, False)
        self.shares.steps, self.shares.batch = steps, batch
        choose_rows(&self.shares, rows, lengths)
        share_for_summing(&self.shares, self.chain.fewest_rows)
        self.prepare()

    cdef int prepare(self) except -1:
        return 0

    cdef Workspace workspace(self, Py_ssize_t part):
        cdef Py_ssize_t rows = block_rows(&self.shares), steps = self.shares.steps
        cdef Workspace space = self.spaces.get(part)
        if space is None or space.rows < rows or space.steps < steps:
            space = self.spaces[part] = Workspace(self.chain, rows, steps, self.gradients != NULL)
        return space

    cdef int process(self, const Block* block, Py_ssize_t piece, Workspace space) except -1 nogil:
        cdef void* gradient = NULL
        if self.gradients != NULL:
            gradient = self.gradients + piece * self.size * self.chain.itemsize
        if self.chain.itemsize == 4:
            return run_chain(&self.task, block, space.work32, &space.watch, &self.totals[piece],
                             <float*>gradient)
        return run_chain(&self.task, block, space.work64, &space.watch, &self.totals[piece],
                         <double*>gradient)

    def run(self, Py_ssize_t part=0):
        if self.shares.pieces == 0:
            return
        cdef Workspace space = self.workspace(part)
        cdef Block block
        cdef Py_ssize_t number = NO_BLOCK
        start_watch(&space.watch, &self.shares.abandoned)
        try:
            with nogil:
                while next_block(&self.shares, &block, &number):
                    self.process(&block, number % self.shares.pieces, space)
        except BaseException:
            if is_first_failure(&space.watch):
                raise
        finally:
            end_watch(&space.watch)

    def take_loss(self):
        """The loss summed since the last call, and the number of targets in it."""
        cdef Total total = Total(0, 0)
        cdef Py_ssize_t piece
        for piece in range(MOST_SUMS):
            total.loss += self.totals[piece].loss
            total.targets += self.totals[piece].targets
            self.totals[piece] = Total(0, 0)
        return total.loss, total.targets


@cython.final
cdef class Training(Scoring):
    """After `take_loss`, `update` changes the chain and `moments`.

    `moments` is AdamW's two, each laid out as the chain's parameters.
    """

    cdef readonly object moments
    cdef public Py_ssize_t updates
    cdef list memory
    cdef Py_ssize_t most_pieces
    cdef double weight_decay, clip_norm
    cdef uint32_t seed

    def __cinit__(self, Chain chain, loss, quantiles, delta, double weight_decay, double clip_norm,
                  double dropout, double noise, uint32_t seed):
        if not 0 <= dropout < 1:
            raise ValueError("dropout is out of range")
        self.moments = np.zeros((2, self.size), chain.dtype)
        self.weight_decay, self.clip_norm, self.seed = weight_decay, clip_norm, seed
        self.task.dropout, self.task.noise = dropout, noise

    cdef int prepare(self) except -1:
        cdef Py_ssize_t pieces = self.shares.pieces
        cdef list memory = []
        self.task.key = branch(self.seed, self.updates)
        if pieces > self.most_pieces:
            self.shares.pieces = 0  # Nothing may run if there is no room.
            self.gradients = <char*>allocate_rows(memory, pieces, self.size, self.chain.itemsize)
            self.memory, self.most_pieces, self.shares.pieces = memory, pieces, pieces
        return 0

    def update(self, double rate, Py_ssize_t targets):
        """One AdamW step on the gradient just summed, over `targets`. False if it overflows."""
        cdef void* moments = data_of(self.moments, self.chain.real, 2, 2, self.size)
        cdef bint finite
        cdef simd.FloatMode mode
        if self.shares.pieces == 0 or targets < 1:
            return True
        self.updates += 1
        with nogil:
            mode = simd.flush_denormals()
            if self.chain.itemsize == 4:
                finite = apply_update(self, rate, targets, <float*>moments)
            else:
                finite = apply_update(self, rate, targets, <double*>moments)
            self.chain.pack_stages(True)
            simd.set_float_mode(mode)
        return finite


cdef bint apply_update(
    Training job, double rate, Py_ssize_t targets, floating* moments,
) noexcept nogil:
    cdef Py_ssize_t first = job.chain.frozen_size, size = job.size
    cdef floating* gradient = <floating*>job.gradients
    cdef floating* weights = <floating*>job.chain.data + first
    cdef double norm = sqrt(gather_sums(gradient, size, job.shares.pieces)) / targets
    cdef double clip = min(1.0, job.clip_norm / (norm + 1e-6))
    adamw(Update(rate, job.weight_decay, clip / targets, job.updates), weights, gradient + first,
          moments + first, moments + size + first, size - first)
    return isfinite(norm) and all_finite(weights, size - first)
