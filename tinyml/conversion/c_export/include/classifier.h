/* A table classifier: from a row of raw readings to a label to act on, or a reason to hold back. */
#ifndef TINYML_CLASSIFIER_H
#define TINYML_CLASSIFIER_H

#include "calendar.h"
#include "history.h"
#include "matrix.h"
#include "screening.h"
#include "softmax.h"

typedef enum {
    TINYML_DECIDED, /* The label is the model's own. With any other reason it is the fallback. */
    TINYML_INPUT_MISSING,
    TINYML_INPUT_IMPLAUSIBLE,
    TINYML_LOW_CONFIDENCE,
    TINYML_DOUBTFUL_TIME
} tinyml_reason;

typedef struct {
    int label;
    float confidence; /* The likeliest label's probability. 0 for a faulty input or time. */
    tinyml_reason reason;
    int input; /* The first that is missing or implausible, or -1. */
} tinyml_decision;

static inline const char *tinyml_reason_text(tinyml_reason reason) {
    static const char texts[][25] = {
        "", "an input is missing", "an input is implausible", "the confidence is low",
        "the time is doubtful"
    };
    return texts[reason];
}

typedef struct {
    tinyml_limits limits;
    int categories; /* 0 for a number. */
    int first_feature, flags_missing;
    int matters; /* Whether a decision waits for it. */
    int patience, bridge; /* Cells until it is overdue, and until its last reading is no guide. */
    int first_cell, cell_count;
} tinyml_column;

typedef enum {
    TINYML_CHANGE, TINYML_MEAN, TINYML_MOVED,
    TINYML_SINE, TINYML_COSINE, TINYML_AFTER, TINYML_WEEKEND, TINYML_EVERY
} tinyml_term_kind;

typedef struct {
    tinyml_term_kind kind;
    int size, input, offset;
} tinyml_term;

typedef struct {
    const tinyml_column *columns;
    const tinyml_term *terms; /* Their features follow the columns'. */
    int column_count, term_count;
    const float *usual; /* For each feature of a column: the median, or a category's share. */
    tinyml_matrix weights; /* Of the features less their usual values, which keeps the precision. */
    const float *bias;
    int fallback;
    tinyml_codes error_codes;
    tinyml_codes placeholders; /* Those of them that stand for no reading, such as -999. */
    int is_series; /* Whether a reading is judged by those before it. */
    int64_t step, phase; /* Cells' length and start, in microseconds. 0 with no history. */
    int64_t earliness; /* A row stamped so little before the hour is that hour's row. */
    int64_t longest_leap;
    int confirming_rows; /* So many in a row must agree before the clock is believed to be reset. */
    tinyml_zone zone;
} tinyml_classifier;

typedef struct {
    double next_seconds; /* Of a row that comes with no time. */
    int64_t last, last_doubtful;
    int32_t has_last, doubtful_rows;
} tinyml_clock;

/* Where a state keeps each part. */
typedef struct {
    tinyml_clock *clock;
    tinyml_memory *memory;
    float *cells;
} tinyml_past;

static inline int64_t tinyml_tick(const tinyml_classifier *model, int64_t time) {
    return model->step ? tinyml_quotient(time - model->phase, model->step) : 0;
}

/* Moves the past up to a row's time. Returns 0, and keeps the past, if that time is doubtful. */
static inline int tinyml_move_to(const tinyml_classifier *model, tinyml_past past, int64_t time) {
    tinyml_clock *clock = past.clock;
    if (clock->has_last && (time < clock->last || time - clock->last > model->longest_leap)) {
        if (time <= clock->last_doubtful) clock->doubtful_rows = 0;
        clock->last_doubtful = time;
        if (++clock->doubtful_rows <= model->confirming_rows) return 0;
        clock->has_last = 0;
    }
    const int64_t passed =
        clock->has_last ? tinyml_tick(model, time) - tinyml_tick(model, clock->last) : INT32_MAX;
    for (int i = 0; i < model->column_count; i++) {
        const tinyml_column *column = &model->columns[i];
        if (!clock->has_last) memset(&past.memory[i], 0, sizeof past.memory[i]);
        if (passed) tinyml_age(past.cells + column->first_cell, column->cell_count, passed);
    }
    clock->last = time, clock->has_last = 1, clock->doubtful_rows = 0;
    return 1;
}

/* Replaces a column's reading with the one to use, which is NaN if there is none.
 * With NULL for `past`, the reading is judged alone. */
