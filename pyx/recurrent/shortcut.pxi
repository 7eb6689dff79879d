# A whole small call, for which the checks and set-up in Python would take as long as the work.

cdef inline bint is_plain(object array, int real, int ndim) noexcept:
    return (
        cnp.PyArray_CheckExact(array)
        and cnp.PyArray_TYPE(<cnp.ndarray>array) == real
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == ndim
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
    )


cdef bint take_state(Stack stack, object state, cnp.ndarray target) except -1:
    """Copy a state into `target`, if it is plain, finite and of the right shape."""
    cdef Net* net = &stack.net
    cdef int ndim = cnp.PyArray_NDIM(target)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(target) // net.state_parts
    cdef char* data = cnp.PyArray_BYTES(target)
    cdef cnp.npy_intp* shape
    if not net.gru and (type(state) is not tuple or len(state) != 2):
        return False
    for part in (state,) if net.gru else state:
        if not is_plain(part, stack.real, ndim):
            return False
        shape = cnp.PyArray_DIMS(<cnp.ndarray>part)
        if (shape[0] != net.layers * net.directions or shape[ndim - 1] != net.hidden
                or cnp.PyArray_SIZE(<cnp.ndarray>part) != size):
            return False
        memcpy(data, cnp.PyArray_DATA(<cnp.ndarray>part), size * net.itemsize)
        if not (all_finite(<float*>data, size) if net.itemsize == 4
                else all_finite(<double*>data, size)):
            return False
        data += size * net.itemsize
    return True


def run_small(Stack stack not None, x, state, bint batch_first, Py_ssize_t most_steps):
    """(y, state) for one block of plain arrays with at most `most_steps` steps over all its rows.

    Anything else gives None, errors too: the general path finds them again and explains them.
    """
    cdef Net* net = &stack.net
    cdef int ndim = 3 if is_plain(x, stack.real, 3) else 2
    if not is_plain(x, stack.real, ndim):
        return None
    cdef cnp.npy_intp* given = cnp.PyArray_DIMS(<cnp.ndarray>x)
    batch_first = batch_first and ndim == 3
    cdef Py_ssize_t steps = given[batch_first], rows = given[not batch_first] if ndim == 3 else 1
    if given[ndim - 1] != net.inputs or rows > MOST_ROWS or not 0 < steps * rows <= most_steps:
        return None

    cdef Py_ssize_t wide = net.directions * net.hidden, count = net.layers * net.directions
    cdef cnp.npy_intp[3] shape = [given[0], given[1], 0]
    shape[ndim - 1] = wide
    cdef cnp.ndarray y = cnp.PyArray_SimpleNew(ndim, shape, stack.real)
    shape[0], shape[1] = net.state_parts * count, rows
    shape[ndim - 1] = net.hidden
    cdef cnp.ndarray last = cnp.PyArray_SimpleNew(ndim, shape, stack.real)
    if state is not None and not take_state(stack, state, last):
        return None

    # While in use the spare is off its shelf, so another thread makes its own.
    cdef Workspace space = stack.spare_workspace
    stack.spare_workspace = None
    if space is None or space.rows != rows or space.steps != steps:
        space = Workspace(stack, rows, steps, True, False)
    cdef Block block
    fill_block(&block, 0, 1, rows, steps, NULL, NULL)
    cdef Py_ssize_t by_step = 1 if batch_first else rows, by_row = steps if batch_first else 1
    cdef Series inputs = Series(
        cnp.PyArray_DATA(<cnp.ndarray>x), by_step * net.inputs, by_row * net.inputs, &IN_ORDER[0])
    cdef Series outputs = Series(cnp.PyArray_DATA(y), by_step * wide, by_row * wide, &IN_ORDER[0])
    cdef Series ends = Series(cnp.PyArray_DATA(last), rows * net.hidden, net.hidden, &IN_ORDER[0])
    cdef Series starts = ABSENT if state is None else ends
    space.work.callers_mode = simd.flush_denormals()
    try:
        with nogil:
            run_block(net, &block, inputs, outputs, starts, ends, &space.work)
    except NotFinite:
        return None
    finally:
        simd.set_float_mode(space.work.callers_mode)
    stack.spare_workspace = space
    return y, last if net.gru else (last[:count], last[count:])
