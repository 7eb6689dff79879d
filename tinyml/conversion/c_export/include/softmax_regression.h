/* A model that is one softmax layer. Setting up sequences would take a third of its time. */
#ifndef TINYML_SOFTMAX_REGRESSION_H
#define TINYML_SOFTMAX_REGRESSION_H

#include "matrix.h"
#include "softmax.h"

/* `scores` is room for a row of `y`, which is NaN if `x` is not finite or a score overflows. */
static inline void tinyml_softmax_regression(
    tinyml_matrix weights, const float *bias, const float *x, float *scores, float *y
) {
    if (tinyml_are_finite(x, (size_t)weights.inputs)) {
        tinyml_multiply(&weights, bias, x, scores);
        tinyml_softmax_into(y, scores, weights.outputs);
    } else {
        tinyml_fill(y, NAN, (size_t)weights.outputs);
    }
}

#endif
