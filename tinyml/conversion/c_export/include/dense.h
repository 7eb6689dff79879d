/* activation(x * weights + bias), at each step. */
#ifndef TINYML_DENSE_H
#define TINYML_DENSE_H

#include "activations.h"
#include "matrix.h"
#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    tinyml_matrix weights;
    const float *bias;
    tinyml_activation *activation;
    float alpha;
    float *y;
} tinyml_dense;

static inline const float *tinyml_dense_row(tinyml_sequence *self, int step) {
    tinyml_dense *layer = (tinyml_dense *)self;
    tinyml_multiply(&layer->weights, layer->bias, tinyml_row(self->source, step), layer->y);
    layer->activation(layer->y, self->width, layer->alpha);
    return layer->y;
}

static inline tinyml_dense tinyml_make_dense(
    tinyml_sequence *source, tinyml_matrix weights, const float *bias,
    tinyml_activation *activation, float alpha, float *y
) {
    tinyml_dense layer = {
        tinyml_derive(tinyml_dense_row, source, source->steps, weights.outputs),
        weights, bias, activation, alpha, y
    };
    return layer;
}

#endif
