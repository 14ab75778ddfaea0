/* Chooses a row's step and its codes, in a few passes while the row is in the cache.
 *
 * So that every machine writes the same bytes, a sum is kept as 16 partial sums, value i going to
 * sum i % 16, and nothing is fused. A vector unit takes the whole vectors, and plain code the rest.
 */
#include "codegen/weights/round.h"

#include <math.h>

#include "support/simd.h"

enum { LARGEST_LEVEL = 127, MAGNITUDES = PALETTE_ENTRIES / 2 };

/* The 16 levels that lose least on a normal distribution (Max, "Quantizing for minimum
 * distortion", 1960), in units of 1 / 46.5 deviations. A code is a sign bit and a place here. */
static const int32_t levels[MAGNITUDES] = {6, 18, 31, 44, 58, 75, 96, LARGEST_LEVEL};
static const float deviation = 46.5F;

/* Adding this to a small float rounds it to an integer, which is then in the lowest bits. */
static const float rounder = 0x1.8p23F;

/* A 4-bit integer is its code less 8, and its level is as large as a byte's would be. */
enum { EVEN_SPACING = 16 };

float palette_level(int code, bool even)
{
    if (even)
        return (float)((code - MAGNITUDES) * EVEN_SPACING);
    return (float)(code < MAGNITUDES ? levels[code] : -levels[code - MAGNITUDES]);
}

/* A value above this is nearer to levels[k] than to the one below. */
static float threshold(int k)
{
    return (float)(levels[k - 1] + levels[k]) / 2;
}

struct row_sums {
    float first[VECTOR_LANES], second[VECTOR_LANES];
    uint16_t largest[VECTOR_LANES];
};

static double total(const float *lanes)
{
    double sum = 0;
    for (int i = 0; i < VECTOR_LANES; i++)
        sum += lanes[i];
    return sum;
}

/* Each of these returns how many values it took. */
#ifdef VECTOR_CODE
static int64_t whole_vectors(const struct row *row)
{
    return row->count - row->count % VECTOR_LANES;
}

VECTOR_CODE static int64_t measure_vectors(const struct row *row, struct row_sums *sums)
{
    struct vector squares = vector_of(0);
    struct shorts largest = vector_to_fp16(squares);
    for (int64_t i = 0, end = whole_vectors(row); i < end; i += VECTOR_LANES) {
        struct shorts halves = shorts_load(row->values + i);
        struct vector v = vector_from_fp16(halves);
        largest = shorts_max_magnitude(largest, halves);
        for (int p = 0; p < VECTOR_PARTS; p++)
            squares.part[p] += v.part[p] * v.part[p];
    }
    vector_store(sums->first, squares);
    shorts_store(sums->largest, largest);
    return whole_vectors(row);
}

VECTOR_CODE static inline void put_codes(uint16_t *words, int shift, const int_part *codes)
{
    struct shorts all = shorts_from_parts(codes);
    shorts_store(words, shift ? shorts_or(all, shorts_load(words)) : all);
}

VECTOR_CODE static int64_t byte_vectors(struct row row, float inverse, struct row_sums *sums)
{
    struct vector errors = vector_of(0);
    for (int64_t i = 0, end = whole_vectors(&row); i < end; i += VECTOR_LANES) {
        struct vector v = vector_multiply(vector_from_fp16(shorts_load(row.values + i)), inverse);
        int_part codes[VECTOR_PARTS];
        for (int p = 0; p < VECTOR_PARTS; p++) {
            float_part raised = v.part[p] + rounder, error = v.part[p] - (raised - rounder);
            errors.part[p] += error * error;
            codes[p] = ((int_part)raised & 0xff) << row.shift;
        }
        put_codes(row.words + i, row.shift, codes);
    }
    vector_store(sums->first, errors);
    return whole_vectors(&row);
}

/* Each threshold that is passed adds 1 to the low bits of `found`, and its rise to the others. */
VECTOR_CODE static int64_t palette_vectors(struct row row, float inverse, struct row_sums *sums)
{
    struct vector products = vector_of(0), squares = products;
    for (int64_t i = 0, end = whole_vectors(&row); i < end; i += VECTOR_LANES) {
        struct vector v = vector_multiply(vector_from_fp16(shorts_load(row.values + i)), inverse);
        int_part codes[VECTOR_PARTS];
        for (int p = 0; p < VECTOR_PARTS; p++) {
            int_part bits = (int_part)v.part[p], size = bits & INT32_MAX;
            int_part found = (int_part){0} + levels[0] * MAGNITUDES;
#pragma GCC unroll 8
            for (int k = 1; k < MAGNITUDES; k++)
                found += (size > (int32_t)float_bits(threshold(k))) &
                         ((levels[k] - levels[k - 1]) * MAGNITUDES + 1);
            float_part level = __builtin_convertvector(found >> 3, float_part);
            products.part[p] += (float_part)size * level;
            squares.part[p] += level * level;
            codes[p] = ((found & (MAGNITUDES - 1)) | (bits >> 31 & MAGNITUDES)) << row.shift;
        }
        if (row.words)
            put_codes(row.words + i, row.shift, codes);
    }
    vector_store(sums->first, products);
    vector_store(sums->second, squares);
    return whole_vectors(&row);
}
#define VECTORS(row, call) (!(row)->plain && vector_unit_present() ? (call) : 0)
#else
#define VECTORS(row, call) 0
#endif

static void put_code(const struct row *row, int64_t i, uint32_t code)
{
    row->words[i] = (uint16_t)(row->shift ? row->words[i] | code << row->shift : code);
}

