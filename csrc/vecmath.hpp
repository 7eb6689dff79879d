// exp, log, sigmoid and tanh on vectors. docs/architecture.md states their error bounds.
//
// Most rest on one identity: 2^r = (E + r) / (E - r), where E = r·coth(r·ln2 / 2) is even
// and so flat that a short polynomial in r² gives it. Sigmoid and tanh divide anyway, so they get
// their exponential for half the multiplications of the usual polynomial.
#pragma once

#include "vec.hpp"

namespace tinyml {

constexpr double log2_e = 1.4426950408889634;

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
constexpr double ln2_high = 0.693359375, ln2_low = -2.1219444005469058e-4;

template <class T>
struct Fit;

// coth: minimax fit of E in r², for |r| ≤ 1/2, with the constant held at 2 / ln 2.
// atanh: Chebyshev fit of (2·atanh(s) / s - 2) / s² in s², for |s| ≤ 3 - 2√2.
// short_coth: the same for the sigmoid, whose error need only be small beside 1.
// sigmoid_limit, tanh_limit: past these the result is 0 or ±1 to rounding, and a product of two
// denominators still cannot overflow.
// exp_low, exp_high: the range in which the power of two that scales e^x is a normal number.
template <>
struct Fit<float> {
    static constexpr float coth[] = {2.8853900817779268f, 0.11552419f, -9.2113981e-4f};
    static constexpr float short_coth[] = {2.8854081f, 0.11523601f};
    static constexpr float atanh[] = {0.66666685f, 0.39988781f, 0.29579949f};
    static constexpr double sigmoid_limit = 60, exp_low = -87, exp_high = 88;
};

template <>
struct Fit<double> {
    static constexpr double coth[] = {2.8853900817779268, 0.11552453009267842, -9.2506845677817617e-4,
                                      1.0581963180000335e-5, -1.2611312717347252e-7};
    static constexpr auto& short_coth = coth;
    static constexpr double atanh[] = {0.66666666666666697, 0.39999999999899504, 0.28571428625975509,
                                       0.22222211134792256, 0.18182889125421715, 0.15331721596205322,
                                       0.14616449730542600};
    static constexpr double sigmoid_limit = 600, tanh_limit = 20, exp_low = -708, exp_high = 709;
};

template <class T, int N>
TINYML_INLINE Vec<T> polynomial(Vec<T> x, const T (&coefficients)[N]) {
    Vec<T> total = splat(coefficients[N - 1]);
    TINYML_UNROLL
    for (int i = N - 2; i >= 0; i--) total = total * x + splat(coefficients[i]);
    return total;
}

// A quotient not yet divided, so that a product of activations costs one division.
template <class T>
struct Ratio {
    Vec<T> over, under;
};

template <class T>
TINYML_INLINE Ratio<T> operator*(Ratio<T> a, Ratio<T> b) {
    return {a.over * b.over, a.under * b.under};
}

template <class T>
TINYML_INLINE Vec<T> value(Ratio<T> ratio) { return ratio.over / ratio.under; }

// The whole number n nearest to x·scale, and 2^(n + shift).
template <class T>
struct Exponent {
    Vec<T> n, power;

