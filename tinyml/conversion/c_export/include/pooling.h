/* Each feature's maximum or average over a window. Padding and marked steps do not count. */
#ifndef TINYML_POOLING_H
#define TINYML_POOLING_H

#include "marks.h"
#include "windows.h"

typedef enum { TINYML_MAX, TINYML_AVERAGE } tinyml_pooling;

typedef struct {
    tinyml_sequence out;
    tinyml_windows windows;
    tinyml_pooling kind;
    tinyml_sequence *marks;
    float *y;
} tinyml_pool;

static inline const float *tinyml_pool_row(tinyml_sequence *self, int window) {
    tinyml_pool *layer = (tinyml_pool *)self;
    const int width = self->width;
    float *y = layer->y;
    int count = 0;
    for (int place = 0; place < layer->windows.size; place++) {
        const int step = tinyml_step_in_window(&layer->windows, self->source, window, place);
        if (step < 0 || !tinyml_is_kept(layer->marks, step)) continue;
        const float *x = tinyml_row(self->source, step);
        if (++count == 1) {
            tinyml_copy(y, x, (size_t)width);
        } else if (layer->kind == TINYML_AVERAGE) { /* A running mean does not outgrow a float. */
            const float share = 1 / (float)count;
            for (int i = 0; i < width; i++) y[i] += (x[i] - y[i]) * share;
        } else { /* The last term lets a NaN through. */
            for (int i = 0; i < width; i++) y[i] = (x[i] > y[i] ? x[i] : y[i]) + (x[i] - x[i]);
        }
    }
    if (!count) tinyml_fill(y, 0, (size_t)width);
    return y;
}

static inline tinyml_pool tinyml_make_pool(
    tinyml_sequence *source, tinyml_windows windows, tinyml_pooling kind, tinyml_sequence *marks,
    float *y
) {
    tinyml_pool layer = {
        tinyml_derive(tinyml_pool_row, source, windows.count, source->width),
        windows, kind, marks, y
    };
    return layer;
}

static inline tinyml_windows tinyml_whole_window(const tinyml_sequence *source) {
    tinyml_windows windows = {source->steps, 1, 1, 0, 1, 0};
    return windows;
}

#endif
