// All that differs between instruction sets and compilers. The compiler's flags choose the target.
#pragma once

#if defined(__GNUC__) || defined(__clang__)
#define TINYML_INLINE inline __attribute__((always_inline))
#define TINYML_NOINLINE __attribute__((noinline))
#define TINYML_UNROLL _Pragma("GCC unroll 16")
#else
#define TINYML_INLINE __forceinline
#define TINYML_NOINLINE __declspec(noinline)
#define TINYML_UNROLL
#define TINYML_ONE_LANE  // MSVC has no vector extensions. Other compilers can ask for this too.
#endif

#ifdef TINYML_ONE_LANE
#define TINYML_VECTOR
#define TINYML_ALIGNED_AS(type)
#else
#define TINYML_VECTOR __attribute__((vector_size(TINYML_VECTOR_BYTES)))
#define TINYML_ALIGNED_AS(type) __attribute__((aligned(sizeof(type))))
#endif

// A build may set the width itself, to test the widest kernels on a CPU with narrower registers.
#if defined(TINYML_VECTOR_BYTES)
#elif defined(__AVX512F__)
#define TINYML_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TINYML_VECTOR_BYTES 32
#else
#define TINYML_VECTOR_BYTES 16
#endif

#if defined(__SSE2__) && !defined(TINYML_ONE_LANE)
#include <immintrin.h>
#endif

namespace tinyml {

// Registers that a tile may fill with sums: three quarters of those that there are.
#if TINYML_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int accumulators = 24;
#else
constexpr int accumulators = 12;
#endif

// For Arm, GCC moves all of a tile's loads to the top of its loop, and a full tile then spills sums
// to the stack. No load is moved across this.
TINYML_INLINE void hold_back_loads() {
#if defined(__aarch64__) && !defined(__clang__)
    asm volatile("");
#endif
}

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
constexpr bool fuses_multiply_add = true;
#else
constexpr bool fuses_multiply_add = false;
#endif

// Both give `b` when either is NaN, as the x86 instructions do.
template <class Real>
TINYML_INLINE Real native_min(Real a, Real b) { return a < b ? a : b; }

template <class Real>
TINYML_INLINE Real native_max(Real a, Real b) { return a > b ? a : b; }

// Given a constant, GCC turns the forms above into a compare and a blend: name the instruction.
#define TINYML_MIN_MAX(Real, prefix, suffix, ...)                                           \
    TINYML_INLINE Real native_min(Real a, Real b) { return prefix##_min_##suffix(__VA_ARGS__); } \
    TINYML_INLINE Real native_max(Real a, Real b) { return prefix##_max_##suffix(__VA_ARGS__); }
#if defined(TINYML_ONE_LANE)
#elif defined(__AVX512F__)
// With a full mask: GCC 12 warns about its own header for the unmasked forms.
TINYML_MIN_MAX(__m512, _mm512_maskz, ps, 0xffff, a, b)
TINYML_MIN_MAX(__m512d, _mm512_maskz, pd, 0xff, a, b)
#elif defined(__AVX2__)
TINYML_MIN_MAX(__m256, _mm256, ps, a, b)
TINYML_MIN_MAX(__m256d, _mm256, pd, a, b)
#elif defined(__SSE2__)
TINYML_MIN_MAX(__m128, _mm, ps, a, b)
TINYML_MIN_MAX(__m128d, _mm, pd, a, b)
#endif
#undef TINYML_MIN_MAX

}  // namespace tinyml
