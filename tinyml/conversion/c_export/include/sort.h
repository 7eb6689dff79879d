/* Each row in rising order, within each group of its columns. */
#ifndef TINYML_SORT_H
#define TINYML_SORT_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    int group_size;
    float *y;
} tinyml_sort;

static inline const float *tinyml_sort_row(tinyml_sequence *self, int step) {
    tinyml_sort *layer = (tinyml_sort *)self;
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

static inline tinyml_sort tinyml_make_sort(
    tinyml_sequence *source, int group_size, float *y
) {
    tinyml_sort layer = {
        tinyml_derive(tinyml_sort_row, source, source->steps, source->width), group_size, y
    };
    return layer;
}

#endif
