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
#endif

namespace tinyml {

enum Level { baseline_level, avx2_level, avx512_level };

#ifdef TINYML_X86

struct Leaf {
    unsigned a, b, c, d;
};

inline Leaf cpuid(int number) {
    Leaf leaf;
#ifdef _MSC_VER
    __cpuidex(reinterpret_cast<int*>(&leaf), number, 0);
#else
    __cpuid_count(number, 0, leaf.a, leaf.b, leaf.c, leaf.d);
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

inline int best_level() {
    constexpr unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28, avx2 = 1u << 5;
    constexpr unsigned avx512_f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    constexpr unsigned ymm_state = 0x06, zmm_state = 0xe6;
    if (cpuid(0).a < 7 || !has(cpuid(1).c, fma_osxsave_avx)) return baseline_level;
    const unsigned features = cpuid(7).b, saved = saved_registers();
    if (!has(features, avx2) || !has(saved, ymm_state)) return baseline_level;
    return has(features, avx512_f_dq_bw_vl) && has(saved, zmm_state) ? avx512_level : avx2_level;
}

#else

inline int best_level() { return baseline_level; }

#endif

}  // namespace tinyml
