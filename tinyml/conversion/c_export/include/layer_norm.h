/* (x - mean) / sqrt(variance + epsilon) * weight + bias, over each step's features. */
#ifndef TINYML_LAYER_NORM_H
#define TINYML_LAYER_NORM_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    const float *weight, *bias;
    float epsilon;
    float *y;
} tinyml_layer_norm;

static inline const float *tinyml_layer_norm_row(tinyml_sequence *self, int step) {
    tinyml_layer_norm *layer = (tinyml_layer_norm *)self;
    const int width = self->width;
    const float *x = tinyml_row(self->source, step);
    float *y = layer->y, mean = 0, variance = 0;
    /* Relative to the first feature, so that a large common offset rounds nothing away. */
    for (int i = 0; i < width; i++) mean += y[i] = x[i] - x[0];
    mean /= (float)width;
    for (int i = 0; i < width; i++) variance += (y[i] - mean) * (y[i] - mean);
    const float deviation = sqrtf(variance / (float)width + layer->epsilon);
    const float factor = tinyml_is_finite(deviation) ? 1 / deviation : NAN;
    for (int i = 0; i < width; i++) {
        y[i] = (y[i] - mean) * factor * layer->weight[i] + layer->bias[i];
    }
    return y;
}

static inline tinyml_layer_norm tinyml_make_layer_norm(
    tinyml_sequence *source, const float *weight, const float *bias, float epsilon, float *y
) {
    tinyml_layer_norm layer = {
        tinyml_derive(tinyml_layer_norm_row, source, source->steps, source->width),
        weight, bias, epsilon, y
    };
    return layer;
}

#endif
