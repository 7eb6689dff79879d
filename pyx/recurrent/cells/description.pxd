# What the shared loops need to know of a cell. Each cell's file fills one in.

cdef enum CellKind:
    LSTM_CELL
    GRU_CELL

cdef struct Cell:
    CellKind kind
    Py_ssize_t gates         # Sums for each unit, the candidate's included.
    Py_ssize_t state_parts   # h, and c if there is one.
    Py_ssize_t record_slots  # Numbers that a step records for each unit, for the way back.
    # The inputs' and the state's shares of the gates are summed apart, each with its own bias, and
    # a step passes gates on through its record even when nothing is taped.
    bint sums_apart

# The first slot of every cell's record: h before the step.
cdef enum:
    OLD_H = 0
