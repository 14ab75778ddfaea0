/* The inner loops on a vector unit, and the choice between them and the plain ones. */
#include <math.h>

#include "runtime/emulator/loops.h"
#include "support/simd.h"

#ifdef VECTOR_CODE

/* Rows ahead at which a strip is fetched: the processor's own prefetch stops at each page. */
enum { PREFETCH_ROWS = 48 };

_Static_assert((int)LANES == VECTOR_LANES, "a row of a strip is one vector");

VECTOR_CODE static inline struct vector load_halves(const uint8_t *from, bool flush)
{
    return vector_from_fp16(flush ? shorts_flush(shorts_load(from)) : shorts_load(from));
}

VECTOR_CODE static inline void convert(float *to, const uint8_t *from, int64_t count, bool flush,
                                       float scale, float ceiling)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vector_store(to + i, vector_clamp(vector_multiply(load_halves(from + 2 * i, flush), scale),
                                          ceiling));
    if (i < count) {
        uint8_t halves[2 * LANES] = {0};
        float values[LANES];
        memcpy(halves, from + 2 * i, 2 * (size_t)(count - i));
        vector_store(values,
                     vector_clamp(vector_multiply(load_halves(halves, flush), scale), ceiling));
        memcpy(to + i, values, sizeof(float) * (size_t)(count - i));
    }
}

VECTOR_CODE static void widen(float *to, const uint8_t *from, int64_t count)
{
    convert(to, from, count, false, 1, INFINITY);
}

VECTOR_CODE static void widen_operands(float *to, const uint8_t *from, int64_t count, float scale,
                                       float ceiling)
{
    convert(to, from, count, true, scale, ceiling);
}

VECTOR_CODE static void narrow(uint8_t *to, const float *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        shorts_store(to + 2 * i, vector_to_fp16(vector_load(from + i)));
    loops_plain()->narrow(to + 2 * i, from + i, count - i);
}

VECTOR_CODE static inline struct vector add_row(struct strip *strip, float factor,
                                                struct vector sum)
{
    const uint8_t *row = strip->first_row;
    strip->first_row += strip->row_bytes;
    __builtin_prefetch(row + PREFETCH_ROWS * strip->row_bytes);
    return vector_multiply_add(load_halves(row, true), factor, sum);
}

VECTOR_CODE static void sum_strips(float *sums, const struct strip *strips, const float *vector,
                                   int64_t count)
{
    struct strip a = strips[0], b = strips[1], c = strips[2], d = strips[3];
    struct vector sum_a = vector_of(0), sum_b = sum_a, sum_c = sum_a, sum_d = sum_a;
    for (int64_t k = 0; k < count; k++) {
        sum_a = add_row(&a, vector[k], sum_a);
        sum_b = add_row(&b, vector[k], sum_b);
        sum_c = add_row(&c, vector[k], sum_c);
        sum_d = add_row(&d, vector[k], sum_d);
    }
    vector_store(sums, sum_a);
    vector_store(sums + LANES, sum_b);
    vector_store(sums + 2 * LANES, sum_c);
    vector_store(sums + 3 * LANES, sum_d);
}

/* Twelve sums, two weights and an input fill fifteen of AVX2's sixteen registers. */
VECTOR_CODE static void sum_tile(float *sums, const float *panel, const int32_t *offsets,
                                 int64_t count, const float *const *pixels)
{
    struct vector s0 = vector_of(0), s1 = s0, s2 = s0, s3 = s0, s4 = s0, s5 = s0;
    for (int64_t k = 0; k < count; k++) {
        struct vector weights = vector_load(panel + k * LANES);
        int64_t offset = offsets[k];
        s0 = vector_multiply_add(weights, pixels[0][offset], s0);
        s1 = vector_multiply_add(weights, pixels[1][offset], s1);
        s2 = vector_multiply_add(weights, pixels[2][offset], s2);
        s3 = vector_multiply_add(weights, pixels[3][offset], s3);
        s4 = vector_multiply_add(weights, pixels[4][offset], s4);
        s5 = vector_multiply_add(weights, pixels[5][offset], s5);
    }
    vector_store(sums, s0);
    vector_store(sums + LANES, s1);
    vector_store(sums + 2 * LANES, s2);
    vector_store(sums + 3 * LANES, s3);
    vector_store(sums + 4 * LANES, s4);
    vector_store(sums + 5 * LANES, s5);
}

#endif

const struct loops *loops_best(void)
{
#ifdef VECTOR_CODE
    static const struct loops loops = {widen, widen_operands, narrow, sum_strips, sum_tile};
    if (vector_unit_present())
        return &loops;
#endif
    return loops_plain();
}
