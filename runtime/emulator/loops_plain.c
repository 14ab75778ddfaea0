/* The inner loops in plain C: the definition that the vector versions are tested against. */
#include "runtime/emulator/loops.h"

static float half_at(const uint8_t *address)
{
    uint16_t half;
    memcpy(&half, address, sizeof half);
    float value = fp16_to_float(half);
    return isnan(value) ? INFINITY : value;
}

static void widen(float *to, const uint8_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = half_at(from + 2 * i);
}

static void narrow(uint8_t *to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint16_t half = fp16_from_float(copysignf(round_to_half(from[i]), from[i]));
        memcpy(to + 2 * i, &half, sizeof half);
    }
}

/* A denormal has the exponent of the least normal value. */
static int exponent_of(float half)
{
    return (int)max64((int)(float_bits(half) >> 23 & 0xff) - 127, -14);
}

/* As measured on an M4 and an M6 (751K/Apple-Neural-Engine-Microarchitecture-Study-M6,
 * notes/numerics.md). The exponents decide what is dropped, so a product of almost two steps may
 * be. */
void sums_add(struct sums *sums, int64_t lane, float a, float b)
{
    if (a == 0 || b == 0 || exponent_of(a) + exponent_of(b) < -16 || sums->infinities[lane] != 0)
        return;
    double product = (double)a * b * STEPS_PER_UNIT;
    double total = fabs(product) < 0x1p32
                       ? (double)(sums->steps[lane] + (int64_t)(product + copysign(0.5, product)))
                       : product;
    if (fabs(total) < SUM_LIMIT * STEPS_PER_UNIT)
        sums->steps[lane] = (int32_t)total;
    else
        sums->infinities[lane] = total < 0 ? -INFINITY : INFINITY;
}

static void open_panel(struct panel *panel, struct strip from, int64_t rows, enum panel_role role)
{
    (void)role;
    panel->rows = rows;
    for (int64_t k = 0; k < rows; k++)
        widen(panel->values + k * LANES, from.first_row + k * from.row_bytes, LANES);
}

/* The vector loops come here for sums that may overflow. They have marked each factor's last bit.
 */
static void sum_tile(struct sums *sums, const struct panel *lanes, const struct panel *factors,
                     int64_t step, int64_t columns)
{
    for (int64_t c = 0; c < columns; c++) {
        for (int64_t k = 0; k < lanes->rows; k++) {
            float factor = float_from_bits(float_bits(factors->values[k * step + c]) & ~1U);
            for (int lane = 0; lane < LANES; lane++)
                sums_add(&sums[c], lane, lanes->values[k * LANES + lane], factor);
        }
    }
}

static void sum_strips(struct sums *sums, const struct strip *strips, const struct panel *factors,
                       int64_t rows)
{
    for (int s = 0; s < STRIP_COUNT; s++) {
        struct panel lanes;
        open_panel(&lanes, strips[s], rows, PANEL_OF_LANES);
        sum_tile(&sums[s], &lanes, factors, 1, 1);
    }
}

static void read_sums(float *to, const struct sums *sums)
{
    for (int lane = 0; lane < LANES; lane++) {
        int32_t steps = sums->steps[lane];
        if (steps >= 1 << 24 || steps <= -(1 << 24))
            steps -= steps % 128;
        to[lane] = (float)steps / STEPS_PER_UNIT + sums->infinities[lane];
    }
}

const struct loops *loops_plain(void)
{
    static const struct loops loops = {widen, narrow, open_panel, sum_tile, sum_strips, read_sums};
    return &loops;
}
