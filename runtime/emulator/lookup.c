#include "runtime/emulator/lookup.h"

#include <math.h>

#include "support/simd.h"

enum {
    MODE_CENTRED = 0x01,    /* knot 16 is at zero */
    MODE_NEGATIVE = 0x02,   /* knot 32 is */
    MODE_ODD = 0x60,        /* knot 0 is, and f(-x) = -f(x) */
    MODE_EXP2 = 0x0a,       /* 2^x from 0 to 1 */
    MODE_RECIPROCAL = 0x67, /* 2/x from 1 to 2; odd too */
    MODE_SQRT = 0xc5,       /* from 0 to 2, of which 1/2 to 2 is used */
    MODE_RSQRT = 0xc6,
    MODE_LOG2 = 0xc9, /* log2(x/2) from 1 to 2 */
};

enum { LAST_KNOT = LOOKUP_KNOTS - 1, LEAST_SPACING = -16, MOST_SPACING = 0x40 };

bool lookup_table_read(struct lookup_table *table, const struct loops *loops, const uint8_t *bytes)
{
    float values[LOOKUP_KNOTS + 8];
    loops->widen(values, bytes, COUNT_OF(values));
    const float *tails = values + 4 + LOOKUP_KNOTS;
    *table = (struct lookup_table){
        .low = values[0],
        .high = values[1],
        .below = values[2],
        .above = values[3],
        .low_slope = tails[0],
        .low_intercept = tails[1],
        .high_slope = tails[2],
        .high_intercept = tails[3],
    };
    memcpy(table->knots, values + 4, sizeof table->knots);
    memcpy(&table->spacing, bytes + LOOKUP_BYTES - 4, 2);
    memcpy(&table->mode, bytes + LOOKUP_BYTES - 2, 2);

    switch (table->mode) {
    case MODE_CENTRED:
    case MODE_NEGATIVE:
    case MODE_ODD:
        return table->spacing >= LEAST_SPACING && table->spacing <= MOST_SPACING;
    case MODE_EXP2:
        return table->spacing == 5;
    case MODE_SQRT:
    case MODE_RSQRT:
        return table->spacing == 4;
    case MODE_RECIPROCAL:
    case MODE_LOG2:
        return table->spacing == 6;
    default:
        return false;
    }
}

/* Far outside fp16, the exact power makes no difference. */
static float power_of_two(int exponent)
{
    return float_from_bits((uint32_t)(min64(max64(exponent, -126), 127) + 127) << 23);
}

static int floor_of(float x)
{
    int whole = (int)x;
    return whole - ((float)whole > x);
}

/* The curve `distance` knots from knot `origin`. The chip walks outwards from the knot nearer the
 * origin, and rounds both the rise and the sum (joshuaswarren/mil-hwx-compiler, numerics.md). */
static inline float interpolate(const struct lookup_table *table, int origin, float distance)
{
    int down = (distance < 0) | (origin == LAST_KNOT); /* signs are random, so no branch on it */
    int outwards = 1 - 2 * down;
    int whole =
        (int)min64((int)fabsf(distance), LAST_KNOT - 1 - origin + down * (2 * origin - LAST_KNOT));
    const float *knot = &table->knots[origin + outwards * whole];
    float rise = (knot[outwards] - knot[0]) * (fabsf(distance) - (float)whole);
    return round_to_half(knot[0] + round_to_half(rise));
}

static inline float piecewise(const struct lookup_table *table, int origin, float x)
{
    float distance = x * power_of_two(table->spacing);
    if (distance < (float)-origin)
        return table->low_slope * x + table->low_intercept;
    if (distance > (float)(LAST_KNOT - origin))
        return table->high_slope * x + table->high_intercept;
    return interpolate(table, origin, distance);
}

static float exponential(const struct lookup_table *table, float x)
{
    int whole = floor_of(x);
    return interpolate(table, 0, (x - (float)whole) * LAST_KNOT) * power_of_two(whole);
}

/* The knots cover one or two octaves, and the chip supplies the exponent. */
static float by_exponent(const struct lookup_table *table, float x)
{
    if (x <= 0)
        return table->below;
    int exponent = (int)(float_bits(x) >> 23) - 127;
    float mantissa = float_from_bits((float_bits(x) & 0x7fffff) | float_bits(1));
    if (table->mode == MODE_RECIPROCAL)
        return interpolate(table, 0, (mantissa - 1) * LAST_KNOT) * power_of_two(-exponent - 1);
    if (table->mode == MODE_LOG2)
        return interpolate(table, 0, (mantissa - 1) * LAST_KNOT) + (float)(exponent + 1);
    if (exponent % 2) {
        mantissa /= 2;
        exponent++;
    }
    return interpolate(table, 0, mantissa * 16) *
           power_of_two(table->mode == MODE_SQRT ? exponent / 2 : -exponent / 2);
}

static inline float look_up(const struct lookup_table *table, int mode, float x)
{
    if (x >= table->high)
        return table->above;
    if (x <= table->low)
        return table->below;
    switch (mode) {
    case MODE_CENTRED:
        return piecewise(table, LAST_KNOT / 2, x);
    case MODE_NEGATIVE:
        return piecewise(table, LAST_KNOT, x);
    case MODE_ODD:
        return piecewise(table, 0, x);
    case MODE_EXP2:
        return exponential(table, x < -256 ? -256 : x > 256 ? 256 : x);
    default:
        return by_exponent(table, x);
    }
}

