# How the rows of a batch are cut into blocks, and how threads share those.
#
# A thread takes one piece at a time. Piece p is the blocks p, p + pieces, p + 2·pieces, and so on.

cimport numpy as cnp
from buffers cimport ANY, data_of, round_up, size_of
from libcpp.atomic cimport atomic
from recurrent.blocks cimport MOST_ROWS, Block, fill_block
from recurrent.weights cimport Net

cdef enum:
    MOST_SUMS = 16  # Partial sums of a gradient, and so the most threads that can work on one.
    NO_BLOCK = -1   # The number with which a thread first calls `next_block`.

cdef struct Shares:
    Py_ssize_t steps, batch    # The size of the arrays.
    const Py_ssize_t* lengths  # Of every row, or NULL if all have every step.
    const Py_ssize_t* order    # The rows to visit, longest first, or NULL for all.
    Py_ssize_t count           # Of the rows to visit.
    Py_ssize_t blocks, pieces
    atomic[Py_ssize_t] next_piece
    atomic[int] abandoned      # A thread has failed, so the others may stop.


cdef inline Py_ssize_t fewest_rows(const Net* net) noexcept nogil:
    """The rows that repay a sweep over the weights, from the cache that holds them."""
    cdef Py_ssize_t size = (net.inputs + net.hidden) * net.columns * net.itemsize
    if size < 1 << 17:
        return 12
    if size < 1 << 19:
        return 36
    return MOST_ROWS


cdef inline int check_rows(
    const Py_ssize_t* order, Py_ssize_t count, const Py_ssize_t* lengths, Py_ssize_t batch,
    Py_ssize_t steps,
) except -1:
    cdef Py_ssize_t i, row, longest = steps
    if order == NULL and lengths == NULL:
        return 0
    for i in range(count):
        row = order[i] if order != NULL else i
        if not 0 <= row < batch or (lengths != NULL and not 0 <= lengths[row] <= longest):
            raise ValueError("a kernel was given rows that are out of range or out of order")
        if lengths != NULL:
            longest = lengths[row]
    return 0


cdef inline int choose_rows(Shares* shares, order, lengths) except -1:
    """The caller keeps both arrays alive, and then calls one of the two functions below."""
    shares.pieces = 0
    shares.order = <Py_ssize_t*>data_of(order, cnp.NPY_INTP, 1, ANY)
    shares.lengths = <Py_ssize_t*>data_of(lengths, cnp.NPY_INTP, 1, shares.batch)
    shares.count = shares.batch if order is None else size_of(order, 0)
    shares.next_piece.store(0)
    shares.abandoned.store(0)
    return check_rows(shares.order, shares.count, shares.lengths, shares.batch, shares.steps)


cdef inline void share_among(Shares* shares, Py_ssize_t threads, Py_ssize_t fewest) noexcept:
    """Rows are independent, so the blocks may follow the number of threads."""
    cdef Py_ssize_t most = MOST_ROWS
    if threads > 1 and shares.lengths != NULL:  # Blocks differ in work, so deal out more.
        most = fewest
    shares.blocks = min(round_up((shares.count + most - 1) // most, max(threads, 1)), shares.count)
    shares.pieces = shares.blocks


cdef inline void share_for_summing(Shares* shares, Py_ssize_t fewest) noexcept:
    """Rows are summed, so the blocks and the partial sums follow from the batch alone."""
    cdef Py_ssize_t most = max(fewest, 18)
    shares.blocks = (shares.count + most - 1) // most
    if shares.count >= 12:
        shares.blocks = round_up(shares.blocks, 2)
    shares.pieces = min(shares.blocks, MOST_SUMS)


cdef inline Py_ssize_t block_rows(const Shares* shares) noexcept:
    return (shares.count + shares.blocks - 1) // shares.blocks


cdef inline bint next_block(Shares* shares, Block* block, Py_ssize_t* number) noexcept nogil:
    """Move on to this piece's next block, or to a piece that nobody has taken. False if none."""
    if number[0] != NO_BLOCK and number[0] + shares.pieces < shares.blocks:
        number[0] += shares.pieces
    else:
        number[0] = shares.next_piece.fetch_add(1)
        if number[0] >= shares.pieces:
            return False
    fill_block(block, number[0], shares.blocks, shares.count, shares.steps, shares.order,
               shares.lengths)
    return True
