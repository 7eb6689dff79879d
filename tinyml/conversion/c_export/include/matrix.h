/* A matrix of weights, and its product with a row. */
#ifndef TINYML_MATRIX_H
#define TINYML_MATRIX_H

#include "numbers.h"

typedef struct tinyml_matrix tinyml_matrix;

/* y = start + x * matrix. `y` may be `start`, but not `x`. */
typedef void tinyml_product(
    const tinyml_matrix *matrix, const float *start, const float *x, float *y
);

struct tinyml_matrix {
    tinyml_product *product;
    const void *weights;
    int inputs, outputs;
    const float *scales; /* These last three serve integer weights alone. */
    float input_limit, largest_input;
};

static inline void tinyml_multiply(
    const tinyml_matrix *matrix, const float *start, const float *x, float *y
) {
    matrix->product(matrix, start, x, y);
}

/* Float weights lie in panels of 16 outputs, then of 4, then of 1; a panel has a row for each
 * input. Its sums stay in registers, and the weights are read once, in order. The sums are spelled
 * out because compilers unroll no loop at -Os, and few at -O2. `volatile` stops GCC's -O3 from
 * vectorising along the inputs and not across the sums, which is six times slower. */
static inline void tinyml_panel_of_16(
    const float *w, const float *start, const volatile float *x, const float *end, float *y
) {
    float s0 = start[0], s1 = start[1], s2 = start[2], s3 = start[3];
    float s4 = start[4], s5 = start[5], s6 = start[6], s7 = start[7];
    float s8 = start[8], s9 = start[9], s10 = start[10], s11 = start[11];
    float s12 = start[12], s13 = start[13], s14 = start[14], s15 = start[15];
    do {
        const float v = *x;
        s0 += w[0] * v, s1 += w[1] * v, s2 += w[2] * v, s3 += w[3] * v;
        s4 += w[4] * v, s5 += w[5] * v, s6 += w[6] * v, s7 += w[7] * v;
        s8 += w[8] * v, s9 += w[9] * v, s10 += w[10] * v, s11 += w[11] * v;
        s12 += w[12] * v, s13 += w[13] * v, s14 += w[14] * v, s15 += w[15] * v;
        w += 16;
    } while (++x != end);
    y[0] = s0, y[1] = s1, y[2] = s2, y[3] = s3;
    y[4] = s4, y[5] = s5, y[6] = s6, y[7] = s7;
    y[8] = s8, y[9] = s9, y[10] = s10, y[11] = s11;
    y[12] = s12, y[13] = s13, y[14] = s14, y[15] = s15;
}

static inline void tinyml_panel_of_4(
    const float *w, const float *start, const volatile float *x, const float *end, float *y
) {
    float s0 = start[0], s1 = start[1], s2 = start[2], s3 = start[3];
    do {
        const float v = *x;
        s0 += w[0] * v, s1 += w[1] * v, s2 += w[2] * v, s3 += w[3] * v;
        w += 4;
    } while (++x != end);
    y[0] = s0, y[1] = s1, y[2] = s2, y[3] = s3;
}

static inline void tinyml_float_product(
    const tinyml_matrix *matrix, const float *start, const float *x, float *y
) {
    const float *w = (const float *)matrix->weights;
    const size_t inputs = (size_t)matrix->inputs, outputs = (size_t)matrix->outputs;
    size_t j = 0;
    for (; j + 16 <= outputs; j += 16) {
        tinyml_panel_of_16(w + j * inputs, start + j, x, x + inputs, y + j);
    }
    for (; j + 4 <= outputs; j += 4) {
        tinyml_panel_of_4(w + j * inputs, start + j, x, x + inputs, y + j);
    }
    for (; j < outputs; j++) {
        float sum = start[j];
        for (size_t i = 0; i < inputs; i++) sum += w[j * inputs + i] * x[i];
        y[j] = sum;
    }
}

static inline tinyml_matrix tinyml_floats(const float *weights, int inputs, int outputs) {
    tinyml_matrix matrix = {tinyml_float_product, weights, inputs, outputs, NULL, 0, 0};
    return matrix;
}

#endif
