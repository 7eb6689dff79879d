# Rows go through the kernels a block at a time, and blocks are dealt to threads in shares.
#
# Vectors run across a block's rows, so no lane is wasted for any number of classes or features.
#   inputs      (features × rows), as `simd.pack` lays it out. Its padding must be finite.
#   parameters  (free × features) weights, row-major, then `free` biases. A gradient is alike.
#   free        `classes`, or one fewer: the last class's logit is then 0 and costs nothing.

from buffers cimport allocate_rows, round_up
from cython cimport floating
from equations.affine cimport affine_across_rows
from libc.string cimport memset
from simd cimport lanes

cdef enum:
    # Five panels of the widest vectors. At a power of two, rows would share cache sets.
    BLOCK_ROWS = 160
    SHARE_WORK = 2_000_000  # Multiply-adds: enough to hide the Python call that starts a share.
    MOST_SHARES = 64
    READ_WORK = 16  # Reading one number takes as long as this many multiply-adds.
    EXP_WORK = 50  # And so does one class's part of a row's softmax.


# One thread's working memory. Each array has a number for each of BLOCK_ROWS rows.
cdef cppclass Work[T]:
    T* ones
    T* label
    T* weight
    T* label_logit
    T* total      # Σ exp(logit - the largest logit).
    T* remainder  # What rounding took from a total that is close to 1.
    T* factor     # weight / total.
    T* logits     # One such array for each class. They become exponentials, then residuals.


cdef inline int allocate_work(Work[floating]* work, list owner, Py_ssize_t classes) except -1:
    cdef Py_ssize_t r
    work.ones = <floating*>allocate_rows(owner, 7 + classes, BLOCK_ROWS, sizeof(floating))
    work.label = work.ones + BLOCK_ROWS
    work.weight = work.label + BLOCK_ROWS
    work.label_logit = work.weight + BLOCK_ROWS
    work.total = work.label_logit + BLOCK_ROWS
    work.remainder = work.total + BLOCK_ROWS
    work.factor = work.remainder + BLOCK_ROWS
    work.logits = work.factor + BLOCK_ROWS
    for r in range(BLOCK_ROWS):
        work.ones[r] = 1
    return 0


cdef inline Py_ssize_t in_whole_panels(const floating* like, Py_ssize_t rows) noexcept nogil:
    return round_up(rows, 2 * lanes(like))


cdef inline void compute_logits(
    Work[floating]* work, const floating* inputs, Py_ssize_t rows, Py_ssize_t features,
    const floating* parameters, Py_ssize_t classes, Py_ssize_t free,
) noexcept nogil:
    """Leaves the logit of class c for row r in work.logits[c·BLOCK_ROWS + r]."""
    affine_across_rows(work.logits, BLOCK_ROWS, inputs, <const floating*>work.ones, parameters,
                       in_whole_panels(inputs, rows), features, free)
    if free < classes:
        memset(work.logits + free * BLOCK_ROWS, 0, BLOCK_ROWS * sizeof(floating))


cdef inline Py_ssize_t blocks_for(Py_ssize_t rows) noexcept nogil:
    return (rows + BLOCK_ROWS - 1) // BLOCK_ROWS


cdef inline Py_ssize_t rows_in(Py_ssize_t block, Py_ssize_t rows) noexcept nogil:
    return min(<Py_ssize_t>BLOCK_ROWS, rows - block * BLOCK_ROWS)


cdef inline Py_ssize_t shares_for(double work, Py_ssize_t most) noexcept nogil:
    """A power of two where it can be, which the usual numbers of threads divide."""
    cdef Py_ssize_t shares = 1
    while 2 * shares <= min(most, <Py_ssize_t>MOST_SHARES) and 2.0 * shares * SHARE_WORK <= work:
        shares *= 2
    return shares


cdef inline Py_ssize_t first_block(Py_ssize_t rows, Py_ssize_t share, Py_ssize_t shares) except -1:
    """Where a share starts, and so where the one before it ends."""
    if not 0 <= share <= shares:
        raise ValueError("no such share")
    return blocks_for(rows) * share // shares
