/* Rounds one row of weights to codes, so that a weight is about its code's level times a step. */
#ifndef CODEGEN_WEIGHTS_ROUND_H
#define CODEGEN_WEIGHTS_ROUND_H

#include "codegen/weights/pool.h"

enum { PALETTE_ENTRIES = 16 };

/* The level of a 4-bit code; `even` for a row with its own step. That of an int8 code is the code
 * itself. No level passes 128. */
float palette_level(int code, bool even);

struct row {
    enum weight_format format;
    const uint16_t *values; /* finite halves */
    int64_t count;
    /* The scale that is stored is the step times `factor`, and is a normal fp16 value. */
    double factor;
    float least_step;
    const float *own_step; /* not NULL if the values are integers times this already */

    /* Code i goes into words[i], shifted left. A shift of 0 clears the word's other bits. */
    uint16_t *words;
    int shift;
    bool plain; /* use no vector unit; the results are the same */
};

struct rounded_row {
    uint16_t scale; /* infinite if fp16 cannot hold it */
    float step;
    struct rounding_loss loss;
};

struct rounded_row round_row(const struct row *row);

#endif
