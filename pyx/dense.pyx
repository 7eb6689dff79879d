"""The layers that treat each time step alone, and the relay that streams through a whole network.

A block of rows goes through every layer of a run before the next block starts, so nothing between
two layers leaves the cache. Vectors run along the features.
"""

cimport cython
cimport numpy as cnp
cimport simd
from buffers cimport (
    ANY, CACHE_LINE, allocate, data_of, itemsize_of, real_type_of, round_up, row_stride_for,
    size_of,
)
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from dense.jobs cimport BLOCK_ROWS, Grid, Job, band_for, grid_of, work_through
from dense.stages cimport AFFINE, Operation, Stage, fill_table, operation_names
from equations.activations cimport activation_names
from integer_matrix cimport integer_matrix

cnp.import_array()

cdef enum:
    ACTIVATION_WORK = 16  # One output's activation costs about so many multiply-adds.
    LONG_CALL = 500_000   # Multiply-adds above which a call lets other threads run.

ACTIVATIONS = activation_names()


@cython.final
cdef class Run:
    """Consecutive layers of one precision. Threads may share a run.

    Each layer is (operation, table, activation, alpha, integers). `Operation` describes the tables.
    `integers` is None, or what `integers.pack` gave for the weights of a float32 affine layer.
    """

    cdef Stage* stages
    cdef Py_ssize_t count     # Of stages.
    cdef Py_ssize_t stride    # Between a block's rows, which fit every layer.
    cdef Py_ssize_t itemsize
    cdef int real             # NumPy's number for the precision.
    cdef list memory
    cdef readonly Py_ssize_t inputs, outputs
    cdef readonly Py_ssize_t work  # For one row, in multiply-adds.

    def __cinit__(self, list layers not None):
        if not layers:
            raise ValueError("a run needs a layer")
        self.count, self.real = len(layers), real_type_of(layers[0][1])
        self.itemsize, self.memory = itemsize_of(self.real), []
        self.stages = <Stage*>allocate(self.memory, self.count, sizeof(Stage))
        for number, layer in enumerate(layers):
            self.add(self.stages + <Py_ssize_t>number, layer)
        self.inputs = self.stages[0].inputs
        self.stride = row_stride_for(max(self.stride, self.inputs), self.itemsize)

    cdef int add(self, Stage* stage, layer) except -1:
        operation, table, activation, alpha, integers = layer
        cdef Py_ssize_t rows = size_of(table, 0)
        stage.operation = <Operation><int>operation_names().index(operation)
        stage.activation, stage.alpha = ACTIVATIONS.index(activation), alpha
        stage.outputs = size_of(table, 1)
        stage.inputs = rows - 1 if stage.operation == AFFINE else stage.outputs
        cdef void* source = data_of(table, self.real, 2, ANY if stage.operation == AFFINE else 3)
        if min(stage.inputs, stage.outputs) < 1 or self.outputs not in (0, stage.inputs):
            raise ValueError("a run's layers do not fit together")
        if integers is not None:
            if stage.operation != AFFINE or self.real != cnp.NPY_FLOAT:
                raise ValueError("a kernel was given integer weights that do not fit")
            self.memory.append(integers)
            stage.integers = integer_matrix(integers, stage.inputs, stage.outputs)
            rows = 1  # The table needs only the bias.
        stage.padded = round_up(stage.outputs, 2 * simd.lanes_of(self.itemsize))
        stage.table = allocate(self.memory, rows * stage.padded, self.itemsize)
        if self.itemsize == 4:
            fill_table(stage, <float*>source, rows)
        else:
            fill_table(stage, <double*>source, rows)
        self.outputs, self.stride = stage.outputs, max(self.stride, stage.outputs)
        self.work += (size_of(table, 0) + ACTIVATION_WORK) * stage.padded
        return 0

    cdef bint compute(self, Job job, void* block, Py_ssize_t room) noexcept nogil:
        cdef simd.FloatMode mode = simd.flush_denormals()
        cdef bint finite
        if self.itemsize == 4:
            finite = work_through(self.stages, self.count, job, <float*>block, self.stride, room)
        else:
            finite = work_through(self.stages, self.count, job, <double*>block, self.stride, room)
        simd.set_float_mode(mode)
        return finite

    cdef int perform(self, Job job) except -1:
        cdef Py_ssize_t room = min(job.end - job.first, <Py_ssize_t>BLOCK_ROWS)
        if room <= 0:
            return 0
        # Not cleared: lanes past a row's end may hold anything, as no result reads them.
        cdef char* memory = <char*>PyMem_Malloc(2 * room * self.stride * self.itemsize + CACHE_LINE)
        if memory == NULL:
            raise MemoryError("cannot allocate a dense layer's working memory")
        cdef void* block = memory + (-<size_t>memory) % CACHE_LINE
        cdef bint finite
        if <double>(job.end - job.first) * self.work > LONG_CALL:
            with nogil:
                finite = self.compute(job, block, room)
        else:
            finite = self.compute(job, block, room)
        PyMem_Free(memory)
        if not finite:
            raise ValueError("a dense layer met a NaN or an infinity")
        return 0

    def fill(self, cnp.ndarray x not None, cnp.ndarray y not None, lengths, Py_ssize_t parts,
             Py_ssize_t part):
        """One of `parts` shares of `y`, which is (T, B, ·) like `x`, and zero past a length."""
        cdef Py_ssize_t steps = size_of(x, 0), rows = size_of(x, 1)
        if not 0 <= part < parts:
            raise ValueError("a kernel was given a part that is out of range")
        data_of(x, self.real, 3, steps, rows, self.inputs, ANY, False)
        data_of(y, self.real, 3, steps, rows, self.outputs, ANY, False, True)
        self.perform(Job(
            grid_of(x), grid_of(y), steps, rows, band_for(grid_of(x), grid_of(y), rows),
            steps * rows * part // parts, steps * rows * (part + 1) // parts,
            <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, rows)))

    cpdef step(self, x):
        """The output for a contiguous array of up to three axes, on this thread."""
        cdef int ndim = min(max(cnp.PyArray_NDIM(<cnp.ndarray?>x), 1), 3)
        cdef void* source = data_of(x, self.real, ndim, ANY)
        if size_of(x, ndim - 1) != self.inputs:
            raise ValueError("a kernel was given an array of the wrong type, shape or layout")
        cdef cnp.npy_intp[3] shape = [size_of(x, 0), size_of(x, 1) if ndim == 3 else 1, 1]
        cdef Py_ssize_t rows = shape[0] * shape[1] if ndim > 1 else 1
        shape[ndim - 1] = self.outputs
        y = cnp.PyArray_SimpleNew(ndim, shape, self.real)
        self.perform(Job(
            Grid(source, 0, self.inputs * self.itemsize),
            Grid(cnp.PyArray_DATA(<cnp.ndarray>y), 0, self.outputs * self.itemsize),
            1, rows, rows, 0, rows, NULL))
        return y


include "dense/relay.pxi"
