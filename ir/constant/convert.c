/* Conversion of weights, eight at a time with AVX2 or NEON, and one at a time for the rest. */
#include "ir/constant/convert.h"

#include "support/fp16.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { LANES = 8, FP16_MAGNITUDE = 0x7fff };

static float load(enum dtype dtype, const unsigned char *bytes)
{
    union {
        uint16_t u16;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        uint32_t u32;
        uint64_t u64;
        double f64;
        long double extended;
    } as;
    switch (dtype) {
    case DTYPE_F16:
        memcpy(&as, bytes, 2);
        return fp16_to_float(as.u16);
    case DTYPE_BF16:
        memcpy(&as, bytes, 2);
        return float_from_bits((uint32_t)as.u16 << 16);
    case DTYPE_F32:
        memcpy(&as, bytes, 4);
        return as.f32;
    case DTYPE_F64:
        memcpy(&as, bytes, 8);
        return (float)as.f64;
    case DTYPE_LONG_DOUBLE:
        memcpy(&as, bytes, sizeof as.extended);
        return (float)as.extended;
    case DTYPE_I8:
        return (float)(int8_t)*bytes;
    case DTYPE_I16:
        memcpy(&as, bytes, 2);
        return as.i16;
    case DTYPE_I32:
        memcpy(&as, bytes, 4);
        return (float)as.i32;
    case DTYPE_I64:
        memcpy(&as, bytes, 8);
        return (float)as.i64;
    case DTYPE_U8:
        return *bytes;
    case DTYPE_U16:
        memcpy(&as, bytes, 2);
        return as.u16;
    case DTYPE_U32:
        memcpy(&as, bytes, 4);
        return (float)as.u32;
    case DTYPE_U64:
        memcpy(&as, bytes, 8);
        return (float)as.u64;
    default:
        return *bytes ? 1 : 0;
    }
}

void convert_to_floats(enum dtype dtype, const void *in, int64_t count, float factor, float *out)
{
    int64_t size = dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++)
        out[i] = load(dtype, (const unsigned char *)in + i * size) * factor;
}

bool convert_to_halves_plain(enum dtype dtype, const void *in, int64_t count, float factor,
                             uint16_t *out)
{
    int64_t size = dtype_bytes(dtype);
    bool finite = true;
    for (int64_t i = 0; i < count; i++) {
        out[i] = fp16_from_float(load(dtype, (const unsigned char *)in + i * size) * factor);
        finite &= fp16_is_finite(out[i]);
    }
    return finite;
}

/* convert_vectors takes f16, bf16 or f32 in whole vectors. It keeps the largest magnitude among
 * the results as an integer, in which infinities and NaNs sort above every finite value. */
#if defined(__x86_64__)

static bool has_vectors(void)
{
    return __builtin_cpu_supports("avx2"); /* every processor with AVX2 has F16C */
}

__attribute__((target("avx2,f16c"))) static bool
convert_vectors(enum dtype dtype, const char *in, int64_t count, float factor, uint16_t *out)
{
    __m256 scale = _mm256_set1_ps(factor);
    __m128i largest = _mm_setzero_si128();
    for (int64_t i = 0; i < count; i += LANES) {
        __m256 floats;
        if (dtype == DTYPE_F32) {
            floats = _mm256_castsi256_ps(_mm256_loadu_si256((const void *)(in + 4 * i)));
        } else {
            __m128i words = _mm_loadu_si128((const void *)(in + 2 * i));
            floats = dtype == DTYPE_F16
                         ? _mm256_cvtph_ps(words)
                         : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(words), 16));
        }
        __m128i halves = _mm256_cvtps_ph(_mm256_mul_ps(floats, scale), _MM_FROUND_TO_NEAREST_INT);
        largest = _mm_max_epi16(largest, _mm_and_si128(halves, _mm_set1_epi16(FP16_MAGNITUDE)));
        _mm_storeu_si128((void *)(out + i), halves);
    }
    return !_mm_movemask_epi8(_mm_cmpgt_epi16(largest, _mm_set1_epi16(FP16_INFINITY - 1)));
}

#elif defined(__aarch64__)

static bool has_vectors(void)
{
    return true;
}

static bool convert_vectors(enum dtype dtype, const char *in, int64_t count, float factor,
                            uint16_t *out)
{
    const uint8_t *bytes = (const uint8_t *)in;
    uint16x8_t largest = vdupq_n_u16(0);
    for (int64_t i = 0; i < count; i += LANES) {
        float32x4_t low;
        float32x4_t high;
        if (dtype == DTYPE_F32) {
            low = vreinterpretq_f32_u8(vld1q_u8(bytes + 4 * i));
            high = vreinterpretq_f32_u8(vld1q_u8(bytes + 4 * i + 16));
        } else if (dtype == DTYPE_F16) {
            float16x8_t words = vreinterpretq_f16_u8(vld1q_u8(bytes + 2 * i));
            low = vcvt_f32_f16(vget_low_f16(words));
            high = vcvt_high_f32_f16(words);
        } else {
            uint16x8_t words = vreinterpretq_u16_u8(vld1q_u8(bytes + 2 * i));
            low = vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(words), 16));
            high = vreinterpretq_f32_u32(vshll_high_n_u16(words, 16));
        }
        uint16x8_t halves = vreinterpretq_u16_f16(
            vcvt_high_f16_f32(vcvt_f16_f32(vmulq_n_f32(low, factor)), vmulq_n_f32(high, factor)));
        largest = vmaxq_u16(largest, vandq_u16(halves, vdupq_n_u16(FP16_MAGNITUDE)));
        vst1q_u16(out + i, halves);
    }
    return vmaxvq_u16(largest) < FP16_INFINITY;
}

#else

static bool has_vectors(void)
{
    return false;
}
#define convert_vectors convert_to_halves_plain

#endif

bool convert_to_halves(enum dtype dtype, const void *in, int64_t count, float factor, uint16_t *out)
{
    bool common = dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32;
    int64_t whole = common && has_vectors() ? count - count % LANES : 0;
    bool finite = whole == 0 || convert_vectors(dtype, in, whole, factor, out);
    const char *rest = (const char *)in + whole * dtype_bytes(dtype);
    return convert_to_halves_plain(dtype, rest, count - whole, factor, out + whole) && finite;
}
