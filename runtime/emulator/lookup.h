/* The neural engine's activation table. Its layout and modes are inferred from the values in
 * Apple's tables; mode 1 gives the sigmoid(3) that was measured on a chip, to the bit. */
#ifndef EMULATOR_LOOKUP_H
#define EMULATOR_LOOKUP_H

#include "runtime/emulator/loops.h"

enum { LOOKUP_KNOTS = 33, LOOKUP_BYTES = 86 };

struct lookup_table {
    float low, high;    /* inputs at or beyond these... */
    float below, above; /* ...give these */
    float knots[LOOKUP_KNOTS];
    float low_slope, low_intercept, high_slope, high_intercept;
    uint16_t mode;
    int16_t spacing; /* knots are 2^-spacing apart */
};

/* False if the mode, or the spacing in that mode, is not one that Apple's tables have. */
bool lookup_table_read(struct lookup_table *table, const struct loops *loops, const uint8_t *bytes);
void lookup_table_apply(const struct lookup_table *table, float *values, int64_t count);

#endif
