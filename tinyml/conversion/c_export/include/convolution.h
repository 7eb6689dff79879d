/* A convolution is a dense layer on these rows: each window's steps side by side, oldest first. */
#ifndef TINYML_CONVOLUTION_H
#define TINYML_CONVOLUTION_H

#include "windows.h"

typedef struct {
    tinyml_sequence out;
    tinyml_windows windows;
    float *y;
} tinyml_gather;

static inline const float *tinyml_gather_row(tinyml_sequence *self, int window) {
    tinyml_gather *layer = (tinyml_gather *)self;
    const size_t width = (size_t)self->source->width;
    float *y = layer->y;
    for (int place = 0; place < layer->windows.size; place++, y += width) {
        const int step = tinyml_step_in_window(&layer->windows, self->source, window, place);
        if (step < 0) {
            tinyml_fill(y, 0, width);
        } else {
            tinyml_copy(y, tinyml_row(self->source, step), width);
        }
    }
    return layer->y;
}

static inline tinyml_gather tinyml_make_gather(
    tinyml_sequence *source, tinyml_windows windows, float *y
) {
    tinyml_gather layer = {
        tinyml_derive(tinyml_gather_row, source, windows.count, windows.size * source->width),
        windows, y
    };
    return layer;
}

/* In a stream: moves the one new row into `past`, which holds the latest `steps` of them. */
static inline tinyml_array tinyml_make_past(tinyml_sequence *source, int steps, float *past) {
    const size_t width = (size_t)source->width, older = (size_t)(steps - 1) * width;
    tinyml_array array = tinyml_make_array(past, steps, source->width);
    array.out.status = source->status;
    if (source->status == TINYML_DONE) {
        tinyml_copy(past, past + width, older);
        tinyml_copy(past + older, tinyml_row(source, 0), width);
    }
    return array;
}

/* The same, but the first row fills `past`. One more float, after the rows, says that it has. */
static inline tinyml_array tinyml_make_replicated_past(
    tinyml_sequence *source, int steps, float *past
) {
    const size_t width = (size_t)source->width;
    float *filled = past + (size_t)steps * width;
    const tinyml_array array = tinyml_make_past(source, steps, past);
    if (source->status == TINYML_DONE && *filled < 1) {
        for (float *row = past; row < filled - width; row += width) {
            tinyml_copy(row, filled - width, width);
        }
        *filled = 1;
    }
    return array;
}

#endif
