/* One direction of one recurrent layer. Its row at a step is h. */
#ifndef TINYML_RECURRENT_H
#define TINYML_RECURRENT_H

#include "activations.h"
#include "marks.h"
#include "matrix.h"

typedef struct tinyml_cell tinyml_cell;

/* The gates lie side by side, as in ONNX, with the candidate last. */
struct tinyml_cell {
    void (*update)(const tinyml_cell *cell, const float *x, float *memory, float *scratch);
    int units, state_size;
    tinyml_matrix input_weights; /* Of all the gates and the candidate. */
    const float *bias;
    tinyml_matrix hidden_weights; /* In a GRU, without the candidate's. */
    tinyml_activation *gate;
    float gate_slope;
    tinyml_activation *squash;
};

typedef struct {
    tinyml_sequence out;
    const tinyml_cell *cell;
    tinyml_sequence *start; /* A vector, or NULL for zeros. */
    tinyml_sequence *marks;
    float *memory; /* h, and then an LSTM's c. */
    float *scratch; /* 4 floats a unit. Layers may share it. */
    int steps_taken;
} tinyml_recurrent;

static inline const float *tinyml_recurrent_row(tinyml_sequence *self, int step) {
    tinyml_recurrent *layer = (tinyml_recurrent *)self;
    const tinyml_cell *cell = layer->cell;
    if (step + 1 < layer->steps_taken) layer->steps_taken = 0; /* It cannot go back. */
    if (!layer->steps_taken && layer->start) {
        tinyml_copy(layer->memory, tinyml_row(layer->start, 0), (size_t)cell->state_size);
    } else if (!layer->steps_taken) {
        tinyml_fill(layer->memory, 0, (size_t)cell->state_size);
    }
    for (; layer->steps_taken <= step; layer->steps_taken++) {
        if (!tinyml_is_kept(layer->marks, layer->steps_taken)) continue;
        const float *x = tinyml_row(self->source, layer->steps_taken);
        cell->update(cell, x, layer->memory, layer->scratch);
    }
    return layer->memory;
}

static inline tinyml_recurrent tinyml_make_recurrent(
    tinyml_sequence *source, const tinyml_cell *cell, tinyml_sequence *start,
    tinyml_sequence *marks, float *memory, float *scratch
) {
    tinyml_recurrent layer = {
        tinyml_derive(tinyml_recurrent_row, source, source->steps, cell->units),
        cell, start, marks, memory, scratch, 0
    };
    if (start && start->status > layer.out.status) layer.out.status = start->status;
    return layer;
}

typedef struct {
    tinyml_sequence out;
} tinyml_final;

static inline const float *tinyml_final_row(tinyml_sequence *self, int step) {
    (void)step;
    return tinyml_row(self->source, self->source->steps - 1);
}

/* The whole state after the last step, as a vector. */
static inline tinyml_final tinyml_make_final(tinyml_recurrent *layer) {
    tinyml_final last = {tinyml_derive(tinyml_final_row, &layer->out, 1, layer->cell->state_size)};
    return last;
}

#endif
