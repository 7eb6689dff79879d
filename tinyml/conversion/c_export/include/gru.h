/* h = update * h + (1 - update) * candidate, where a reset gate weighs h in the candidate. */
#ifndef TINYML_GRU_H
#define TINYML_GRU_H

#include "recurrent.h"

typedef struct {
    tinyml_cell cell;
    tinyml_matrix candidate_weights; /* Of h. */
    const float *candidate_bias; /* The reset gate weighs it too. NULL if that gate comes first. */
} tinyml_gru;

static inline void tinyml_update_gru(
    const tinyml_cell *cell, const float *x, float *h, float *sums
) {
    const tinyml_gru *gru = (const tinyml_gru *)cell;
    const int units = cell->units;
    float *update = sums, *reset = update + units, *candidate = reset + units;
    float *past = candidate + units;
    tinyml_multiply(&cell->input_weights, cell->bias, x, sums);
    tinyml_multiply(&cell->hidden_weights, sums, h, sums);
    cell->gate(sums, 2 * units, cell->gate_slope);
    if (gru->candidate_bias) {
        tinyml_multiply(&gru->candidate_weights, gru->candidate_bias, h, past);
        for (int i = 0; i < units; i++) candidate[i] += reset[i] * past[i];
    } else {
        for (int i = 0; i < units; i++) past[i] = reset[i] * h[i];
        tinyml_multiply(&gru->candidate_weights, candidate, past, candidate);
    }
    cell->squash(candidate, units, 0);
    for (int i = 0; i < units; i++) h[i] = update[i] * h[i] + (1 - update[i]) * candidate[i];
}

static inline tinyml_gru tinyml_make_gru(
    tinyml_matrix input_weights, const float *bias, tinyml_matrix hidden_weights,
    tinyml_matrix candidate_weights, const float *candidate_bias,
    tinyml_activation *gate, float gate_slope, tinyml_activation *squash
) {
    const int units = hidden_weights.inputs;
    tinyml_gru gru = {
        {tinyml_update_gru, units, units, input_weights, bias, hidden_weights,
         gate, gate_slope, squash},
        candidate_weights, candidate_bias
    };
    return gru;
}

#endif
