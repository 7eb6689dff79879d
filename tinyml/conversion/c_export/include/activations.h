/* The activations of a recurrent cell. They take more of a small model's time than its products
 * would, if they came from <math.h>. */
#ifndef TINYML_ACTIVATIONS_H
#define TINYML_ACTIVATIONS_H

#include "numbers.h"

/* In place, on a row. Those that take no parameter ignore `alpha`. A NaN comes through all. */
typedef void tinyml_activation(float *x, int count, float alpha);

/* The nearest number to x within plus or minus `most`. */
static inline float tinyml_limited(float x, float most) {
    const int32_t size = tinyml_bits(x) & INT32_MAX, largest = tinyml_bits(most);
    const int32_t bits = (size < largest ? size : largest) | (tinyml_bits(x) & INT32_MIN);
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Within 4e-7. The quotient is a minimax fit up to 9, where a float's tanh becomes 1. */
static inline float tinyml_tanh_of(float x) {
    const float t = tinyml_limited(x, 9), u = t * t;
    const float over =
        (((1.34196245e-8f * u + 2.0661122e-5f) * u + 3.4989875e-3f) * u + 0.13383973f) * u + 1;
    const float under =
        (((7.804649e-7f * u + 3.2910245e-4f) * u + 2.5890173e-2f) * u + 0.46717295f) * u + 1;
    /* The last term is NaN unless x is finite, so that an overflow cannot pass for a 1. */
    return tinyml_limited(t * over / under, 1) + (x - x);
}

/* scale * tanh(scale * x) + offset. At -O2, only a loop with no remainder is vectorised. */
static inline void tinyml_scaled_tanh(float *x, int count, float scale, float offset) {
    int i = 0;
    for (; i < (count & ~7); i++) x[i] = scale * tinyml_tanh_of(scale * x[i]) + offset;
    for (; i < count; i++) x[i] = scale * tinyml_tanh_of(scale * x[i]) + offset;
}

static inline void tinyml_tanh(float *x, int count, float alpha) {
    (void)alpha;
    tinyml_scaled_tanh(x, count, 1, 0);
}

static inline void tinyml_sigmoid(float *x, int count, float alpha) {
    (void)alpha;
    tinyml_scaled_tanh(x, count, 0.5f, 0.5f);
}

static inline void tinyml_hard_sigmoid(float *x, int count, float alpha) {
    for (int i = 0; i < count; i++) {
        x[i] = tinyml_limited(alpha * x[i], 0.5f) + 0.5f + (x[i] - x[i]);
    }
}

static inline void tinyml_relu(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] = x[i] < 0 ? 0 : x[i];
}

static inline void tinyml_linear(float *x, int count, float alpha) {
    (void)x, (void)count, (void)alpha;
}

#endif
