/* From a function to the 43 halves that the cores look it up in. */
#include "hw/table.h"

#include <math.h>

#include "support/fp16.h"

enum {
    LOW_LIMIT,
    HIGH_LIMIT,
    BELOW,
    ABOVE,
    FIRST_KNOT,
    KNOTS = 33,
    LOW_TAIL = FIRST_KNOT + KNOTS, /* a slope, then an intercept */
    HIGH_TAIL = LOW_TAIL + 2,
    SPACING = HIGH_TAIL + 2, /* knots are 2^-spacing apart */
    MODE,
};

/* As seen in Apple's tables for these functions. */
enum {
    MODE_AROUND_ZERO = 0x01,
    MODE_ODD_FROM_ZERO = 0x60,
    MODE_EXP2 = 0x0a,
    MODE_RECIPROCAL = 0x67,
    MODE_SQRT = 0xc5,
    MODE_RSQRT = 0xc6,
    MODE_LOG2 = 0xc9,
    SPACING_NONE = 0x40, /* every knot is at zero, which leaves the two tails */
};

static double twice_reciprocal(double x)
{
    return 2 / x;
}

static double rsqrt(double x)
{
    return 1 / sqrt(x);
}

static double log2_of_half(double x)
{
    return log2(x / 2);
}

static const struct octaves {
    double (*function)(double);
    uint16_t mode, spacing;
    double first, last;  /* the inputs of the end knots */
    double below, above; /* the limits of the function */
} all_octaves[] = {
    [TABLE_EXP2] = {exp2, MODE_EXP2, 5, 0, 1, 0, INFINITY},
    [TABLE_RECIPROCAL] = {twice_reciprocal, MODE_RECIPROCAL, 6, 1, 2, INFINITY, 0},
    [TABLE_SQRT] = {sqrt, MODE_SQRT, 4, 0, 2, 0, INFINITY},
    [TABLE_RSQRT] = {rsqrt, MODE_RSQRT, 4, 0, 2, INFINITY, 0},
    [TABLE_LOG2] = {log2_of_half, MODE_LOG2, 6, 1, 2, -INFINITY, 0},
};

static void put(uint16_t *table, int index, double value)
{
    table[index] = fp16_from_float((float)value);
}

/* A line from the end knot at `x` to the function's limit, which it meets at `end`. */
static void put_tail(uint16_t *table, int tail, double x, double knot, double end, double limit)
{
    put(table, tail, (limit - knot) / (end - x));
    put(table, tail + 1, knot - x * fp16_to_float(table[tail]));
}

static void put_tails(uint16_t *table, const struct table_curve *curve)
{
    double first = fp16_to_float(table[FIRST_KNOT]);
    double last = fp16_to_float(table[FIRST_KNOT + KNOTS - 1]);
    double end = curve->reach * 1.25; /* a tail goes a quarter beyond the knots */
    if (!curve->from_zero) {
        put(table, LOW_LIMIT, -end);
        put_tail(table, LOW_TAIL, -curve->reach, first, -end, curve->below);
    }
    if (isinf(curve->above)) {
        put(table, HIGH_TAIL, 1);
    } else {
        put(table, HIGH_LIMIT, end);
        put_tail(table, HIGH_TAIL, curve->reach, last, end, curve->above);
    }
}

static void begin_table(uint16_t *table, uint16_t mode, uint16_t spacing, double below,
                        double above)
{
    memset(table, 0, TABLE_BYTES);
    put(table, HIGH_LIMIT, INFINITY);
    put(table, BELOW, below);
    put(table, ABOVE, above);
    table[SPACING] = spacing;
    table[MODE] = mode;
}

void table_of_curve(uint16_t table[TABLE_HALVES], const struct table_curve *curve)
{
    double first = curve->from_zero ? 0 : -curve->reach;
    double step = (curve->reach - first) / (KNOTS - 1);
    begin_table(table, curve->from_zero ? MODE_ODD_FROM_ZERO : MODE_AROUND_ZERO,
                (uint16_t)-ilogb(step), curve->below, curve->above);
    for (int i = 0; i < KNOTS; i++) {
        double x = first + i * step;
        double y = curve->function(curve->context, x);
        double before = curve->function(curve->context, x - step);
        double after = curve->function(curve->context, x + step);
        /* On average a chord lies a twelfth of the second difference above the curve. */
        put(table, FIRST_KNOT + i, curve->centred ? y - (before + after - 2 * y) / 12 : y);
    }
    put_tails(table, curve);
}

void table_of_octaves(uint16_t table[TABLE_HALVES], enum table_octaves function)
{
    const struct octaves *octaves = &all_octaves[function];
    double step = (octaves->last - octaves->first) / (KNOTS - 1);
    begin_table(table, octaves->mode, octaves->spacing, octaves->below, octaves->above);
    for (int i = 0; i < KNOTS; i++) {
        double x = octaves->first + i * step;
        if ((function == TABLE_SQRT || function == TABLE_RSQRT) && x < 0.5)
            continue; /* the two octaves are 1/2 to 2 */
        put(table, FIRST_KNOT + i, octaves->function(x));
    }
    if (function == TABLE_EXP2) { /* beyond these the result rounds to zero or infinity */
        put(table, LOW_LIMIT, -25);
        put(table, HIGH_LIMIT, 16);
    }
}

static void put_pieces(uint16_t *table, double low, double high, double at_zero)
{
    memset(table, 0, TABLE_BYTES);
    put(table, LOW_LIMIT, low);
    put(table, HIGH_LIMIT, high);
    for (int i = 0; i < KNOTS; i++)
        put(table, FIRST_KNOT + i, at_zero);
    table[SPACING] = SPACING_NONE;
    table[MODE] = MODE_AROUND_ZERO;
}

void table_of_lines(uint16_t table[TABLE_HALVES], double negative_slope, double low, double high)
{
    low = fmin(low, high); /* as PyTorch's clamp */
    put_pieces(table, low, high, fmin(fmax(0, low), high));
    put(table, BELOW, low);
    put(table, ABOVE, high);
    put(table, LOW_TAIL, negative_slope);
    put(table, HIGH_TAIL, 1);
}

void table_of_step(uint16_t table[TABLE_HALVES], double edge, double below, double above)
{
    put_pieces(table, edge, edge, below);
    put(table, BELOW, below);
    put(table, ABOVE, above);
    put(table, HIGH_TAIL + 1, above);
}
