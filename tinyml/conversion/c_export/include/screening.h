/* The rule that tells a sensor's readings from its faults, by the readings before.
 * It is tinyml's own rule (pyx/screening.pyx), and a test holds the two together. */
#ifndef TINYML_SCREENING_H
#define TINYML_SCREENING_H

#include "numbers.h"

typedef enum {
    TINYML_BELIEVED, TINYML_ERROR_CODE, TINYML_IMPLAUSIBLE, TINYML_STUCK, TINYML_JUMP
} tinyml_verdict;

enum {
    TINYML_LONGEST_GLITCH = 3, /* Readings in a row. */
    TINYML_LONGEST_PAUSE = 4, /* Paces. A longer gap does not count towards being stuck. */
    TINYML_MOST_COARSENESS = 16
};

/* Times are whole microseconds, which a double holds exactly. An 8-bit Arduino's does not. */
typedef char tinyml_needs_doubles_of_64_bits[sizeof(double) == 8 ? 1 : -1];

typedef struct {
    double pace; /* The usual time between readings. */
    double stuck_after; /* For how long a working sensor may repeat itself. */
    float low, high; /* Nothing outside these is believed. */
    float usual_low, usual_high; /* Outside these, an error code is not taken for a reading. */
    float jump; /* A larger move within a pace waits for later readings to confirm it. */
    float usual_move; /* A sensor that moves only in larger steps may repeat itself for longer. */
    float floor, ceiling; /* At or beyond these it may rest for ever. */
    float trusted_low, trusted_high; /* A jump to between these needs no confirming. */
} tinyml_limits;

/* All that the rule knows of one sensor's past. It starts as zeros. */
typedef struct {
    double time, unchanged_for, believed_time, jump_time;
    float value, believed; /* The last reading, and the last that was believed. */
    float resolution; /* About the smallest of its recent moves. */
    uint8_t has_value, has_believed, verdict;
    uint8_t jumps; /* How many readings have been jumps, since `jump_time`. */
} tinyml_memory;

typedef struct {
    const float *values;
    int count;
} tinyml_codes;

static inline int tinyml_is_among(float value, tinyml_codes codes) {
    for (int i = 0; i < codes.count; i++) {
        if (value == codes.values[i]) return 1;
    }
    return 0;
}

/* Whether the quantity could have moved so far. It wanders with the root of the time. */
static inline int tinyml_is_within_reach(float move, double elapsed, const tinyml_limits *limits) {
    const float jumps = fabsf(move) / limits->jump;
    return fabsf(move) <= limits->jump || jumps * jumps <= (float)elapsed / (float)limits->pace;
}

static inline int tinyml_is_stuck(
    float value, const tinyml_limits *limits, const tinyml_memory *past
) {
    const float most = (float)TINYML_MOST_COARSENESS, ratio = past->resolution / limits->usual_move;
    const float coarseness = ratio > most ? most : ratio > 1 ? ratio : 1;
    return past->unchanged_for > limits->stuck_after * (double)coarseness
        && limits->floor < value && value < limits->ceiling;
}

static inline tinyml_verdict tinyml_verdict_on(
    float value, double time, const tinyml_limits *limits, const tinyml_memory *past,
    tinyml_codes codes
) {
    if (value == past->value && past->verdict == TINYML_ERROR_CODE) return TINYML_ERROR_CODE;
    const double elapsed = (past->jumps ? past->jump_time : time) - past->believed_time;
    const float move = value - past->believed;
    const int has_trend = tinyml_is_finite(limits->jump) && past->has_believed;
    const int is_jump = has_trend && !tinyml_is_within_reach(move, elapsed, limits);
    /* A code is a reading like any other if the sensor drifts to it, as to 0 in a first frost. */
    const int drifted = has_trend && fabsf(move) <= limits->jump;
    const int is_unusual = (value < limits->usual_low || value > limits->usual_high) && !drifted;
    if ((is_jump || is_unusual) && tinyml_is_among(value, codes)) return TINYML_ERROR_CODE;
    if (value < limits->low || value > limits->high) return TINYML_IMPLAUSIBLE;
    if (tinyml_is_stuck(value, limits, past)) return TINYML_STUCK;
    if (limits->trusted_low <= value && value <= limits->trusted_high) return TINYML_BELIEVED;
    /* Where some readings are trusted, any other needs a believed one before it, or confirming. */
    const int is_unsupported = limits->trusted_low <= limits->trusted_high && !has_trend;
    if (!is_jump && !is_unsupported) return TINYML_BELIEVED;
    /* Rows that repeat a held state come faster than the sensor's pace, so time must pass too. */
    const int has_lasted = past->jumps >= TINYML_LONGEST_GLITCH
        && time - past->jump_time > ((double)TINYML_LONGEST_GLITCH - 0.5) * limits->pace;
    if (has_lasted && tinyml_is_within_reach(value - past->value, time - past->time, limits)) {
        return TINYML_BELIEVED;
    }
    return TINYML_JUMP;
}

/* Judges a finite reading, and remembers it. */
static inline tinyml_verdict tinyml_judge(
    float value, double time, const tinyml_limits *limits, tinyml_memory *past, tinyml_codes codes
) {
    if (past->has_value && value == past->value) {
        const double pause = time - past->time, most = (double)TINYML_LONGEST_PAUSE * limits->pace;
        past->unchanged_for += pause < most ? pause : most;
    } else if (past->has_value) {
        const float move = fabsf(value - past->value), most = 1.25f * past->resolution;
        past->unchanged_for = 0;
        past->resolution = most > 0 && most < move ? most : move;
    }
    const tinyml_verdict verdict = tinyml_verdict_on(value, time, limits, past, codes);
    if (verdict == TINYML_BELIEVED) {
        past->believed = value, past->believed_time = time, past->has_believed = 1, past->jumps = 0;
    } else if (verdict == TINYML_JUMP) {
        if (!past->jumps) past->jump_time = time;
        if (past->jumps < TINYML_LONGEST_GLITCH) past->jumps++;
    }
    past->value = value, past->time = time, past->has_value = 1, past->verdict = (uint8_t)verdict;
    return verdict;
}

#endif