#ifdef VECTOR_CODE

/* The same for the modes of softmax and the gates, a register at a time and with the same bits. */

enum { PART_LANES = VECTOR_LANES / VECTOR_PARTS };

VECTOR_CODE static inline float_part choose(int_part where, float_part yes, float_part no)
{
    return (float_part)((where & (int_part)yes) | (~where & (int_part)no));
}

VECTOR_CODE static inline float_part within(float_part x, float low, float high)
{
    return choose(x < low, part_of(low), choose(x > high, part_of(high), x));
}

VECTOR_CODE static inline float_part part_round_to_half(float_part x)
{
    int_part is_small = (float_part)((int_part)x & INT32_MAX) < (float)FP16_MIN_NORMAL;
    int_part under_half = ((int_part)x & INT32_MIN) | (int_part)part_of(0x1.fffffep-2F);
    float_part steps = (float_part)((int_part)x & is_small) * 0x1p24F + (float_part)under_half;
    steps = __builtin_convertvector(__builtin_convertvector(steps, int_part), float_part);
    return choose(is_small, steps * 0x1p-24F, (float_part)(((int_part)x + 0x1000) & ~0x1fff));
}

VECTOR_CODE static inline float_part part_interpolate(const struct lookup_table *table, int origin,
                                                      float_part distance)
{
    int_part down = (distance < 0) | -(origin == LAST_KNOT);
    float_part far = (float_part)((int_part)distance & INT32_MAX);
    int_part most = (down & (2 * origin - LAST_KNOT)) + (LAST_KNOT - 1 - origin);
    int_part whole = -part_max(-__builtin_convertvector(far, int_part), -most);
    int_part at = ((whole ^ down) - down) + origin, next = at + (down | 1);
    float_part knot = {0}, outer = {0};
    for (int i = 0; i < PART_LANES; i++) {
        knot[i] = table->knots[at[i]];
        outer[i] = table->knots[next[i]];
    }
    float_part rise = (outer - knot) * (far - __builtin_convertvector(whole, float_part));
    return part_round_to_half(knot + part_round_to_half(rise));
}

VECTOR_CODE static inline float_part part_exponential(const struct lookup_table *table,
                                                      float_part x)
{
    x = within(x, -256, 256);
    int_part whole = __builtin_convertvector(x, int_part);
    whole += __builtin_convertvector(whole, float_part) > x;
    float_part distance = (x - __builtin_convertvector(whole, float_part)) * (float)LAST_KNOT;
    int_part exponent = -part_max(-part_max(whole, (int_part){0} - 126), (int_part){0} - 127);
    return part_interpolate(table, 0, distance) * (float_part)((exponent + 127) << 23);
}

VECTOR_CODE static inline float_part part_centred(const struct lookup_table *table, float_part x)
{
    enum { ORIGIN = LAST_KNOT / 2 };
    float_part distance = x * power_of_two(table->spacing);
    float_part y = part_interpolate(table, ORIGIN, within(distance, -ORIGIN, ORIGIN));
    y = choose(distance > (float)ORIGIN, table->high_slope * x + table->high_intercept, y);
    return choose(distance < (float)-ORIGIN, table->low_slope * x + table->low_intercept, y);
}

/* Returns how many it has done. */
VECTOR_CODE static int64_t apply_in_parts(const struct lookup_table *table, float *values,
                                          int64_t count)
{
    int64_t done = 0;
    for (; done + PART_LANES <= count; done += PART_LANES) {
        float_part x, y = part_of(table->below);
        memcpy(&x, values + done, sizeof x);
        int_part is_inside = x > table->low;
        /* NOLINTNEXTLINE(*-memory-comparison,cert-exp42-c,cert-flp37-c): it has no padding */
        if (memcmp(&is_inside, &(int_part){0}, sizeof is_inside) != 0) /* masked scores are not */
            y = choose(
                is_inside,
                table->mode == MODE_EXP2 ? part_exponential(table, x) : part_centred(table, x), y);
        y = choose(x >= table->high, part_of(table->above), y);
        y = choose(y <= INFINITY, y, part_of(0));
        memcpy(values + done, &y, sizeof y);
    }
    return done;
}

#endif

void lookup_table_apply(const struct lookup_table *table, float *values, int64_t count)
{
    int mode = table->mode;
    bool odd = mode == MODE_ODD || mode == MODE_RECIPROCAL;
    int64_t done = 0;
#ifdef VECTOR_CODE
    if ((mode == MODE_EXP2 || mode == MODE_CENTRED) && vector_unit_present())
        done = apply_in_parts(table, values, count);
#endif
    for (int64_t i = done; i < count; i++) {
        bool mirrored = odd && values[i] < 0;
        float result = look_up(table, mode, mirrored ? -values[i] : values[i]);
        values[i] = isnan(result) ? 0 : mirrored ? -result : result;
    }
}
