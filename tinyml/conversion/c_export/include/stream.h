/* A stream with a window: each reading runs the network on the latest ones. */
#ifndef TINYML_STREAM_H
#define TINYML_STREAM_H

#include "sequence.h"

typedef tinyml_status tinyml_network(const float *x, int steps, float *y);

/* `readings` has room for one row more than the window, so that a refused one displaces none.
 * `count` is how many it holds. What the network leaves of y's `outputs` floats is NaN. */
static inline void tinyml_slide(
    tinyml_network *network, int window, int inputs, size_t outputs, float *readings,
    uint32_t *count, const float *x, float *y
) {
    const size_t width = (size_t)inputs;
    const int is_full = *count >= (uint32_t)window, steps = is_full ? window : (int)*count + 1;
    float *first = is_full ? readings + width : readings;
    const int is_finite = tinyml_are_finite(x, width);
    tinyml_copy(first + (size_t)(steps - 1) * width, x, width);
    tinyml_fill(y, NAN, outputs);
    if (!is_finite || network(first, steps, y) == TINYML_NOT_FINITE) return;
    tinyml_copy(readings, first, (size_t)steps * width);
    *count = (uint32_t)steps;
}

#endif
