// Which instruction sets this CPU and its operating system both support.
#pragma once

#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#define TINYML_X86
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tinyml {

struct Features {
    bool arm_dot_product, avx2, avx2_vnni, avx512, avx512_vnni;
};

#ifdef TINYML_X86

struct Leaf {
    unsigned a, b, c, d;
};

inline Leaf cpuid(int number, int subleaf = 0) {
    Leaf leaf;
#ifdef _MSC_VER
    __cpuidex(reinterpret_cast<int*>(&leaf), number, subleaf);
#else
    __cpuid_count(number, subleaf, leaf.a, leaf.b, leaf.c, leaf.d);
#endif
    return leaf;
}

// The registers that the operating system saves when it switches threads.
inline unsigned saved_registers() {
#if defined(_MSC_VER) && !defined(__clang__)
    return unsigned(_xgetbv(0));
#else
    unsigned low, high;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

inline bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

inline Features detect_features() {
    constexpr unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28, avx2 = 1u << 5;
    constexpr unsigned avx512_f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    constexpr unsigned avx_vnni = 1u << 4, avx512_vnni = 1u << 11;
    constexpr unsigned ymm_state = 0x06, zmm_state = 0xe6;
    Features cpu{};
    if (cpuid(0).a < 7 || !has(cpuid(1).c, fma_osxsave_avx)) return cpu;
    const Leaf extended = cpuid(7);  // Its `a` counts the subleaves.
    const unsigned saved = saved_registers();
    cpu.avx2 = has(extended.b, avx2) && has(saved, ymm_state);
    cpu.avx2_vnni = cpu.avx2 && extended.a >= 1 && has(cpuid(7, 1).a, avx_vnni);
    cpu.avx512 = cpu.avx2 && has(extended.b, avx512_f_dq_bw_vl) && has(saved, zmm_state);
    cpu.avx512_vnni = cpu.avx512 && has(extended.c, avx512_vnni);
    return cpu;
}

#else

inline Features detect_features() {
    Features cpu{};
    // On Apple's Arm CPUs the dot product is part of the baseline.
#if defined(__aarch64__) && defined(__linux__)
    constexpr unsigned long hwcap_asimddp = 1ul << 20;
    cpu.arm_dot_product = getauxval(AT_HWCAP) & hwcap_asimddp;
#endif
    return cpu;
}

#endif

}  // namespace tinyml
