# The one place that lists the cells. The time loops reach a cell only through these functions.
#
# Gates lie side by side with no gaps, so a gate's last vector may run on into the next gate. Its
# extra lanes are harmless: no product reads them, and their gradients are zero. The way back visits
# a row's last vector first and its gates in order, so that whatever one store spills into the next
# gate is overwritten by a later one.
#
# Each update is two loops, because one long chain of dependent operations leaves the vector units
# half idle. It takes `Net` by value, so that no store can be thought to change the sizes.

cimport recurrent.cells.gru as gru
cimport recurrent.cells.lstm as lstm
from cython cimport floating
from recurrent.cells.activations cimport Squash, Style
from recurrent.cells.description cimport GRU_CELL, LSTM_CELL
from recurrent.lone_row cimport PaddedWeights, Width
from recurrent.weights cimport Direction, Net
from recurrent.work cimport BackWork, Work


cdef inline tuple squash_names():
    """In the order of `Squash`."""
    return "tanh", "relu", "linear"


cdef inline int choose_cell(
    Net* net, name, bint reset_before, double gate_slope, activation,
) except -1:
    if name == "LSTM":
        net.cell = lstm.description()
    elif name == "GRU":
        net.cell = gru.description()
    else:
        raise ValueError("a kernel was given an unknown cell")
    net.reset_before = reset_before and net.cell.kind == GRU_CELL
    net.style.gate_slope = gate_slope
    net.style.squash = <Squash><int>squash_names().index(activation)
    return 0


cdef inline void step(
    const Net* net, Style style, const Direction* d, Work[floating]* work, Py_ssize_t rows,
    const floating* inputs, floating* sums, floating* records, bint backwards,
) noexcept nogil:
    """Advance the state in `work`. With no `inputs`, their share of the gates is in `sums`."""
    if net.cell.kind == LSTM_CELL:
        lstm.step(net, style, d, work, rows, inputs, sums, records, backwards)
    else:
        gru.step(net, style, d, work, rows, sums, records, backwards)


cdef inline void step_lone_row(
    const Net* net, Width* width, const PaddedWeights* weights, Work[floating]* work,
    const floating* x,
) noexcept nogil:
    """`step`, as lone_row.pxd describes it."""
    if net.cell.kind == LSTM_CELL:
        lstm.step_lone_row(width, weights, net.hidden, x, work.h, work.c)
    else:
        gru.step_lone_row(width, weights, net.hidden, x, work.h)


cdef inline void step_back(
    const Net* net, Style style, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, Py_ssize_t at, bint backwards,
) noexcept nogil:
    """Take the state's gradient back one step, and leave the gates' at `at` in `d_sums`."""
    if net.cell.kind == LSTM_CELL:
        lstm.step_back(net, style, d, back, rows, records, at, backwards)
    else:
        gru.step_back(net, style, d, back, rows, records, at, backwards)


cdef inline void add_recurrent_gradient(
    const Net* net, const Direction* d, BackWork[floating]* back, Py_ssize_t rows,
    const floating* records, floating* gradient,
) noexcept nogil:
    """For the recurrent weights and bias, once `gradient` has the input bias's."""
    if net.cell.kind == LSTM_CELL:
        lstm.add_recurrent_gradient(net, d, back, rows, records, gradient)
    else:
        gru.add_recurrent_gradient(net, d, back, rows, records, gradient)
