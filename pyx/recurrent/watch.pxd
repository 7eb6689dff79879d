# Stopping a kernel that runs without the GIL: for Ctrl-C, for a failure on another thread, or for
# a number that is not finite.

cimport simd
from cpython.exc cimport PyErr_CheckSignals
from libcpp.atomic cimport atomic

cdef enum:
    WATCH_INTERVAL = 1_000_000_000  # Multiply-adds between two looks: tens of milliseconds.

cdef struct Watch:
    Py_ssize_t unwatched         # Multiply-adds since the last look.
    simd.FloatMode callers_mode  # Kernels flush denormal numbers, and put this back.
    atomic[int]* abandoned       # Set once another thread of the call has failed. May be NULL.


cdef inline void start_watch(Watch* watch, atomic[int]* abandoned) noexcept nogil:
    watch.abandoned = abandoned
    watch.callers_mode = simd.flush_denormals()


cdef inline void end_watch(const Watch* watch) noexcept nogil:
    simd.set_float_mode(watch.callers_mode)


cdef inline bint is_first_failure(Watch* watch) noexcept nogil:
    """Tell the other threads to stop. Only the first to fail has an error worth raising."""
    return not watch.abandoned.exchange(1)


cdef inline int look_up(Watch* watch) except -1 with gil:
    watch.unwatched = 0
    if watch.abandoned != NULL and watch.abandoned.load():
        raise InterruptedError("another thread of this call failed")
    simd.set_float_mode(watch.callers_mode)  # A signal's handler is the caller's code.
    PyErr_CheckSignals()
    simd.flush_denormals()
    return 0


cdef inline int count_work(Watch* watch, Py_ssize_t multiply_adds) except -1 nogil:
    watch.unwatched += multiply_adds
    if watch.unwatched > WATCH_INTERVAL:
        look_up(watch)
    return 0


cdef inline int refuse_not_finite() except -1 with gil:
    raise FloatingPointError("an input was NaN or infinite, or a result became so")
