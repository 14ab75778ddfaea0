/* The inner loops on a vector unit, and the choice between them and the plain ones.
 *
 * Floats from 128 to 256 are one step of the accumulator apart. So while a sum stays within 64 of
 * where it began, a fused multiply-add onto 192 rounds a product as the chip does, but for ties.
 * Setting each factor's last bit, far below a half's own, breaks those away from zero and changes
 * nothing else. A bound on the products of each panel chooses the way: this one for small sums,
 * integers for larger ones, and the plain loop for any that may overflow. */
#include "runtime/emulator/loops.h"
#include "support/simd.h"

#ifdef VECTOR_CODE

#define SMALL_ORIGIN 192.0F
#define SMALL_REACH 63.0F /* with room for the roundings, and for the bound's own */
/* Stands for an infinite operand: it overflows times anything but zero, and never makes a NaN. */
#define OPERAND_CEILING 0x1p60F

enum {
    PART_LANES = LANES / VECTOR_PARTS,
    LEAST_EXPONENTS = 14, /* what two halves' exponent fields add up to, if their product counts */
    BLOCK_COLUMNS = 4,    /* their sums and a row's operands fill AVX2's sixteen registers */
    /* Rows ahead at which a strip is fetched: the processor's own prefetch stops at each page. */
    PREFETCH_ROWS = 48,
};

_Static_assert((int)LANES == VECTOR_LANES, "a row of a strip is one vector");

VECTOR_CODE static inline int_part load_part(const void *row, int part)
{
    int_part value;
    memcpy(&value, (const int32_t *)row + part * PART_LANES, sizeof value);
    return value;
}

VECTOR_CODE static inline void store_part(void *row, int part, int_part value)
{
    memcpy((int32_t *)row + part * PART_LANES, &value, sizeof value);
}

/* Of floats that are not negative, whose bits have the same order; a NaN is the largest. */
VECTOR_CODE static inline int32_t largest_lane(int_part part)
{
    int32_t largest = part[0];
    for (int i = 1; i < PART_LANES; i++)
        largest = part[i] > largest ? part[i] : largest;
    return largest;
}

VECTOR_CODE static inline float largest_value(struct vector v)
{
    int_part largest = {0};
    for (int p = 0; p < VECTOR_PARTS; p++)
        largest = part_max(largest, (int_part)v.part[p] & INT32_MAX);
    return float_from_bits((uint32_t)largest_lane(largest));
}

VECTOR_CODE static void widen(float *to, const uint8_t *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vector_store(to + i, vector_clamp(vector_from_fp16(shorts_load(from + 2 * i)), INFINITY));
    loops_plain()->widen(to + i, from + 2 * i, count - i);
}

VECTOR_CODE static void narrow(uint8_t *to, const float *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        struct vector v = vector_clamp(vector_load(from + i), OPERAND_CEILING);
        for (int p = 0; p < VECTOR_PARTS; p++)
            v.part[p] = (float_part)((int_part)v.part[p] | 1); /* no tie is left */
        shorts_store(to + 2 * i, vector_to_fp16(v));
    }
    loops_plain()->narrow(to + 2 * i, from + i, count - i);
}

/* A product counts if its lane's key is above its factor's. A factor's key is the bits of the
 * largest half that it drops, or -1, in both of its words; a lane's has a half's exponent on top.
 */
VECTOR_CODE static void open_panel(struct panel *panel, struct strip from, int64_t rows,
                                   enum panel_role role)
{
    /* These hide the odd quarters of a row, or from the fifth on the even ones. */
    enum { X = FP16_MAGNITUDE };
    static const uint16_t others[] = {0, 0, 0, 0, X, X, X, X, 0, 0, 0, 0, X, X, X, X, 0, 0, 0, 0};
    const int_part zero = {0};
    struct vector squares = vector_of(0);
    memset(panel->exponents, 0, sizeof panel->exponents);
    for (int64_t k = 0; k < rows; k++) {
        struct shorts halves = shorts_load(from.first_row + k * from.row_bytes);
        struct vector row = vector_clamp(vector_from_fp16(halves), OPERAND_CEILING);
        if (role == PANEL_OF_LANES)
            panel->exponents[0][k] = (uint8_t)(min64(shorts_below_least(halves, false),
                                                     shorts_below_least(halves, true)) >>
                                               10);
        for (int q = 0; role == PANEL_OF_FACTORS && q < 4; q++) {
            struct shorts own = shorts_or(halves, shorts_load(others + q % 2 * BLOCK_COLUMNS));
            panel->exponents[q][k] = (uint8_t)(shorts_below_least(own, q / 2) >> 10);
        }
        for (int p = 0; p < VECTOR_PARTS; p++) {
            int_part bits = (int_part)row.part[p];
            int_part magnitude = bits & INT32_MAX;
            int_part exponent = part_max((magnitude >> 23) - (127 - 15), zero + 1);
            int_part key = (exponent & 31) << 26;
            if (role == PANEL_OF_FACTORS) {
                int_part least_kept = part_max(LEAST_EXPONENTS - exponent, zero + 1);
                int_part dropped = (least_kept << 10) - 1;
                key = dropped << 16 | dropped | (least_kept == 1);
                bits |= (magnitude > 0) & 1; /* zero would become a denormal, which is slow */
            }
            store_part(panel->values + k * LANES, p, bits);
            store_part(panel->keys + k * LANES, p, key);
            squares.part[p] = part_multiply_add(row.part[p], row.part[p], squares.part[p]);
        }
    }
    panel->rows = rows;
    panel->norm = sqrtf(largest_value(squares));
}

