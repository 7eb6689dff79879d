/* Scores as probabilities, or as their logarithms. */
#ifndef TINYML_SOFTMAX_H
#define TINYML_SOFTMAX_H

#include "numbers.h"

/* Taken from each score, so that no exponential overflows. */
static inline float tinyml_largest(const float *x, int count) {
    float largest = x[0];
    for (int i = 1; i < count; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* `y` may be `x`. One score that is NaN or plus infinity makes all of `y` NaN. */
static inline void tinyml_softmax_into(float *y, const float *x, int count) {
    const float largest = tinyml_largest(x, count);
    float sum = 0;
    for (int i = 0; i < count; i++) sum += y[i] = expf(x[i] - largest);
    const float factor = 1 / sum;
    for (int i = 0; i < count; i++) y[i] *= factor;
}

static inline void tinyml_softmax(float *x, int count, float alpha) {
    (void)alpha;
    tinyml_softmax_into(x, x, count);
}

static inline void tinyml_log_softmax(float *x, int count, float alpha) {
    const float largest = tinyml_largest(x, count);
    float sum = 0;
    (void)alpha;
    for (int i = 0; i < count; i++) sum += expf(x[i] -= largest);
    sum = logf(sum);
    for (int i = 0; i < count; i++) x[i] -= sum;
}

#endif
