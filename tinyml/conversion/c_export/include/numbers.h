/* Single floats and rows of them. */
#ifndef TINYML_NUMBERS_H
#define TINYML_NUMBERS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Tests on a float's bits vectorise where comparisons do not, and -ffast-math leaves them in. */
static inline int32_t tinyml_bits(float x) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline int tinyml_is_finite(float x) {
    return (tinyml_bits(x) & INT32_MAX) < 0x7f800000;
}

static inline int tinyml_are_finite(const float *x, size_t count) {
    int all = 1;
    for (size_t i = 0; i < count; i++) all &= tinyml_is_finite(x[i]);
    return all;
}

static inline void tinyml_fill(float *y, float value, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = value;
}

/* The two rows may overlap. */
static inline void tinyml_copy(float *y, const float *x, size_t count) {
    memmove(y, x, count * sizeof *y);
}

#endif
