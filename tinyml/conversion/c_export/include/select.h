/* Some columns of each row, in a given order. */
#ifndef TINYML_SELECT_H
#define TINYML_SELECT_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    const int32_t *columns;
    float *y;
} tinyml_select;

static inline const float *tinyml_select_row(tinyml_sequence *self, int step) {
    tinyml_select *layer = (tinyml_select *)self;
    const float *x = tinyml_row(self->source, step);
    for (int i = 0; i < self->width; i++) layer->y[i] = x[layer->columns[i]];
    return layer->y;
}

static inline tinyml_select tinyml_make_select(
    tinyml_sequence *source, const int32_t *columns, int count, float *y
) {
    tinyml_select layer = {
        tinyml_derive(tinyml_select_row, source, source->steps, count), columns, y
    };
    return layer;
}

#endif
