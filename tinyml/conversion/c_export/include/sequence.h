/* A sequence is rows of floats, one for each step; a vector is a sequence of one step.
 *
 * Each layer is a sequence that computes a row when it is asked for one, from the rows that it
 * asks of its source. So a network holds about a row for each layer, however many steps it is
 * given. A layer's struct starts with its sequence, `out`, and `tinyml_make_*` only fills it in.
 */
#ifndef TINYML_SEQUENCE_H
#define TINYML_SEQUENCE_H

#include "numbers.h"

typedef enum { TINYML_DONE, TINYML_WRONG_STEPS, TINYML_NOT_FINITE } tinyml_status;

typedef struct tinyml_sequence tinyml_sequence;

/* The row stays valid until the next is asked of this sequence, or of any that it reads. */
typedef const float *tinyml_row_function(tinyml_sequence *self, int step);

struct tinyml_sequence {
    tinyml_row_function *row;
    tinyml_sequence *source;
    int steps, width;
    tinyml_status status; /* No row may be asked for unless this is TINYML_DONE. */
};

static inline const float *tinyml_row(tinyml_sequence *sequence, int step) {
    return sequence->row(sequence, step);
}

static inline tinyml_sequence tinyml_derive(
    tinyml_row_function *row, tinyml_sequence *source, int steps, int width
) {
    tinyml_sequence out = {row, source, steps > 0 ? steps : 0, width, source->status};
    if (steps < 1) out.status = TINYML_WRONG_STEPS;
    return out;
}

/* Rows that lie in memory: the readings, or a state to start from. */
typedef struct {
    tinyml_sequence out;
    const float *rows;
} tinyml_array;

static inline const float *tinyml_array_row(tinyml_sequence *self, int step) {
    return ((tinyml_array *)self)->rows + (size_t)step * (size_t)self->width;
}

static inline tinyml_array tinyml_make_array(const float *rows, int steps, int width) {
    tinyml_array array = {{tinyml_array_row, NULL, steps, width, TINYML_DONE}, rows};
    return array;
}

/* What the caller gives. `exact_steps` is the only length that the model takes, or 0. */
static inline tinyml_array tinyml_make_checked(
    const float *x, int steps, int width, int exact_steps
) {
    tinyml_array input = tinyml_make_array(x, steps > 0 ? steps : 0, width);
    if (!tinyml_are_finite(x, (size_t)input.out.steps * (size_t)width)) {
        input.out.status = TINYML_NOT_FINITE;
    } else if (steps < 1 || (exact_steps && steps != exact_steps)) {
        input.out.status = TINYML_WRONG_STEPS;
    }
    return input;
}

/* Computes each of the outputs into `y`, one after another. If any fails, all are NaN. */
static inline tinyml_status tinyml_write(tinyml_sequence *const *outputs, int count, float *y) {
    tinyml_status status = TINYML_DONE;
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        if (outputs[i]->status > status) status = outputs[i]->status;
    }
    for (int i = 0; i < count; i++) {
        const size_t width = (size_t)outputs[i]->width;
        for (int step = 0; step < outputs[i]->steps; step++, size += width) {
            if (status != TINYML_DONE) continue;
            const float *row = tinyml_row(outputs[i], step);
            for (size_t j = 0; j < width; j++) {
                if (!tinyml_is_finite(y[size + j] = row[j])) status = TINYML_NOT_FINITE;
            }
        }
    }
    if (status != TINYML_DONE) tinyml_fill(y, NAN, size);
    return status;
}

#endif
