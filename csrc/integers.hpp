// The integer multiply-add: all that differs between instruction sets in a quantised product.
//
// A vector of sums has a 32-bit lane for each column of the result. One multiply-add gives every
// lane a `group` of terms of its dot product, as many as the instruction takes. Nothing saturates,
// so the sums are the same for every group size, and on every CPU.
#pragma once

#include "vec.hpp"

#if defined(__ARM_NEON) && !defined(TINYML_ONE_LANE)
#include <arm_neon.h>
#endif

namespace tinyml {

typedef std::int32_t Int32s TINYML_VECTOR;

struct Sums {
    static constexpr int lanes = Vec<float>::lanes;
    Int32s v;
};

// One lane's part of a multiply-add: numbers that are neighbours in depth.
template <class T, int Size>
struct Group {
    T at[Size];
};

// How this target multiplies by weights of one type. An input is held as its value plus `offset`.
template <class InputType, class WeightType, int GroupSize, int Offset = 0>
struct Operands {
    using Input = InputType;
    using Inputs = Group<InputType, GroupSize>;
    using Weights = Group<WeightType, GroupSize>;
    static constexpr int group = GroupSize, offset = Offset;
};

// `multiply_add` takes one group of inputs, and a group of weights for each lane.
template <class Weight>
struct Integers;

template <class Register>
TINYML_INLINE Register load_register(const void* from) {
    Register value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

// Lane by lane, as a C cast would.
template <class To, class From>
TINYML_INLINE To convert_lanes(From x) {
#ifdef TINYML_ONE_LANE
    return To(x);
#else
    return __builtin_convertvector(x, To);
#endif
}

// Stores the low bits of each lane.
template <class Input>
TINYML_INLINE void store_narrowed(Input* to, Int32s x) {
#ifdef TINYML_ONE_LANE
    *to = Input(x);
#else
    typedef std::int16_t Int16s __attribute__((vector_size(2 * Sums::lanes)));
    typedef std::int8_t Int8s __attribute__((vector_size(Sums::lanes)));
    // In two halvings, since GCC would do both at once a lane at a time.
    const Int16s halves = convert_lanes<Int16s>(x);
    if constexpr (sizeof(Input) == 2) {
        std::memcpy(to, &halves, sizeof halves);
    } else {
        const Int8s bytes = convert_lanes<Int8s>(halves);
        std::memcpy(to, &bytes, sizeof bytes);
    }
#endif
}

#if !defined(TINYML_ONE_LANE) && \
    ((TINYML_VECTOR_BYTES == 64 && defined(__AVX512BW__)) || \
     (TINYML_VECTOR_BYTES == 32 && defined(__AVX2__)) || \
     (TINYML_VECTOR_BYTES == 16 && defined(__SSE2__)))

#if TINYML_VECTOR_BYTES == 64
using Register = __m512i;
#define TINYML_X86(instruction) _mm512_##instruction
TINYML_INLINE Register widen(const void* bytes) {
    return _mm512_cvtepi8_epi16(load_register<__m256i>(bytes));
}
#ifdef __AVX512VNNI__
#define TINYML_VNNI(instruction) _mm512_##instruction##_epi32
#endif
#elif TINYML_VECTOR_BYTES == 32
using Register = __m256i;
#define TINYML_X86(instruction) _mm256_##instruction
#ifdef __AVXVNNI__
#define TINYML_VNNI(instruction) _mm256_##instruction##_avx_epi32
#endif
#else
using Register = __m128i;
#define TINYML_X86(instruction) _mm_##instruction
TINYML_INLINE Register widen(const void* bytes) {
    const Register narrow = _mm_loadl_epi64(static_cast<const Register*>(bytes));
    return _mm_srai_epi16(_mm_unpacklo_epi8(narrow, narrow), 8);
}
#endif

TINYML_INLINE Register broadcast(const void* group) {
    return TINYML_X86(set1_epi32)(load_register<std::int32_t>(group));
}

TINYML_INLINE Sums add_pairs(Sums sums, Register inputs, Register weights) {
#ifdef TINYML_VNNI
    return {Int32s(TINYML_VNNI(dpwssd)(Register(sums.v), inputs, weights))};
#else
    sums.v += Int32s(TINYML_X86(madd_epi16)(inputs, weights));
    // Or GCC starts several products before it adds any, and a full tile spills to the stack.
    asm volatile("" : "+v"(sums.v));
    return sums;
#endif
}

template <>
struct Integers<std::int16_t> : Operands<std::int16_t, std::int16_t, 2> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        return add_pairs(sums, broadcast(x), load_register<Register>(w));
    }
};

#ifdef TINYML_VNNI
// The instruction wants one side unsigned.
template <>
struct Integers<std::int8_t> : Operands<std::uint8_t, std::int8_t, 4, 128> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        return {Int32s(
            TINYML_VNNI(dpbusd)(Register(sums.v), broadcast(x), load_register<Register>(w)))};
    }
};
#elif TINYML_VECTOR_BYTES == 32
// pmaddubsw multiplies unsigned bytes by signed ones, and saturates as it adds each pair. With a
// weight's sign moved to its input, a pair is at most 2·128·127, which fits.
template <>
struct Integers<std::int8_t> : Operands<std::int8_t, std::int8_t, 4> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        const Register weights = load_register<Register>(w);
        const Register pairs =
            _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(broadcast(x), weights));
        return add_pairs(sums, pairs, _mm256_set1_epi16(1));
    }
};
#else
// There is no instruction to move signs, so weights are widened as they are loaded.
template <>
struct Integers<std::int8_t> : Operands<std::int16_t, std::int8_t, 2> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        return add_pairs(sums, broadcast(x), widen(w));
    }
};
#endif
#undef TINYML_X86
#undef TINYML_VNNI

#elif defined(__ARM_NEON) && !defined(TINYML_ONE_LANE)

template <>
struct Integers<std::int16_t> : Operands<std::int16_t, std::int16_t, 1> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        return {Int32s(
            vmlal_n_s16(int32x4_t(sums.v), load_register<int16x4_t>(w), x->at[0]))};
    }
};

#ifdef __ARM_FEATURE_DOTPROD
template <>
struct Integers<std::int8_t> : Operands<std::int8_t, std::int8_t, 4> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        const int8x16_t inputs = vreinterpretq_s8_s32(vdupq_n_s32(load_register<std::int32_t>(x)));
        return {Int32s(vdotq_s32(int32x4_t(sums.v), inputs, load_register<int8x16_t>(w)))};
    }
};
#else
template <>
struct Integers<std::int8_t> : Operands<std::int8_t, std::int8_t, 2> {
    static TINYML_INLINE Sums multiply_add(Sums sums, const Inputs* x, const Weights* w) {
        const int8x8_t inputs = vreinterpret_s8_s16(vdup_n_s16(load_register<std::int16_t>(x)));
        const int16x8_t products = vmull_s8(inputs, load_register<int8x8_t>(w));
        return {Int32s(vpadalq_s16(int32x4_t(sums.v), products))};
    }
};
#endif

#else

template <class Weight>
struct Integers : Operands<Weight, Weight, 1> {
    using One = Group<Weight, 1>;
    static TINYML_INLINE Sums multiply_add(Sums sums, const One* x, const One* w) {
        std::int32_t products[Sums::lanes];
        for (int i = 0; i < Sums::lanes; i++) products[i] = x->at[0] * w[i].at[0];
        return {sums.v + load_register<Int32s>(products)};
    }
};

#endif

}  // namespace tinyml
