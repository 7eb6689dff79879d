/* Quantised weights: a row of integers for each output, which stand for integer * scale.
 *
 * As in Python, x is rounded so that its largest magnitude becomes `input_limit`, and the products
 * are summed as integers. The exporter has checked that a run of them cannot overflow.
 */
#ifndef TINYML_INTEGER_MATRIX_H
#define TINYML_INTEGER_MATRIX_H

#include "matrix.h"

enum { TINYML_RUN = 64 };

typedef int32_t tinyml_dot(const void *weights, size_t first, const int16_t *x, int count);

/* Eight terms a turn, or a microcontroller spends more on the loop than on the products. */
static inline int32_t tinyml_dot16(const void *weights, size_t first, const int16_t *x, int count) {
    const int16_t *w = (const int16_t *)weights + first;
    const int16_t *end = x + count, *whole_end = x + (count & ~7);
    int32_t sum = 0;
    for (; x != whole_end; x += 8, w += 8) {
        sum += w[0] * (int32_t)x[0] + w[1] * (int32_t)x[1] + w[2] * (int32_t)x[2]
            + w[3] * (int32_t)x[3] + w[4] * (int32_t)x[4] + w[5] * (int32_t)x[5]
            + w[6] * (int32_t)x[6] + w[7] * (int32_t)x[7];
    }
    while (x != end) sum += *w++ * (int32_t)*x++;
    return sum;
}

static inline int32_t tinyml_dot8(const void *weights, size_t first, const int16_t *x, int count) {
    const int8_t *w = (const int8_t *)weights + first;
    const int16_t *end = x + count, *whole_end = x + (count & ~7);
    int32_t sum = 0;
    for (; x != whole_end; x += 8, w += 8) {
        sum += w[0] * (int32_t)x[0] + w[1] * (int32_t)x[1] + w[2] * (int32_t)x[2]
            + w[3] * (int32_t)x[3] + w[4] * (int32_t)x[4] + w[5] * (int32_t)x[5]
            + w[6] * (int32_t)x[6] + w[7] * (int32_t)x[7];
    }
    while (x != end) sum += *w++ * (int32_t)*x++;
    return sum;
}

/* To the nearest integer, and a tie to the even one. */
static inline int16_t tinyml_rounded(float x) {
    const int32_t whole = (int32_t)x, odd = whole & 1;
    const float rest = x - (float)whole;
    const int32_t up = (rest > 0.5f) | ((rest == 0.5f) & odd);
    const int32_t down = (rest < -0.5f) | ((rest == -0.5f) & odd);
    return (int16_t)(whole + up - down);
}

static inline void tinyml_integer_product(
    const tinyml_matrix *matrix, tinyml_dot *dot, const float *start, const float *x, float *y
) {
    const int inputs = matrix->inputs, outputs = matrix->outputs;
    float largest = 1e-30f; /* So that a row of zeros has a finite factor. */
    for (int i = 0; i < inputs; i++) largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    if (!tinyml_are_finite(x, (size_t)inputs) || largest > matrix->largest_input) {
        tinyml_fill(y, NAN, (size_t)outputs);
        return;
    }
    const float factor = matrix->input_limit / largest, unit = largest / matrix->input_limit;
    for (int first = 0; first < inputs; first += TINYML_RUN, start = y) {
        const int count = inputs - first < TINYML_RUN ? inputs - first : (int)TINYML_RUN;
        int16_t rounded[TINYML_RUN];
        for (int i = 0; i < count; i++) rounded[i] = tinyml_rounded(x[first + i] * factor);
        for (int j = 0; j < outputs; j++) {
            const size_t place = (size_t)j * (size_t)inputs + (size_t)first;
            const float sum = (float)dot(matrix->weights, place, rounded, count);
            y[j] = start[j] + sum * (unit * matrix->scales[j]);
        }
    }
}

static inline void tinyml_int16_product(
    const tinyml_matrix *matrix, const float *start, const float *x, float *y
) {
    tinyml_integer_product(matrix, tinyml_dot16, start, x, y);
}

static inline void tinyml_int8_product(
    const tinyml_matrix *matrix, const float *start, const float *x, float *y
) {
    tinyml_integer_product(matrix, tinyml_dot8, start, x, y);
}

/* An input whose magnitude is over `largest_input` gives NaN. */
static inline tinyml_matrix tinyml_integers(
    tinyml_product *product, const void *weights, int inputs, int outputs, const float *scales,
    float input_limit, float largest_input
) {
    tinyml_matrix matrix = {product, weights, inputs, outputs, scales, input_limit, largest_input};
    return matrix;
}

#endif
