/* Where the windows of a convolution or a pooling lie. */
#ifndef TINYML_WINDOWS_H
#define TINYML_WINDOWS_H

#include "sequence.h"

typedef struct {
    int size, stride, dilation;
    int first, count; /* The step at which the first starts, and how many there are. */
    int replicates; /* Whether padding is the nearest real step. */
} tinyml_windows;

/* `before` and `after` are steps of padding. */
static inline tinyml_windows tinyml_padded_windows(
    const tinyml_sequence *source, int size, int stride, int dilation, int before, int after
) {
    const int spare = source->steps + before + after - ((size - 1) * dilation + 1);
    const int count = spare < 0 ? 0 : spare / stride + 1;
    tinyml_windows windows = {size, stride, dilation, -before, count, 0};
    return windows;
}

/* Keras's "same": a window for each stride, with any odd step of padding at the end. */
static inline tinyml_windows tinyml_same_windows(
    const tinyml_sequence *source, int size, int stride
) {
    const int count = (source->steps + stride - 1) / stride;
    const int padding = (count - 1) * stride + size - source->steps;
    tinyml_windows windows = {size, stride, 1, padding > 0 ? -(padding / 2) : 0, count, 0};
    return windows;
}

static inline tinyml_windows tinyml_replicating(tinyml_windows windows) {
    windows.replicates = 1;
    return windows;
}

/* The source's step at one place of a window, or -1 where that is padding. */
static inline int tinyml_step_in_window(
    const tinyml_windows *windows, const tinyml_sequence *source, int window, int place
) {
    const int step = windows->first + window * windows->stride + place * windows->dilation;
    if (step >= 0 && step < source->steps) return step;
    if (!windows->replicates) return -1;
    return step < 0 ? 0 : source->steps - 1;
}

#endif
