/* Layers that only choose steps: step t is the source's step `first + t * stride`. */
#ifndef TINYML_SLICE_H
#define TINYML_SLICE_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    int first, stride;
} tinyml_slice;

static inline const float *tinyml_slice_row(tinyml_sequence *self, int step) {
    const tinyml_slice *slice = (tinyml_slice *)self;
    return tinyml_row(self->source, slice->first + step * slice->stride);
}

static inline tinyml_slice tinyml_steps_of(
    tinyml_sequence *source, int first, int stride, int steps
) {
    tinyml_slice slice = {
        tinyml_derive(tinyml_slice_row, source, steps, source->width), first, stride
    };
    return slice;
}

static inline tinyml_slice tinyml_make_last(tinyml_sequence *source) {
    return tinyml_steps_of(source, source->steps - 1, 1, 1);
}

static inline tinyml_slice tinyml_make_reversed(tinyml_sequence *source) {
    return tinyml_steps_of(source, source->steps - 1, -1, source->steps);
}

static inline tinyml_slice tinyml_make_repeat(tinyml_sequence *vector, int steps) {
    return tinyml_steps_of(vector, 0, 0, steps);
}

/* A negative bound counts from the end, and one beyond either end stops there. */
static inline int tinyml_slice_bound(int32_t bound, int steps, int stride) {
    const int least = stride < 0 ? -1 : 0, most = steps + least;
    if (bound < 0) bound += steps;
    return bound < least ? least : bound > most ? most : (int)bound;
}

/* Python's [start:stop:stride]. An open end is plus or minus INT32_MAX. */
static inline tinyml_slice tinyml_make_slice(
    tinyml_sequence *source, int32_t start, int32_t stop, int stride
) {
    const int first = tinyml_slice_bound(start, source->steps, stride);
    const int reach = tinyml_slice_bound(stop, source->steps, stride) - first;
    const int sign = stride < 0 ? -1 : 1;
    const int steps = reach * sign > 0 ? (reach - sign) / stride + 1 : 0;
    return tinyml_steps_of(source, first, stride, steps);
}

#endif