static inline tinyml_reason tinyml_read(
    const tinyml_classifier *model, int input, const tinyml_past *past, int64_t time, float *x
) {
    const tinyml_column *column = &model->columns[input];
    tinyml_memory blank, *memory = past ? &past->memory[input] : &blank;
    memset(&blank, 0, sizeof blank);
    int is_given = tinyml_is_finite(*x) && !tinyml_is_among(*x, model->placeholders);
    if (is_given && column->categories) {
        is_given = *x >= 0 && *x < (float)column->categories && *x == (float)(int)*x;
    }
    if (is_given) {
        const tinyml_limits *limits = &column->limits;
        if (tinyml_judge(*x, (double)time, limits, memory, model->error_codes) == TINYML_BELIEVED) {
            if (past && column->cell_count) past->cells[column->first_cell] = *x;
            return TINYML_DECIDED;
        }
    }
    *x = NAN;
    if (model->step && memory->has_believed) {
        const int64_t age =
            tinyml_tick(model, time) - tinyml_tick(model, (int64_t)memory->believed_time);
        if (age <= column->bridge) *x = memory->believed;
        if (age <= column->patience) return TINYML_DECIDED;
    }
    return is_given ? TINYML_INPUT_IMPLAUSIBLE : TINYML_INPUT_MISSING;
}

static inline void tinyml_column_features(
    const tinyml_column *column, const float *usual, float x, float *features
) {
    const int is_read = tinyml_is_finite(x);
    for (int i = 0; i < column->categories; i++) {
        features[i] = is_read ? (float)(x == (float)i) - usual[i] : 0;
    }
    if (!column->categories) features[0] = is_read ? x - usual[0] : 0;
    if (column->flags_missing) features[1] = (float)!is_read;
}

static inline float tinyml_term_feature(
    const tinyml_classifier *model, const tinyml_term *term, const tinyml_past *past,
    const float *readings, int64_t local
) {
    const int32_t seconds = (int32_t)(local / TINYML_SECOND);
    const int32_t on_time = (int32_t)((local + model->earliness) / TINYML_SECOND);
    switch (term->kind) {
    case TINYML_EVERY: return (float)((tinyml_tick(model, local) - term->offset) % term->size == 0);
    case TINYML_SINE: return tinyml_daily_wave(seconds, term->size, 0);
    case TINYML_COSINE: return tinyml_daily_wave(seconds, term->size, 1);
    case TINYML_AFTER: return (float)(on_time % TINYML_DAY >= term->size * (TINYML_DAY / 24));
    case TINYML_WEEKEND: return (float)(on_time / TINYML_DAY % 7 >= 5);
    default: break;
    }
    const tinyml_column *column = &model->columns[term->input];
    const float *cells = past->cells + column->first_cell, x = readings[term->input];
    if (term->kind == TINYML_CHANGE) return tinyml_change(cells, term->size, column->bridge, x);
    if (term->kind == TINYML_MOVED) return tinyml_moved(cells, term->size, x);
    return tinyml_mean(cells, term->size, model->usual[column->first_feature], x);
}

/* Overwrites `readings` and `features`. `y` gets the probabilities, or NaN if there are none. */
static inline tinyml_decision tinyml_classify(
    const tinyml_classifier *model, tinyml_past held, double seconds, float min_confidence,
    float *readings, float *features, float *y
) {
    const size_t classes = (size_t)model->weights.outputs;
    tinyml_decision decision = {model->fallback, 0, TINYML_DECIDED, -1};
    const int has_time = tinyml_is_finite((float)seconds) && fabsf((float)seconds) < 1e11f;
    const int64_t time = has_time ? (int64_t)(seconds * 1e6 + (seconds < 0 ? -0.5 : 0.5)) : 0;
    const int follows = model->is_series && has_time && tinyml_move_to(model, held, time);
    const tinyml_past *past = follows ? &held : NULL;
    tinyml_fill(y, NAN, classes);
    if (model->term_count && !past) {
        decision.reason = TINYML_DOUBTFUL_TIME;
        return decision;
    }

    for (int i = 0; i < model->column_count; i++) {
        const tinyml_column *column = &model->columns[i];
        const int first = column->first_feature;
        const tinyml_reason reason = tinyml_read(model, i, past, time, &readings[i]);
        if (reason != TINYML_DECIDED && column->matters && decision.input < 0) {
            decision.reason = reason, decision.input = i;
        }
        tinyml_column_features(column, model->usual + first, readings[i], features + first);
    }
    const int64_t local = model->zone.offsets ? tinyml_time_of_week(&model->zone, time) : 0;
    for (int i = 0; past && i < model->term_count; i++) {
        features[model->weights.inputs - model->term_count + i] =
            tinyml_term_feature(model, &model->terms[i], past, readings, local);
    }

    tinyml_multiply(&model->weights, model->bias, features, y);
    if (!tinyml_are_finite(y, classes)) {
        tinyml_fill(y, NAN, classes);
        if (decision.input < 0) decision.reason = TINYML_INPUT_IMPLAUSIBLE;
        return decision;
    }
    tinyml_softmax(y, (int)classes, 0);
    if (decision.reason != TINYML_DECIDED) return decision;
    size_t best = 0;
    for (size_t i = 1; i < classes; i++) best = y[i] > y[best] ? i : best;
    decision.confidence = y[best];
    if (y[best] >= min_confidence) {
        decision.label = (int)best;
    } else {
        decision.reason = TINYML_LOW_CONFIDENCE;
    }
    return decision;
}

#endif