/* Whether no sum can overflow by moving as far as `reach`. */
VECTOR_CODE static inline bool has_room(const struct sums *sums, int64_t count, float reach)
{
    int_part largest = {0};
    for (int64_t i = 0; i < count; i++) {
        for (int p = 0; p < VECTOR_PARTS; p++) {
            int_part steps = load_part(sums[i].steps, p);
            largest = part_max(largest, steps ^ steps >> 31);
        }
    }
    return (float)largest_lane(largest) / STEPS_PER_UNIT + reach < SUM_LIMIT - 1;
}

VECTOR_CODE static inline void add_steps(struct sums *sums, int part, int_part steps)
{
    store_part(sums->steps, part, load_part(sums->steps, part) + steps);
}

VECTOR_CODE static inline void add_small_sums(struct sums *sums, struct vector small)
{
    for (int p = 0; p < VECTOR_PARTS; p++)
        add_steps(sums, p, (int_part)small.part[p] - (int_part)part_of(SMALL_ORIGIN));
}

VECTOR_CODE static inline float_part kept_lanes(const struct panel *lanes, int64_t k, int part,
                                                int32_t key)
{
    return (float_part)(load_part(lanes->values + k * LANES, part) &
                        (load_part(lanes->keys + k * LANES, part) > key));
}

/* A bit for each row in which no product is dropped, for one block of the factors' columns. Most
 * rows are so, and they take a third of the instructions. The bytes are added eight at a time. */
static uint64_t whole_rows(const struct panel *lanes, const struct panel *factors, int64_t block)
{
    const uint64_t each = 0x0101010101010101;
    uint64_t rows = 0;
    for (int k = 0; k < PANEL_ROWS; k += 8) {
        uint64_t own, other;
        memcpy(&own, lanes->exponents[0] + k, 8);
        memcpy(&other, factors->exponents[block] + k, 8);
        other += (128 - LEAST_EXPONENTS) * each;
        uint64_t enough = (own + other) >> 7 & each;
        rows |= (enough * 0x0102040810204080) >> 56 << k;
    }
    return rows;
}

/* Inlined for each number of columns, so that the sums stay in registers. */
VECTOR_CODE static inline __attribute__((always_inline)) void
small_block(struct sums *sums, const struct panel *lanes, const struct panel *factors, int64_t step,
            int64_t first, int columns, uint64_t whole)
{
    struct vector small[BLOCK_COLUMNS];
    for (int c = 0; c < columns; c++)
        small[c] = vector_of(SMALL_ORIGIN);
    const float *values = factors->values + first;
    const int32_t *keys = factors->keys + first;
    uint64_t all = UINT64_MAX >> (PANEL_ROWS - lanes->rows);
    for (uint64_t left = all & whole; left; left &= left - 1) {
        int64_t k = __builtin_ctzll(left);
        struct vector row = vector_load(lanes->values + k * LANES);
        for (int c = 0; c < columns; c++)
            for (int p = 0; p < VECTOR_PARTS; p++)
                small[c].part[p] =
                    part_multiply_add(row.part[p], part_of(values[k * step + c]), small[c].part[p]);
    }
    for (uint64_t left = all & ~whole; left; left &= left - 1) {
        int64_t k = __builtin_ctzll(left);
        for (int c = 0; c < columns; c++)
            for (int p = 0; p < VECTOR_PARTS; p++)
                small[c].part[p] =
                    part_multiply_add(kept_lanes(lanes, k, p, keys[k * step + c]),
                                      part_of(values[k * step + c]), small[c].part[p]);
    }
    for (int c = 0; c < columns; c++)
        add_small_sums(&sums[first + c], small[c]);
}