/* Returns the largest magnitude. */
static float measure(const struct row *row, double *squares)
{
    struct row_sums sums = {0};
    int64_t largest = 0;
    for (int64_t i = VECTORS(row, measure_vectors(row, &sums)); i < row->count; i++) {
        float value = fp16_to_float(row->values[i]);
        sums.first[i % VECTOR_LANES] += value * value;
        largest = max64(largest, row->values[i] & FP16_MAGNITUDE);
    }
    for (int i = 0; i < VECTOR_LANES; i++)
        largest = max64(largest, sums.largest[i]);
    *squares = total(sums.first);
    return fp16_to_float((uint16_t)largest);
}

static float allowed_step(const struct row *row, double step)
{
    return (float)fmax(step, fmax(row->least_step, FP16_MIN_NORMAL / fabs(row->factor)));
}

static void set_step(const struct row *row, double step, struct rounded_row *result)
{
    result->scale = fp16_from_float((float)(allowed_step(row, step) * row->factor));
    result->step = (float)(fp16_to_float(result->scale) / row->factor);
}

/* Rounding the scale moves the largest value by less than a tenth of a step, so none is clipped. */
static void round_to_bytes(const struct row *row, float largest, struct rounded_row *result)
{
    set_step(row, largest / LARGEST_LEVEL, result);
    float inverse = 1 / result->step;
    struct row_sums sums = {0};
    for (int64_t i = VECTORS(row, byte_vectors(*row, inverse, &sums)); i < row->count; i++) {
        float value = fp16_to_float(row->values[i]) * inverse;
        float raised = value + rounder, error = value - (raised - rounder);
        sums.first[i % VECTOR_LANES] += error * error;
        put_code(row, i, float_bits(raised) & 0xff);
    }
    result->loss.errors = total(sums.first) * result->step * result->step;
}

/* Sums over the row of weight times level, and of the level's square. */
struct fit {
    double products, squares;
};

/* Writes the codes too, unless the row has no words. */
static struct fit fit_palette(const struct row *row, float step)
{
    float inverse = 1 / step;
    struct row_sums sums = {0};
    for (int64_t i = VECTORS(row, palette_vectors(*row, inverse, &sums)); i < row->count; i++) {
        float value = fp16_to_float(row->values[i]) * inverse, size = fabsf(value);
        int k = 0;
        while (k + 1 < MAGNITUDES && size > threshold(k + 1))
            k++;
        float level = (float)levels[k];
        sums.first[i % VECTOR_LANES] += size * level;
        sums.second[i % VECTOR_LANES] += level * level;
        if (row->words)
            put_code(row, i, (uint32_t)(k + (signbit(value) ? MAGNITUDES : 0)));
    }
    return (struct fit){total(sums.first) * step, total(sums.second)};
}

static double explained(struct fit fit)
{
    return fit.products * fit.products / fit.squares;
}

/* A row with tails far beyond a normal one's tries wider steps, for as long as they lose less. */
static float palette_step(struct row row, float largest, double squares)
{
    const float wider = 1.25F, most_deviations = 4.5F;
    float step = allowed_step(&row, sqrt(squares / (double)row.count) / deviation);
    if (largest <= most_deviations * deviation * step)
        return step;
    row.words = NULL;
    double best = explained(fit_palette(&row, step));
    while (step * LARGEST_LEVEL < largest) {
        double next = explained(fit_palette(&row, step * wider));
        if (next <= best)
            break;
        best = next;
        step *= wider;
    }
    return step;
}

/* Once the codes are chosen, the step is fitted to them by least squares. */
static void round_to_palette(const struct row *row, float largest, struct rounded_row *result)
{
    struct fit fit = fit_palette(row, palette_step(*row, largest, result->loss.weights));
    set_step(row, fit.products / fit.squares, result);
    if (largest == 0 && row->least_step == 0) /* no level is zero, but a scale can be */
        *result = (struct rounded_row){.step = 1};
    double step = result->scale ? result->step : 0;
    result->loss.errors =
        fmax(result->loss.weights - 2 * step * fit.products + step * step * fit.squares, 0);
}

/* Finds the integers again: fp16 has moved a value by a sixteenth of a step at most. */
static void keep_codes(const struct row *row, struct rounded_row *result)
{
    bool is_byte = row->format == WEIGHT_INT8;
    float spacing = is_byte ? 1 : EVEN_SPACING, half_range = is_byte ? 128 : MAGNITUDES;
    set_step(row, fabsf(*row->own_step) / spacing, result);
    if (*row->own_step < 0) {
        result->scale ^= FP16_SIGN;
        result->step = -result->step;
    }
    float step = result->step * spacing, inverse = 1 / step;
    for (int64_t i = 0; i < row->count; i++) {
        float value = fp16_to_float(row->values[i]), whole = value * inverse + rounder - rounder;
        whole = whole >= half_range ? half_range - 1 : whole >= -half_range ? whole : -half_range;
        result->loss.errors += (value - whole * step) * (value - whole * step);
        put_code(row, i, (uint32_t)((int)whole + (is_byte ? 0 : MAGNITUDES)) & 0xff);
    }
}

struct rounded_row round_row(const struct row *row)
{
    struct rounded_row result = {0};
    float largest = measure(row, &result.loss.weights);
    if (row->own_step)
        keep_codes(row, &result);
    else
        (row->format == WEIGHT_INT8 ? round_to_bytes : round_to_palette)(row, largest, &result);
    return result;
}
