/* A ring of a sequence's latest rows, for a layer that reads rows twice or backwards.
 *
 * A row that has left the ring is computed again. So a short ring costs time, never accuracy.
 */
#ifndef TINYML_BUFFER_H
#define TINYML_BUFFER_H

#include "sequence.h"

typedef struct {
    tinyml_sequence out;
    float *rows;
    int capacity;
    int first, end; /* The steps that it holds. */
} tinyml_buffer;

static inline float *tinyml_buffer_slot(const tinyml_buffer *buffer, int step) {
    return buffer->rows + (size_t)(step % buffer->capacity) * (size_t)buffer->out.width;
}

static inline const float *tinyml_buffer_row(tinyml_sequence *self, int step) {
    tinyml_buffer *buffer = (tinyml_buffer *)self;
    const int earliest = step < buffer->capacity ? 0 : step - buffer->capacity + 1;
    if (step < buffer->first) { /* The reader goes backwards, and will want the rows before. */
        buffer->first = buffer->end = earliest;
    } else if (earliest > buffer->end) {
        buffer->first = buffer->end = step;
    }
    for (; buffer->end <= step; buffer->end++) {
        const float *row = tinyml_row(self->source, buffer->end);
        tinyml_copy(tinyml_buffer_slot(buffer, buffer->end), row, (size_t)self->width);
    }
    if (buffer->first < earliest) buffer->first = earliest;
    return tinyml_buffer_slot(buffer, step);
}

/* `rows` has room for `capacity` of them. */
static inline tinyml_buffer tinyml_make_buffer(tinyml_sequence *source, int capacity, float *rows) {
    tinyml_buffer buffer = {
        tinyml_derive(tinyml_buffer_row, source, source->steps, source->width), rows, capacity, 0, 0
    };
    return buffer;
}

#endif
