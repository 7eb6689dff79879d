/* Each row is groups of quantiles. Those that cross are put in order, as in Python. */
#ifndef TINYML_QUANTILES_H
#define TINYML_QUANTILES_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    int group_size;
    float *y;
} tinyml_quantiles;

static inline const float *tinyml_quantiles_row(tinyml_sequence *self, int step) {
    tinyml_quantiles *layer = (tinyml_quantiles *)self;
    const float *x = tinyml_row(self->source, step);
    for (int i = 0; i < self->width; i++) {
        int place = i;
        for (; place % layer->group_size && layer->y[place - 1] > x[i]; place--) {
            layer->y[place] = layer->y[place - 1];
        }
        layer->y[place] = x[i];
    }
    return layer->y;
}

static inline tinyml_quantiles tinyml_make_quantiles(
    tinyml_sequence *source, int group_size, float *y
) {
    tinyml_quantiles layer = {
        tinyml_derive(tinyml_quantiles_row, source, source->steps, source->width), group_size, y
    };
    return layer;
}

#endif
