/* Activation tables, computed from the functions.
 *
 * A table is 43 halves: the input's limits, the results beyond them, 33 knots, a line for each
 * tail, and two words that say how the knots are indexed. */
#ifndef HW_TABLE_H
#define HW_TABLE_H

#include "hw/chip.h"

enum { TABLE_HALVES = TABLE_BYTES / 2 };

/* A function that is smooth within `reach` of zero, and straight beyond. */
struct table_curve {
    double (*function)(const void *context, double x);
    const void *context;
    double reach;        /* a power of two */
    double below, above; /* its values at the two ends; an infinite `above` follows x */
    bool from_zero;      /* the knots begin at zero, and the hardware takes it to be odd */
    /* The knots are moved so that the chords between them err to both sides of the curve.
     * Otherwise each is the function's value, as in Apple's sigmoid and tanh. */
    bool centred;
};

void table_of_curve(uint16_t table[TABLE_HALVES], const struct table_curve *curve);

/* The hardware's own modes: the table holds one or two octaves, and it supplies the exponent. */
enum table_octaves { TABLE_EXP2, TABLE_RECIPROCAL, TABLE_SQRT, TABLE_RSQRT, TABLE_LOG2 };

void table_of_octaves(uint16_t table[TABLE_HALVES], enum table_octaves function);

/* x * (x < 0 ? negative_slope : 1), kept between `low` and `high`, which may be infinite. */
void table_of_lines(uint16_t table[TABLE_HALVES], double negative_slope, double low, double high);

/* `below` where x is less than `edge`, which is positive; else `above`. */
void table_of_step(uint16_t table[TABLE_HALVES], double edge, double below, double above);

#endif
