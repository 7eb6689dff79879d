/* Steps at which every feature has one value are marked as padding, and set to zero. */
#ifndef TINYML_MASKING_H
#define TINYML_MASKING_H

#include "marks.h"

typedef struct {
    tinyml_sequence out;
    float value;
} tinyml_marks;

static inline const float *tinyml_marks_row(tinyml_sequence *self, int step) {
    const float *x = tinyml_row(self->source, step), value = ((tinyml_marks *)self)->value;
    for (int i = 0; i < self->width; i++) {
        if (x[i] != value) return x;
    }
    return NULL;
}

static inline tinyml_marks tinyml_make_marks(tinyml_sequence *source, float value) {
    tinyml_marks marks = {
        tinyml_derive(tinyml_marks_row, source, source->steps, source->width), value
    };
    return marks;
}

static inline const float *tinyml_leading_marks_row(tinyml_sequence *self, int step) {
    const float *row = NULL;
    while (!row && step >= 0) row = tinyml_row(self->source, step--);
    return row;
}

/* Only the marks before the first step that is kept. */
static inline tinyml_marks tinyml_make_leading_marks(tinyml_sequence *marks) {
    tinyml_marks leading = tinyml_make_marks(marks, 0);
    leading.out.row = tinyml_leading_marks_row;
    return leading;
}

typedef struct {
    tinyml_sequence out;
    tinyml_sequence *marks;
    float *zeros;
} tinyml_masked;

static inline const float *tinyml_masked_row(tinyml_sequence *self, int step) {
    tinyml_masked *layer = (tinyml_masked *)self;
    if (tinyml_is_kept(layer->marks, step)) return tinyml_row(self->source, step);
    tinyml_fill(layer->zeros, 0, (size_t)self->width);
    return layer->zeros;
}

static inline tinyml_masked tinyml_make_masked(
    tinyml_sequence *source, tinyml_sequence *marks, float *y
) {
    tinyml_masked layer = {
        tinyml_derive(tinyml_masked_row, source, source->steps, source->width), marks, y
    };
    return layer;
}

#endif
