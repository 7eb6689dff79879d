"""CPU detection. Compiled for the baseline only, since it runs before anything is chosen."""

cdef extern from "cpu.hpp" namespace "tinyml":
    int best_level()


def supported():
    """The instruction sets that this machine can run, the best last."""
    return ("baseline", "avx2", "avx512")[:best_level() + 1]