VECTOR_CODE static void large_column(struct sums *sums, const struct panel *lanes,
                                     const struct panel *factors, int64_t step, int64_t column)
{
    const int_part under_half = (int_part)part_of(0x1.fffffep-2F);
    int_part steps[VECTOR_PARTS] = {0};
    for (int64_t k = 0, at = column; k < lanes->rows; k++, at += step) {
        float_part factor = (float_part)((int_part)part_of(factors->values[at]) & ~1);
        factor *= STEPS_PER_UNIT;
        for (int p = 0; p < VECTOR_PARTS; p++) {
            float_part product = kept_lanes(lanes, k, p, factors->keys[at]) * factor;
            product += (float_part)(((int_part)product & INT32_MIN) | under_half);
            steps[p] += __builtin_convertvector(product, int_part);
        }
    }
    for (int p = 0; p < VECTOR_PARTS; p++)
        add_steps(&sums[column], p, steps[p]);
}

VECTOR_CODE static void sum_tile(struct sums *sums, const struct panel *lanes,
                                 const struct panel *factors, int64_t step, int64_t columns)
{
    /* By Cauchy and Schwarz. A column of factors runs through LANES / step of the panel's. */
    float reach = lanes->norm * factors->norm * sqrtf((float)LANES / (float)step);
    int64_t c = 0;
    if (!has_room(sums, columns, reach)) {
        loops_plain()->tile(sums, lanes, factors, step, columns);
    } else if (reach < SMALL_REACH) {
        for (; step == LANES && c + BLOCK_COLUMNS <= columns; c += BLOCK_COLUMNS)
            small_block(sums, lanes, factors, LANES, c, BLOCK_COLUMNS,
                        whole_rows(lanes, factors, c / BLOCK_COLUMNS));
        for (; c < columns; c++)
            small_block(sums, lanes, factors, step, c, 1, 0);
    } else {
        for (; c < columns; c++)
            large_column(sums, lanes, factors, step, c);
    }
}

/* Weights are read once, so the bound is found beside the sums, which count only if it holds. */
VECTOR_CODE static void sum_strips(struct sums *sums, const struct strip *strips,
                                   const struct panel *factors, int64_t rows)
{
    struct vector small[STRIP_COUNT];
    struct vector reaches = vector_of(0);
    for (int s = 0; s < STRIP_COUNT; s++)
        small[s] = vector_of(SMALL_ORIGIN);
    for (int64_t k = 0; k < rows; k++) {
        float_part factor = part_of(factors->values[k]);
        struct shorts largest = {0};
        for (int s = 0; s < STRIP_COUNT; s++) {
            const uint8_t *row = strips[s].first_row + k * strips[s].row_bytes;
            __builtin_prefetch(row + PREFETCH_ROWS * strips[s].row_bytes);
            struct shorts halves = shorts_load(row);
            largest = shorts_max_magnitude(largest, halves);
            struct vector kept = vector_from_fp16(shorts_keep_above(halves, factors->keys[k]));
            for (int p = 0; p < VECTOR_PARTS; p++)
                small[s].part[p] = part_multiply_add(kept.part[p], factor, small[s].part[p]);
        }
        struct vector peaks = vector_from_fp16(largest);
        factor = (float_part)((int_part)factor & INT32_MAX);
        for (int p = 0; p < VECTOR_PARTS; p++)
            reaches.part[p] = part_multiply_add(peaks.part[p], factor, reaches.part[p]);
    }

    float reach = largest_value(reaches);
    if (reach < SMALL_REACH && has_room(sums, STRIP_COUNT, reach)) {
        for (int s = 0; s < STRIP_COUNT; s++)
            add_small_sums(&sums[s], small[s]);
        return;
    }
    for (int s = 0; s < STRIP_COUNT; s++) {
        struct panel lanes;
        open_panel(&lanes, strips[s], rows, PANEL_OF_LANES);
        sum_tile(&sums[s], &lanes, factors, 1, 1);
    }
}

VECTOR_CODE static void read_sums(float *to, const struct sums *sums)
{
    for (int p = 0; p < VECTOR_PARTS; p++) {
        int_part steps = load_part(sums->steps, p);
        int_part cut = (part_max(steps, -steps) >= 1 << 24) & 127;
        steps = (steps + (cut & steps >> 31)) & ~cut;
        float_part value = __builtin_convertvector(steps, float_part) * (1 / STEPS_PER_UNIT);
        store_part(to, p, (int_part)(value + (float_part)load_part(sums->infinities, p)));
    }
}

#endif

const struct loops *loops_best(void)
{
#ifdef VECTOR_CODE
    static const struct loops loops = {widen, narrow, open_panel, sum_tile, sum_strips, read_sums};
    if (vector_unit_present())
        return &loops;
#endif
    return loops_plain();
}
