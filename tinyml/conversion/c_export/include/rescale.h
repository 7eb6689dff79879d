/* activation((x - mean) * factor + offset), at each step. */
#ifndef TINYML_RESCALE_H
#define TINYML_RESCALE_H

#include "activations.h"
#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    const float *table; /* A row of means, one of factors and one of offsets. */
    tinyml_activation *activation;
    float alpha;
    float *y;
} tinyml_rescale;

static inline const float *tinyml_rescale_row(tinyml_sequence *self, int step) {
    tinyml_rescale *layer = (tinyml_rescale *)self;
    const int width = self->width;
    const float *x = tinyml_row(self->source, step);
    const float *mean = layer->table, *factor = mean + width, *offset = factor + width;
    for (int i = 0; i < width; i++) layer->y[i] = (x[i] - mean[i]) * factor[i] + offset[i];
    layer->activation(layer->y, width, layer->alpha);
    return layer->y;
}

static inline tinyml_rescale tinyml_make_rescale(
    tinyml_sequence *source, const float *table, tinyml_activation *activation, float alpha,
    float *y
) {
    tinyml_rescale layer = {
        tinyml_derive(tinyml_rescale_row, source, source->steps, source->width),
        table, activation, alpha, y
    };
    return layer;
}

#endif
