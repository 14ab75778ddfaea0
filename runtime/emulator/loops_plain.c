/* The inner loops in plain C: the definition that the vector versions are tested against. */
#include <math.h>

#include "runtime/emulator/loops.h"
#include "support/fp16.h"

static float half_at(const uint8_t *address)
{
    uint16_t half;
    memcpy(&half, address, sizeof half);
    float value = fp16_to_float(half);
    return isnan(value) ? INFINITY : value;
}

static float operand_at(const uint8_t *address)
{
    float value = half_at(address);
    return fabsf(value) < FP16_MIN_NORMAL ? 0 : value;
}

static void widen(float *to, const uint8_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = half_at(from + 2 * i);
}

static void widen_operands(float *to, const uint8_t *from, int64_t count, float scale,
                           float ceiling)
{
    for (int64_t i = 0; i < count; i++) {
        float value = operand_at(from + 2 * i) * scale;
        to[i] = fabsf(value) > ceiling ? copysignf(ceiling, value) : value;
    }
}

static void narrow(uint8_t *to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint16_t half = fp16_from_float(from[i]);
        memcpy(to + 2 * i, &half, sizeof half);
    }
}

static void sum_strips(float *sums, const struct strip *strips, const float *vector, int64_t count)
{
    memset(sums, 0, sizeof(float[STRIP_COUNT][LANES]));
    for (int s = 0; s < STRIP_COUNT; s++, sums += LANES) {
        for (int64_t k = 0; k < count; k++) {
            const uint8_t *row = strips[s].first_row + k * strips[s].row_bytes;
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] = multiply_add(vector[k], operand_at(row + 2 * lane), sums[lane]);
        }
    }
}

static void sum_tile(float *sums, const float *panel, const int32_t *offsets, int64_t count,
                     const float *const *pixels)
{
    memset(sums, 0, sizeof(float[TILE_PIXELS][LANES]));
    for (int p = 0; p < TILE_PIXELS; p++, sums += LANES) {
        for (int64_t k = 0; k < count; k++) {
            float input = pixels[p][offsets[k]];
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] = multiply_add(input, panel[k * LANES + lane], sums[lane]);
        }
    }
}

const struct loops *loops_plain(void)
{
    static const struct loops loops = {widen, widen_operands, narrow, sum_strips, sum_tile};
    return &loops;
}
