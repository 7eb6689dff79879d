/* Features of an input's recent past. Time is cut into equal cells, and each keeps the input's last
 * believed reading, or NaN. `cells[n]` lies n cells back, and x is the row's own reading or NaN. */
#ifndef TINYML_HISTORY_H
#define TINYML_HISTORY_H

#include "numbers.h"

/* Lets so many cells pass. */
static inline void tinyml_age(float *cells, int count, int64_t passed) {
    const int empty = passed < count ? (int)passed : count;
    tinyml_copy(cells + empty, cells, (size_t)(count - empty));
    tinyml_fill(cells, NAN, (size_t)empty);
}

/* x less the reading `size` cells back. A gap there that began at most `bridge` cells earlier is
 * crossed by a straight line. After a longer one, the first reading since stands in. */
static inline float tinyml_change(const float *cells, int size, int bridge, float x) {
    if (!tinyml_is_finite(x)) return 0;
    int after = size;
    while (after > 0 && !tinyml_is_finite(cells[after])) after--;
    const float first = after ? cells[after] : x;
    for (int before = size + 1; after < size && before <= size + bridge; before++) {
        if (!tinyml_is_finite(cells[before])) continue;
        const float share = (float)(size - after) / (float)(before - after);
        return (x - first) - share * (cells[before] - first);
    }
    return x - first;
}

/* Of x and the `size` - 1 cells before, less the input's median. */
static inline float tinyml_mean(const float *cells, int size, float median, float x) {
    float total = 0;
    int count = 0;
    for (int back = 0; back < size; back++) {
        const float value = back ? cells[back] : x;
        if (tinyml_is_finite(value)) total += value - median, count++;
    }
    return count ? total / (float)count : 0;
}

static inline float tinyml_moved(const float *cells, int size, float x) {
    for (int back = 1; back <= size && tinyml_is_finite(x); back++) {
        if (tinyml_is_finite(cells[back]) && cells[back] != x) return 1;
    }
    return 0;
}

#endif
