/* Activation tables, computed from the functions.
 *
 * A table is 43 halves: the input's limits, the results beyond them, 33 knots, a line for each
 * tail, and two words that say how the knots are indexed. */
#ifndef HW_TABLE_H
#define HW_TABLE_H

#include "hw/chip.h"

enum { TABLE_HALVES = TABLE_BYTES / 2 };

enum table_function {
    TABLE_SIGMOID,
    TABLE_TANH,
    TABLE_SILU,
    TABLE_GELU,
    TABLE_GELU_TANH,
    TABLE_GELU_GATE, /* gelu(x) / x */
    TABLE_GELU_TANH_GATE,
    TABLE_SOFTPLUS,
    TABLE_SOFTPLUS_TAIL, /* softplus(-x), for x that is not negative */

    /* These hold one or two octaves, and the hardware supplies the exponent. */
    TABLE_EXP2,
    TABLE_RECIPROCAL,
    TABLE_SQRT,
    TABLE_RSQRT,
    TABLE_LOG2,
};

/* With `centred`, knots are moved so that the chords between them err to both sides of the
 * curve; without, each knot is the function's value, as in Apple's sigmoid and tanh. */
void table_of_function(uint16_t table[TABLE_HALVES], enum table_function function, bool centred);

/* x * (x < 0 ? negative_slope : 1), kept between `low` and `high`, which may be infinite. */
void table_of_lines(uint16_t table[TABLE_HALVES], double negative_slope, double low, double high);

/* `below` where x is less than `edge`, which is positive; else `above`. */
void table_of_step(uint16_t table[TABLE_HALVES], double edge, double below, double above);

#endif
