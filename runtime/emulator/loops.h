/* The emulator's inner loops, once in plain C and once for each vector unit. All versions give
 * the same bits: a product of two halves is exact in a float, and sums keep one order. */
#ifndef EMULATOR_LOOPS_H
#define EMULATOR_LOOPS_H

#include "support/base.h"

/* Products are scaled by 2^113, so a float overflows exactly when a partial sum reaches 32,768,
 * as the chip's accumulator does, and stays infinite. */
#define INPUT_SCALE 0x1p56F
#define WEIGHT_SCALE 0x1p57F
#define SUM_UNSCALE 0x1p-113F
/* Stands for an infinite operand: it overflows times anything but zero, and never makes a NaN. */
#define OPERAND_CEILING 0x1p127F

enum {
    LANES = 16,      /* sums that advance together */
    STRIP_COUNT = 4, /* in one call of `strips` */
    TILE_PIXELS = 6, /* in one call of `tile` */
    OVERREAD_BYTES = 2 * LANES,
};

/* LANES columns of a matrix of halves. Lanes past the matrix's edge are read and ignored, so
 * every allocation that holds a matrix ends with OVERREAD_BYTES to spare. */
struct strip {
    const uint8_t *first_row;
    int64_t row_bytes;
};

/* Halves may lie at any address. */
struct loops {
    /* A NaN becomes +infinity. */
    void (*widen)(float *to, const uint8_t *from, int64_t count);
    /* The same, but flushes denormals, multiplies by `scale` and keeps within `ceiling`. */
    void (*widen_operands)(float *to, const uint8_t *from, int64_t count, float scale,
                           float ceiling);
    void (*narrow)(uint8_t *to, const float *from, int64_t count);

    /* sums[s][lane] = the sum over k of vector[k] * row k of strip s, whose denormals count as
     * zero. A sum that is not finite may differ between versions. */
    void (*strips)(float *sums, const struct strip *strips, const float *vector, int64_t count);
    /* sums[p][lane] = the sum over k of pixels[p][offsets[k]] * panel[k][lane]. */
    void (*tile)(float *sums, const float *panel, const int32_t *offsets, int64_t count,
                 const float *const *pixels);
};

const struct loops *loops_plain(void);
/* The fastest that this processor runs. */
const struct loops *loops_best(void);

/* A fused multiply-add. The product is exact, so rounding twice changes nothing. */
static inline float multiply_add(float a, float b, float sum)
{
    return (float)((double)a * b + sum);
}

#endif
