// Denormal numbers run many times slower, so kernels treat them as zero while they work.
#pragma once

#include <cstdint>

#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace tinyml {

using FloatMode = std::uintptr_t;

#if defined(__SSE2__) || defined(_M_X64)
constexpr FloatMode flush_bits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
inline FloatMode float_mode() { return _mm_getcsr(); }
inline void set_float_mode(FloatMode mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
constexpr FloatMode flush_bits = 1 << 24;  // FPCR.FZ
inline FloatMode float_mode() {
    FloatMode mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#elif defined(__arm__) && defined(__ARM_FP)
constexpr FloatMode flush_bits = 1 << 24;  // FPSCR.FZ
inline FloatMode float_mode() {
    FloatMode mode;
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("vmsr fpscr, %0" : : "r"(mode) : "memory"); }
#else
constexpr FloatMode flush_bits = 0;
inline FloatMode float_mode() { return 0; }
inline void set_float_mode(FloatMode) {}
#endif

// Returns the mode to hand back to set_float_mode.
inline FloatMode flush_denormals() {
    FloatMode before = float_mode();
    set_float_mode(before | flush_bits);
    return before;
}

}  // namespace tinyml
