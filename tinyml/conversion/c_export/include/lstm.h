/* c = forget * c + input * candidate;  h = output * squash(c). */
#ifndef TINYML_LSTM_H
#define TINYML_LSTM_H

#include "recurrent.h"

static inline void tinyml_update_lstm(
    const tinyml_cell *cell, const float *x, float *memory, float *sums
) {
    const int units = cell->units;
    float *h = memory, *c = memory + units;
    float *input = sums, *output = input + units, *forget = output + units;
    float *candidate = forget + units;
    tinyml_multiply(&cell->input_weights, cell->bias, x, sums);
    tinyml_multiply(&cell->hidden_weights, sums, h, sums);
    cell->gate(sums, 3 * units, cell->gate_slope);
    cell->squash(candidate, units, 0);
    for (int i = 0; i < units; i++) h[i] = c[i] = forget[i] * c[i] + input[i] * candidate[i];
    cell->squash(h, units, 0);
    for (int i = 0; i < units; i++) h[i] *= output[i];
}

static inline tinyml_cell tinyml_make_lstm(
    tinyml_matrix input_weights, const float *bias, tinyml_matrix hidden_weights,
    tinyml_activation *gate, float gate_slope, tinyml_activation *squash
) {
    const int units = hidden_weights.inputs;
    tinyml_cell cell = {
        tinyml_update_lstm, units, 2 * units, input_weights, bias, hidden_weights,
        gate, gate_slope, squash
    };
    return cell;
}

#endif
