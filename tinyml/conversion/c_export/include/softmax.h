/* Scores as probabilities, or as their logarithms. */
#ifndef TINYML_SOFTMAX_H
#define TINYML_SOFTMAX_H

#include "numbers.h"

/* So that no exponential overflows. */
static inline void tinyml_subtract_largest(float *x, int count) {
    float largest = x[0];
    for (int i = 1; i < count; i++) largest = x[i] > largest ? x[i] : largest;
    for (int i = 0; i < count; i++) x[i] -= largest;
}

static inline void tinyml_softmax(float *x, int count, float alpha) {
    float sum = 0;
    (void)alpha;
    tinyml_subtract_largest(x, count);
    for (int i = 0; i < count; i++) sum += x[i] = expf(x[i]);
    for (int i = 0; i < count; i++) x[i] /= sum;
}

static inline void tinyml_log_softmax(float *x, int count, float alpha) {
    float sum = 0;
    (void)alpha;
    tinyml_subtract_largest(x, count);
    for (int i = 0; i < count; i++) sum += expf(x[i]);
    sum = logf(sum);
    for (int i = 0; i < count; i++) x[i] -= sum;
}

#endif
