/* The activations that only imported dense layers have. */
#ifndef TINYML_RARE_ACTIVATIONS_H
#define TINYML_RARE_ACTIVATIONS_H

#include "numbers.h"

static inline void tinyml_relu6(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] = x[i] < 0 ? 0 : x[i] > 6 ? 6 : x[i];
}

static inline void tinyml_leaky_relu(float *x, int count, float alpha) {
    for (int i = 0; i < count; i++) x[i] = x[i] < 0 ? alpha * x[i] : x[i];
}

static inline void tinyml_elu(float *x, int count, float alpha) {
    for (int i = 0; i < count; i++) x[i] = x[i] < 0 ? alpha * (expf(x[i]) - 1) : x[i];
}

/* The two constants keep a unit normal's mean and variance. */
static inline void tinyml_selu(float *x, int count, float alpha) {
    (void)alpha;
    tinyml_elu(x, count, 1.6732632f);
    for (int i = 0; i < count; i++) x[i] *= 1.050701f;
}

static inline void tinyml_softplus(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] = (x[i] < 0 ? 0 : x[i]) + log1pf(expf(-fabsf(x[i])));
}

static inline void tinyml_softsign(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] /= 1 + fabsf(x[i]);
}

static inline void tinyml_silu(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] /= 1 + expf(-x[i]);
}

static inline void tinyml_gelu(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] *= 0.5f * erfcf(-0.70710678f * x[i]);
}

/* (1 + tanh u) / 2 is the sigmoid of 2u, and 1.5957... is 2 sqrt(2 / pi). */
static inline void tinyml_gelu_tanh(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) {
        x[i] /= 1 + expf(-1.5957691f * x[i] * (1 + 0.044715f * x[i] * x[i]));
    }
}

static inline void tinyml_exponential(float *x, int count, float alpha) {
    (void)alpha;
    for (int i = 0; i < count; i++) x[i] = expf(x[i]);
}

#endif
