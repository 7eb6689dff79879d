# A chain as the kernels see it: a list of stages, and one thread's working memory for each.
#
# A stage's results for a block are a matrix. Until the chain picks one step, it has a row for every
# step of every sequence, sequence after sequence; from then on, a row for each sequence.

from buffers cimport allocate_rows
from cython cimport floating
from equations.activations cimport LINEAR, Activation
from recurrent.blocks cimport MOST_ROWS, Series
from recurrent.watch cimport Watch
from recurrent.weights cimport Net
from recurrent.work cimport BackWork, Work, set_up_back_work, set_up_work

cdef enum StageKind:
    INPUT       # Normalises the readings. It is the first stage, and only that.
    RECURRENT   # One layer, in one direction or both.
    DENSE
    RESCALE
    LAST_STEP   # Picks each sequence's last step.

cdef struct Stage:
    StageKind kind
    Py_ssize_t inputs, outputs
    Py_ssize_t stride       # Between rows of results. Past `outputs`, their gradients stay zero.
    bint every_step         # Its results have a row for every step.
    bint trained            # Its weights are not frozen.
    bint passes_back        # An earlier stage is trained, and needs the gradient.
    bint drops              # Dropout applies to its results.
    # Its weights, as offsets in the chain's parameters. A dense stage has a row for each input and
    # then its bias, `stride` apart.
    Py_ssize_t start, end
    Activation activation
    double alpha
    void* transposed        # A dense stage's weights, packed for the way back.
    void* constants         # Rows of means, factors and offsets; the input's are float64 tiles.
    Net net
    Series first_state      # A recurrent stage's, the same for every row.

cdef cppclass StageWork[T]:
    T* results
    T* d_results            # The loss's gradient for them.
    T* sums                 # The results before their activation, if the way back needs them.
    Work[T] work            # A recurrent stage's.
    BackWork[T] back

# Where a block's sequences lie in the results of a stage that keeps every step.
cdef struct Layout:
    Py_ssize_t[MOST_ROWS] starts
    Py_ssize_t total_steps


cdef inline bint goes_back(const Stage* stage) noexcept nogil:
    return stage.trained or stage.passes_back


cdef inline int set_up_stage_work(
    StageWork[floating]* own, list memory, const Stage* stage, Py_ssize_t rows, Py_ssize_t steps,
    bint learning, Watch* watch,
) except -1:
    cdef Py_ssize_t size = sizeof(floating), count = rows * steps if stage.every_step else rows
    cdef bint taping = learning and goes_back(stage)
    own.results = <floating*>allocate_rows(memory, count, stage.stride, size)
    own.d_results = <floating*>allocate_rows(memory, count, stage.stride, size)
    own.sums = NULL
    if taping and stage.activation != LINEAR:
        own.sums = <floating*>allocate_rows(memory, count, stage.stride, size)
    if stage.kind == RECURRENT:
        set_up_work(&own.work, memory, &stage.net, rows, steps, True, taping, watch)
        if taping:
            set_up_back_work(&own.back, memory, &stage.net, rows, steps)
    return 0
