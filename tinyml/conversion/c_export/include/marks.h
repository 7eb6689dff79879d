/* Marks say which steps are only padding. They are a sequence whose row is NULL at those steps. */
#ifndef TINYML_MARKS_H
#define TINYML_MARKS_H

#include "sequence.h"

/* With NULL for `marks`, every step is kept. */
static inline int tinyml_is_kept(tinyml_sequence *marks, int step) {
    return !marks || tinyml_row(marks, step);
}

#endif
