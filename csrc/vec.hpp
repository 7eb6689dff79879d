// Vec<T>: as many floats or doubles as the compiler's target holds in one register.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "target.hpp"

namespace tinyml {

using std::ptrdiff_t;

// GCC drops vector_size from a typedef inside a class template, so the types are spelled out.
template <class T>
struct Traits;

template <>
struct Traits<float> {
    typedef float Real TINYML_VECTOR;
    typedef float Unaligned TINYML_VECTOR TINYML_ALIGNED_AS(float);
    typedef std::uint32_t Bits TINYML_VECTOR;
    using Word = std::uint32_t;
    static constexpr int mantissa_bits = 23, exponent_bias = 127;
};

template <>
struct Traits<double> {
    typedef double Real TINYML_VECTOR;
    typedef double Unaligned TINYML_VECTOR TINYML_ALIGNED_AS(double);
    typedef std::uint64_t Bits TINYML_VECTOR;
    using Word = std::uint64_t;
    static constexpr int mantissa_bits = 52, exponent_bias = 1023;
};

template <class To, class From>
TINYML_INLINE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
struct Vec {
    using Real = typename Traits<T>::Real;
    using Bits = typename Traits<T>::Bits;
    static constexpr int lanes = sizeof(Real) / sizeof(T);

    Real v;

    static TINYML_INLINE Vec from_bits(Bits bits) { return {bit_cast<Real>(bits)}; }
    TINYML_INLINE Bits bits() const { return bit_cast<Bits>(v); }
};

// The argument only names the type, which Cython cannot do for a function template.
template <class T>
constexpr ptrdiff_t lanes(const T*) { return Vec<T>::lanes; }

// Subtracting +0 is exact, even for -0, so this compiles to a bare broadcast.
template <class T>
TINYML_INLINE Vec<T> splat(T value) { return {value - typename Vec<T>::Real{}}; }

template <class T>
TINYML_INLINE Vec<T> load(const T* from) {
    return {*reinterpret_cast<const typename Traits<T>::Unaligned*>(from)};
}

template <class T>
TINYML_INLINE void store(T* to, Vec<T> x) {
    *reinterpret_cast<typename Traits<T>::Unaligned*>(to) = x.v;
}

#define TINYML_OPERATOR(op)                                                                    \
    template <class T>                                                                         \
    TINYML_INLINE Vec<T> operator op(Vec<T> a, Vec<T> b) { return {a.v op b.v}; }              \
    template <class T>                                                                         \
    TINYML_INLINE Vec<T> operator op(Vec<T> a, double b) { return a op splat(T(b)); }          \
    template <class T>                                                                         \
    TINYML_INLINE Vec<T> operator op(double a, Vec<T> b) { return splat(T(a)) op b; }
TINYML_OPERATOR(+)
TINYML_OPERATOR(-)
TINYML_OPERATOR(*)
TINYML_OPERATOR(/)
#undef TINYML_OPERATOR

template <class T>
TINYML_INLINE Vec<T> operator-(Vec<T> x) { return {-x.v}; }

// Lane by lane: a < b ? yes : no.
template <class T>
TINYML_INLINE Vec<T> if_less(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) {
    return {a.v < b.v ? yes.v : no.v};
}

template <class T>
TINYML_INLINE Vec<T> if_equal(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) {
    return {a.v == b.v ? yes.v : no.v};
}

// A NaN in `x` comes through at_most and at_least, so a clamp cannot hide it.
template <class T>
TINYML_INLINE Vec<T> at_most(Vec<T> x, Vec<T> limit) { return {native_min(limit.v, x.v)}; }

template <class T>
TINYML_INLINE Vec<T> at_least(Vec<T> x, Vec<T> limit) { return {native_max(limit.v, x.v)}; }

template <class T>
TINYML_INLINE Vec<T> clamp(Vec<T> x, double low, double high) {
    return at_least(at_most(x, splat(T(high))), splat(T(low)));
}

template <class T>
TINYML_INLINE Vec<T> abs(Vec<T> x) {
    return Vec<T>::from_bits(x.bits() & ~splat(T(-0.0)).bits());
}

// `x`, negated in the lanes where `sign` is negative.
template <class T>
TINYML_INLINE Vec<T> flip_sign(Vec<T> x, Vec<T> sign) {
    return Vec<T>::from_bits(x.bits() ^ (sign.bits() & splat(T(-0.0)).bits()));
}

template <class T>
TINYML_INLINE Vec<T> sqrt(Vec<T> x) {
    T lane[Vec<T>::lanes];
    store(lane, x);
    for (T& value : lane) value = std::sqrt(value);  // One instruction under -fno-math-errno.
    return load(lane);
}

// Lane i of the result is lane `Index`[i] of `a` and `b` laid end to end.
template <std::size_t... Index, class T>
TINYML_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
#ifdef __clang__
    return {__builtin_shufflevector(a.v, b.v, Index...)};
#else
    return {__builtin_shuffle(a.v, b.v, typename Vec<T>::Bits{Index...})};
#endif
}

// Each lane changes places with the one whose number differs in the bit `Distance`.
template <int Distance, class T, std::size_t... Lane>
TINYML_INLINE Vec<T> swap_lanes(Vec<T> x, std::index_sequence<Lane...>) {
    return shuffle<(Lane ^ Distance)...>(x, x);
}

// Halves the lanes with `combine`, again and again, until one is left.
template <class T, class Combine, int Distance = Vec<T>::lanes / 2>
TINYML_INLINE T combine_lanes(Vec<T> x, Combine combine) {
    if constexpr (Distance > 0) {
        const Vec<T> other = swap_lanes<Distance>(x, std::make_index_sequence<Vec<T>::lanes>());
        return combine_lanes<T, Combine, Distance / 2>(combine(x, other), combine);
    } else {
        T lane[Vec<T>::lanes];
        store(lane, x);
        return lane[0];
    }
}

template <class T>
TINYML_INLINE T sum(Vec<T> x) {
    return combine_lanes(x, [](Vec<T> a, Vec<T> b) { return a + b; });
}

// The largest lane. A NaN may be passed over.
template <class T>
TINYML_INLINE T largest(Vec<T> x) {
    return combine_lanes(x, [](Vec<T> a, Vec<T> b) { return at_least(a, b); });
}

// The first `count` lanes of `x`, and the rest of `others`.
template <class T>
TINYML_INLINE Vec<T> first_lanes(Vec<T> x, ptrdiff_t count, Vec<T> others) {
    static constexpr T numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return if_less(load(numbers), splat(T(count)), x, others);
}

}  // namespace tinyml
