/* Equalising columns and mixing them, which makes a matrix's values nearly normal.
 *
 * The plain code keeps the vector code's order of operations, and neither fuses any. */
#include "ir/constant/rotate.h"

#include <math.h>

#include "support/simd.h"

void rotate_floats(float *block)
{
    for (int distance = 1; distance < ROTATION_BLOCK; distance *= 2) {
        for (int i = 0; i < ROTATION_BLOCK; i++) {
            if (i & distance)
                continue;
            float low = block[i], high = block[i + distance];
            block[i] = low + high;
            block[i + distance] = low - high;
        }
    }
}

bool rotate_halves_plain(uint16_t *values, const float *factors, int64_t count)
{
    bool finite = true;
    for (int64_t first = 0; first < count; first += ROTATION_BLOCK) {
        float block[ROTATION_BLOCK];
        for (int i = 0; i < ROTATION_BLOCK; i++)
            block[i] = fp16_to_float(values[first + i]) * factors[first + i];
        rotate_floats(block);
        for (int i = 0; i < ROTATION_BLOCK; i++) {
            values[first + i] = fp16_from_float(block[i]);
            finite &= fp16_is_finite(values[first + i]);
        }
    }
    return finite;
}

/* What brings a row to a mean square of 1, from 16 partial sums of its squares. */
static float row_factor(const float *lanes, int64_t count)
{
    double sum = 0;
    for (int i = 0; i < VECTOR_LANES; i++)
        sum += lanes[i];
    return sum > 0 ? (float)((double)count / sum) : 0;
}

void survey_row_plain(const uint16_t *row, int64_t count, float *sums)
{
    float lanes[VECTOR_LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i % VECTOR_LANES] += fp16_to_float(row[i]) * fp16_to_float(row[i]);
    float factor = row_factor(lanes, count);
    for (int64_t i = 0; i < count; i++)
        sums[i] += fp16_to_float(row[i]) * fp16_to_float(row[i]) * factor;
}

#ifdef VECTOR_CODE
enum { BLOCK_VECTORS = ROTATION_BLOCK / VECTOR_LANES, BLOCK_PARTS = BLOCK_VECTORS * VECTOR_PARTS };

VECTOR_CODE static bool rotate_vectors(uint16_t *values, const float *factors, int64_t count)
{
    struct shorts largest = vector_to_fp16(vector_of(0));
    for (int64_t first = 0; first < count; first += ROTATION_BLOCK) {
        float_part parts[BLOCK_PARTS];
#pragma GCC unroll 4
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            struct vector v = vector_from_fp16(shorts_load(values + first + i * VECTOR_LANES));
            struct vector by = vector_load(factors + first + i * VECTOR_LANES);
            for (int p = 0; p < VECTOR_PARTS; p++)
                parts[i * VECTOR_PARTS + p] = part_hadamard(v.part[p] * by.part[p]);
        }
#pragma GCC unroll 4
        for (int distance = 1; distance < BLOCK_PARTS; distance *= 2) {
#pragma GCC unroll 16
            for (int i = 0; i < BLOCK_PARTS; i++) {
                if (i & distance)
                    continue;
                float_part low = parts[i], high = parts[i + distance];
                parts[i] = low + high;
                parts[i + distance] = low - high;
            }
        }
#pragma GCC unroll 4
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            struct vector v;
            for (int p = 0; p < VECTOR_PARTS; p++)
                v.part[p] = parts[i * VECTOR_PARTS + p];
            struct shorts halves = vector_to_fp16(v);
            largest = shorts_max_magnitude(largest, halves);
            shorts_store(values + first + i * VECTOR_LANES, halves);
        }
    }
    return shorts_all_below(largest, FP16_INFINITY);
}

VECTOR_CODE static void survey_vectors(const uint16_t *row, int64_t count, float *sums)
{
    struct vector squares = vector_of(0);
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        struct vector v = vector_from_fp16(shorts_load(row + i));
        for (int p = 0; p < VECTOR_PARTS; p++)
            squares.part[p] += v.part[p] * v.part[p];
    }
    float lanes[VECTOR_LANES];
    vector_store(lanes, squares);
    float factor = row_factor(lanes, count);
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        struct vector v = vector_from_fp16(shorts_load(row + i)), sum = vector_load(sums + i);
        for (int p = 0; p < VECTOR_PARTS; p++)
            sum.part[p] += v.part[p] * v.part[p] * factor;
        vector_store(sums + i, sum);
    }
}
#endif

bool rotate_halves(uint16_t *values, const float *factors, int64_t count)
{
#ifdef VECTOR_CODE
    if (vector_unit_present())
        return rotate_vectors(values, factors, count);
#endif
    return rotate_halves_plain(values, factors, count);
}

void survey_row(const uint16_t *row, int64_t count, float *sums)
{
#ifdef VECTOR_CODE
    if (vector_unit_present()) {
        survey_vectors(row, count, sums);
        return;
    }
#endif
    survey_row_plain(row, count, sums);
}

/* A gain is its column's root mean square, so that no column swamps those that it is mixed with.
 *
 * A block's gains are whole 127ths of its largest, so that int8 holds the inputs' rotation exactly.
 * Their signs are scrambled, lest a row with a steady offset mix into one large value. */
void gains_from_sums(float *sums, int64_t count, int64_t rows)
{
    const double least = 1.0 / 16, most = 16, steps = 127;
    uint64_t state = 0;
    for (float *block = sums; block < sums + count; block += ROTATION_BLOCK) {
        double largest = 0;
        for (int i = 0; i < ROTATION_BLOCK; i++) {
            block[i] = (float)fmin(fmax(sqrt(block[i] / (double)rows), least), most);
            largest = fmax(largest, block[i]);
        }
        uint64_t signs = random_next(&state);
        for (int i = 0; i < ROTATION_BLOCK; i++) {
            double gain = fmax(round(block[i] / largest * steps), 1) * largest / steps;
            block[i] = (float)(signs >> i & 1 ? -gain : gain);
        }
    }
}
