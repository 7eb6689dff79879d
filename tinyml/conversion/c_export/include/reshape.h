/* A sequence as one vector, step after step, and a vector cut into steps. */
#ifndef TINYML_RESHAPE_H
#define TINYML_RESHAPE_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    float *y;
} tinyml_reshape;

static inline const float *tinyml_flattened_row(tinyml_sequence *self, int step) {
    float *y = ((tinyml_reshape *)self)->y;
    const size_t width = (size_t)self->source->width;
    for (step = 0; step < self->source->steps; step++) {
        tinyml_copy(y + (size_t)step * width, tinyml_row(self->source, step), width);
    }
    return y;
}

static inline tinyml_reshape tinyml_make_flattened(tinyml_sequence *source, int steps, float *y) {
    tinyml_reshape layer = {
        tinyml_derive(tinyml_flattened_row, source, 1, steps * source->width), y
    };
    if (source->status == TINYML_DONE && source->steps != steps) {
        layer.out.status = TINYML_WRONG_STEPS;
    }
    return layer;
}

static inline const float *tinyml_cut_row(tinyml_sequence *self, int step) {
    return tinyml_row(self->source, 0) + step * self->width;
}

static inline tinyml_reshape tinyml_make_cut(tinyml_sequence *vector, int steps) {
    tinyml_reshape layer = {
        tinyml_derive(tinyml_cut_row, vector, steps, vector->width / steps), NULL
    };
    return layer;
}

#endif
