# Randomness is a hash of where it is needed. So it is the same on any thread, and the way back
# finds a dropout mask again without storing it.

from cython cimport floating
from libc.stdint cimport int32_t, uint32_t


cdef inline uint32_t scramble(uint32_t x) noexcept nogil:
    """The multipliers and shifts are those of MurmurHash3's last stage."""
    x = (x ^ (x >> 16)) * <uint32_t>0x85ebca6bU
    x = (x ^ (x >> 13)) * <uint32_t>0xc2b2ae35U
    return x ^ (x >> 16)


cdef inline uint32_t branch(uint32_t key, Py_ssize_t index) noexcept nogil:
    return scramble(key + <uint32_t>index * <uint32_t>0x9e3779b9U)


cdef inline void add_noise(
    floating* values, Py_ssize_t count, double size, uint32_t key,
) noexcept nogil:
    """Noise of standard deviation `size`: the difference of two uniform 16-bit numbers."""
    cdef floating unit = size * 6 ** 0.5 / 65536
    cdef uint32_t bits
    cdef Py_ssize_t i
    for i in range(count):
        bits = branch(key, i)
        values[i] += unit * (<int32_t>(bits >> 16) - <int32_t>(bits & 0xffff))


cdef inline void drop_out(
    floating* values, Py_ssize_t count, double share, uint32_t key,
) noexcept nogil:
    cdef int32_t threshold = <int32_t>(share * 2.0 ** 31)
    cdef floating kept = 1 / (1 - share)
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= kept * (<int32_t>(branch(key, i) >> 1) >= threshold)
