/* The local time of the week, from an instant. */
#ifndef TINYML_CALENDAR_H
#define TINYML_CALENDAR_H

#include "numbers.h"

#define TINYML_SECOND ((int64_t)1000000)
#define TINYML_DAY ((int32_t)86400)

/* `offsets[0]` holds until `changes[0]`, and so on. Both are in seconds. */
typedef struct {
    const uint32_t *changes;
    const int32_t *offsets;
    int change_count;
} tinyml_zone;

/* Rounded down, also before 1970. */
static inline int64_t tinyml_quotient(int64_t x, int64_t divisor) {
    return x / divisor - (x % divisor < 0);
}

/* Microseconds since Monday began, from those since 1970, which began on a Thursday. */
static inline int64_t tinyml_time_of_week(const tinyml_zone *zone, int64_t time) {
    const int64_t week = TINYML_SECOND * 7 * TINYML_DAY;
    int first = 0, end = zone->change_count;
    while (first < end) {
        const int middle = (first + end) / 2;
        if (time < TINYML_SECOND * zone->changes[middle]) {
            end = middle;
        } else {
            first = middle + 1;
        }
    }
    const int64_t local = time + TINYML_SECOND * (zone->offsets[first] + 3 * TINYML_DAY);
    return local - tinyml_quotient(local, week) * week;
}

/* A sine with `cycles` a day, which leads by `quarters` of a cycle. The polynomial is Taylor's, on
 * half a cycle, and within 2e-7: the C library's sinf takes more flash than all of a classifier. */
static inline float tinyml_daily_wave(int32_t seconds, int cycles, int quarters) {
    const int32_t quarter = TINYML_DAY / 4;
    const int32_t phase = (seconds % TINYML_DAY * cycles + (quarters + 1) * quarter) % TINYML_DAY;
    const int32_t rising = (phase < 2 * quarter ? phase : TINYML_DAY - phase) - quarter;
    const float x = (float)rising * (6.2831853f / (float)TINYML_DAY);
    float sum = 1;
    for (int n = 13; n > 1; n -= 2) sum = 1 - sum * x * x / (float)(n * (n - 1));
    return x * sum;
}

#endif
