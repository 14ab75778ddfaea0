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

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double silu(double x)
{
    return x * sigmoid(x);
}

static double gelu_gate(double x)
{
    return erfc(-x / M_SQRT2) / 2;
}

static double gelu_tanh_gate(double x)
{
    return sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static double gelu(double x)
{
    return x * gelu_gate(x);
}

static double gelu_tanh(double x)
{
    return x * gelu_tanh_gate(x);
}

static double softplus(double x)
{
    return log1p(exp(x));
}

static double softplus_tail(double x)
{
    return softplus(-x);
}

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

static const struct curve {
    double (*function)(double);
    uint16_t mode, spacing;
    double first, last;  /* the inputs of the end knots */
    double below, above; /* the limits of the function; an infinite `above` follows x */
} curves[] = {
    [TABLE_SIGMOID] = {sigmoid, MODE_AROUND_ZERO, 1, -8, 8, 0, 1},
    [TABLE_TANH] = {tanh, MODE_ODD_FROM_ZERO, 3, 0, 4, 0, 1},
    [TABLE_SILU] = {silu, MODE_AROUND_ZERO, 1, -8, 8, 0, INFINITY},
    [TABLE_GELU] = {gelu, MODE_AROUND_ZERO, 2, -4, 4, 0, INFINITY},
    [TABLE_GELU_TANH] = {gelu_tanh, MODE_AROUND_ZERO, 2, -4, 4, 0, INFINITY},
    [TABLE_GELU_GATE] = {gelu_gate, MODE_AROUND_ZERO, 2, -4, 4, 0, 1},
    [TABLE_GELU_TANH_GATE] = {gelu_tanh_gate, MODE_AROUND_ZERO, 2, -4, 4, 0, 1},
    [TABLE_SOFTPLUS] = {softplus, MODE_AROUND_ZERO, 1, -8, 8, 0, INFINITY},
    [TABLE_SOFTPLUS_TAIL] = {softplus_tail, MODE_ODD_FROM_ZERO, 2, 0, 8, M_LN2, 0},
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

static void put_tails(uint16_t *table, const struct curve *curve)
{
    double first = fp16_to_float(table[FIRST_KNOT]);
    double last = fp16_to_float(table[FIRST_KNOT + KNOTS - 1]);
    double reach = curve->last / 4; /* how far beyond the knots a tail goes */
    if (curve->mode == MODE_AROUND_ZERO) {
        put(table, LOW_LIMIT, curve->first - reach);
        put_tail(table, LOW_TAIL, curve->first, first, curve->first - reach, curve->below);
    }
    if (isinf(curve->above)) {
        put(table, HIGH_TAIL, 1);
    } else {
        put(table, HIGH_LIMIT, curve->last + reach);
        put_tail(table, HIGH_TAIL, curve->last, last, curve->last + reach, curve->above);
    }
}

void table_of_function(uint16_t table[TABLE_HALVES], enum table_function function, bool centred)
{
    const struct curve *curve = &curves[function];
    bool has_tails = function < TABLE_EXP2;
    double step = (curve->last - curve->first) / (KNOTS - 1);

    memset(table, 0, TABLE_BYTES);
    for (int i = 0; i < KNOTS; i++) {
        double x = curve->first + i * step;
        if ((curve->mode == MODE_SQRT || curve->mode == MODE_RSQRT) && x < 0.5)
            continue; /* the two octaves are 1/2 to 2 */
        double y = curve->function(x);
        /* On average a chord lies a twelfth of the second difference above the curve. */
        if (centred && has_tails)
            y -= (curve->function(x - step) + curve->function(x + step) - 2 * y) / 12;
        put(table, FIRST_KNOT + i, y);
    }
    put(table, HIGH_LIMIT, INFINITY);
    put(table, BELOW, curve->below);
    put(table, ABOVE, curve->above);
    table[SPACING] = curve->spacing;
    table[MODE] = curve->mode;
    if (has_tails)
        put_tails(table, curve);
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
