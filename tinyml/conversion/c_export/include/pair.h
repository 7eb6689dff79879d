/* Two sequences as one: added, as a residual block ends, or side by side. */
#ifndef TINYML_PAIR_H
#define TINYML_PAIR_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    tinyml_sequence *other;
    float *y;
} tinyml_pair;

static inline const float *tinyml_sum_row(tinyml_sequence *self, int step) {
    tinyml_pair *pair = (tinyml_pair *)self;
    tinyml_copy(pair->y, tinyml_row(self->source, step), (size_t)self->width);
    const float *other = tinyml_row(pair->other, step);
    for (int i = 0; i < self->width; i++) pair->y[i] += other[i];
    return pair->y;
}

static inline const float *tinyml_joined_row(tinyml_sequence *self, int step) {
    tinyml_pair *pair = (tinyml_pair *)self;
    const size_t left = (size_t)self->source->width;
    tinyml_copy(pair->y, tinyml_row(self->source, step), left);
    tinyml_copy(pair->y + left, tinyml_row(pair->other, step), (size_t)pair->other->width);
    return pair->y;
}

static inline tinyml_pair tinyml_make_sum(tinyml_sequence *one, tinyml_sequence *other, float *y) {
    tinyml_pair pair = {tinyml_derive(tinyml_sum_row, one, one->steps, one->width), other, y};
    if (other->steps != one->steps) pair.out.status = TINYML_WRONG_STEPS;
    if (other->status > pair.out.status) pair.out.status = other->status;
    return pair;
}

static inline tinyml_pair tinyml_make_joined(
    tinyml_sequence *one, tinyml_sequence *other, float *y
) {
    tinyml_pair pair = tinyml_make_sum(one, other, y);
    pair.out.row = tinyml_joined_row;
    pair.out.width += other->width;
    return pair;
}

#endif