    TINYML_INLINE Exponent(Vec<T> x, double scale, int shift = 0) {
        // Adding 1.5·2^mantissa rounds to a whole number and leaves it, biased, in the low bits.
        constexpr int mantissa = Traits<T>::mantissa_bits;
        double magic = 1.5 * double(1ull << mantissa) + Traits<T>::exponent_bias + shift;
        Vec<T> rounded = x * scale + magic;
        n = rounded - magic;
        power = Vec<T>::from_bits(rounded.bits() << mantissa);
    }
};

// 1 / (1 + e^-x), with e^-x = 2^n·(E + r) / (E - r).
template <class T>
TINYML_INLINE Ratio<T> sigmoid(Vec<T> x) {
    x = clamp(x, -Fit<T>::sigmoid_limit, Fit<T>::sigmoid_limit);
    Exponent<T> exponent(x, -log2_e);
    Vec<T> r = x * -log2_e - exponent.n;
    Vec<T> even = polynomial(r * r, Fit<T>::short_coth);
    Vec<T> over = even - r;
    return {over, exponent.power * (even + r) + over};
}

// expm1(2|x|) / (expm1(2|x|) + 2), with the sign of x. Both are multiplied by (E - r) / 2, which
// leaves exactly r on top when n = 0: the error stays relative down to zero.
template <class T>
TINYML_INLINE Ratio<T> tanh(Vec<T> x) {
    Vec<T> size = at_most(abs(x), splat(T(Fit<T>::tanh_limit)));
    Exponent<T> exponent(size, 2 * log2_e, -1);
    Vec<T> r = size * (2 * log2_e) - exponent.n;
    Vec<T> even = polynomial(r * r, Fit<T>::coth);
    Vec<T> over = (exponent.power - 0.5) * (even + r) + r;
    return {flip_sign(over, x), over + (even - r)};
}

// float32 saturates so early that one minimax fit, x·P(x²) / Q(x²), covers the whole range in
// fewer operations. The limit is the first float at which that quotient rounds to exactly 1.
template <>
TINYML_INLINE Ratio<float> tanh(Vec<float> x) {
    constexpr float p[] = {1, 0.13452859f, 3.581643e-3f, 2.206694e-5f, 1.5489633e-8f};
    constexpr float q[] = {1, 0.4678619f, 2.6202338e-2f, 3.4279842e-4f, 8.6237185e-7f};
    constexpr double limit = fuses_multiply_add ? 8.010486f : 7.956135f;
    x = clamp(x, -limit, limit);
    return {x * polynomial(x * x, p), polynomial(x * x, q)};
}

// e^x. It is 0 below exp_low, and stays at its value for exp_high above that.
template <class T>
TINYML_INLINE Vec<T> exp(Vec<T> x) {
    Vec<T> inside = clamp(x, Fit<T>::exp_low, Fit<T>::exp_high);
    Exponent<T> exponent(inside, log2_e);
    Vec<T> r = (inside - exponent.n * ln2_high - exponent.n * ln2_low) * log2_e;
    Vec<T> even = polynomial(r * r, Fit<T>::coth);
    Vec<T> result = exponent.power * ((r + r) / (even - r) + 1.0);
    return if_less(x, splat(T(Fit<T>::exp_low)), splat(T(0)), result);
}

// e^x for x ≤ 0, in two thirds of the steps. It is 0 below exp_low - 1. Its relative error
// grows with |x|, as that of a rounded x would.
template <class T>
TINYML_INLINE Vec<T> exp_of_negative(Vec<T> x) {
    // At this limit the biased exponent is 0, and so is the power.
    x = at_least(x, splat(T(-Traits<T>::exponent_bias / log2_e)));
    Exponent<T> exponent(x, log2_e);
    Vec<T> r = x * log2_e - exponent.n;
    Vec<T> even = polynomial(r * r, Fit<T>::coth);
    return exponent.power * ((even + r) / (even - r));
}

// ln x, for positive normal x. A NaN or an infinity gives NaN.
template <class T>
TINYML_INLINE Vec<T> log(Vec<T> x) {
    // x = 2^n·m with m in [√½, √2): the offset carries into the exponent from √2 upwards.
    constexpr int mantissa = Traits<T>::mantissa_bits;
    auto one = splat(T(1)).bits();
    auto biased = (x.bits() + (one - splat(T(0.70710678118654752)).bits())) >> mantissa;
    Vec<T> m = Vec<T>::from_bits(x.bits() - (biased << mantissa) + one);
    // Written into the low bits of 2^mantissa, a whole number becomes a real one.
    constexpr double large = double(1ull << mantissa);
    Vec<T> n = Vec<T>::from_bits(biased | splat(T(large)).bits());
    n = n - (large + Traits<T>::exponent_bias);
    // ln m = 2·atanh(s).
    Vec<T> s = (m - 1.0) / (m + 1.0);
    Vec<T> small = s * (s * s * polynomial(s * s, Fit<T>::atanh)) + n * ln2_low;
    return n * ln2_high + ((s + s) + small) + (x - x);
}

}  // namespace tinyml
