/* The emulator's inner loops, once in plain C and once for the vector units, with the same bits.
 * loops_plain.c defines the arithmetic. */
#ifndef EMULATOR_LOOPS_H
#define EMULATOR_LOOPS_H

#include <math.h>

#include "support/fp16.h"

/* The accumulator is fixed point: it counts steps of 2^-16, and ends at 32,768. */
#define STEPS_PER_UNIT 65536.0F
#define SUM_LIMIT 32768.0F

enum {
    LANES = 16,      /* sums that advance together */
    PANEL_ROWS = 64, /* products that one call adds to each sum */
    STRIP_COUNT = 4, /* in one call of `strips` */
    OVERREAD_BYTES = 2 * LANES,
};

/* Accumulators. One that has overflowed keeps its infinity, whatever becomes of its steps. */
struct sums {
    int32_t steps[LANES];
    float infinities[LANES]; /* or zeros */
};

/* LANES columns of a matrix of halves. Lanes past the matrix's edge are read and ignored, so
 * every allocation that holds a matrix ends with OVERREAD_BYTES to spare. */
struct strip {
    const uint8_t *first_row;
    int64_t row_bytes;
};

/* One operand of a product has a value for each lane; the other is a factor on them all. */
enum panel_role { PANEL_OF_LANES, PANEL_OF_FACTORS };

/* Rows of a strip, decoded once for many products. Only the loops that opened it can read it. */
struct panel {
    _Alignas(64) float values[PANEL_ROWS * LANES];
    int32_t keys[PANEL_ROWS * LANES];
    /* No value but zero has a lower exponent, in each quarter of a row of factors, or in a whole
     * row of lanes. */
    uint8_t exponents[4][PANEL_ROWS];
    float norm; /* the Euclidean length of its longest column */
    int64_t rows;
};

/* Halves may lie at any address. */
struct loops {
    /* A NaN becomes +infinity. */
    void (*widen)(float *to, const uint8_t *from, int64_t count);
    /* To nearest, ties away from zero. */
    void (*narrow)(uint8_t *to, const float *from, int64_t count);

    void (*open_panel)(struct panel *panel, struct strip from, int64_t rows, enum panel_role role);
    /* sums[c][lane] += lanes[k][lane] * factors->values[k * step + c], for each row k in turn.
     * `columns` is at most `step`, which divides LANES. */
    void (*tile)(struct sums *sums, const struct panel *lanes, const struct panel *factors,
                 int64_t step, int64_t columns);
    /* sums[s][lane] += strips[s][k][lane] * factors->values[k], for weights that are used once. */
    void (*strips)(struct sums *sums, const struct strip *strips, const struct panel *factors,
                   int64_t rows);
    /* LANES floats, cut towards zero so that they round to fp16 as the sums themselves would. */
    void (*read_sums)(float *to, const struct sums *sums);
};

const struct loops *loops_plain(void);
/* The fastest that this processor runs. */
const struct loops *loops_best(void);

/* Adds the product of two halves to one accumulator. */
void sums_add(struct sums *sums, int64_t lane, float a, float b);

/* To fp16's precision, ties away from zero, but without its upper limit. */
static inline float round_to_half(float value)
{
    if (fabsf(value) < (float)FP16_MIN_NORMAL)
        return (float)(int)((double)value * 0x1p24 + copysign(0.5, value)) * 0x1p-24F;
    return float_from_bits((float_bits(value) + 0x1000) & ~0x1fffU);
}

#endif
