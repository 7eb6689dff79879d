"""CPU detection. Compiled for the baseline only, since it runs before anything is chosen."""

cdef extern from "cpu.hpp" namespace "tinyml":
    cdef struct Features:
        bint arm_dot_product, avx2, avx2_vnni, avx512, avx512_vnni

    Features detect_features()


def supported():
    """The instruction sets that this machine can run, the best last."""
    cdef Features cpu = detect_features()
    present = {
        "baseline": True,
        "baseline_dotprod": cpu.arm_dot_product,
        "avx2": cpu.avx2,
        "avx2_vnni": cpu.avx2_vnni,
        "avx512": cpu.avx512,
        "avx512_vnni": cpu.avx512_vnni,
    }
    return tuple([name for name in present if present[name]])
