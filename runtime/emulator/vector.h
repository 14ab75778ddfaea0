/* Sixteen floats as one value, on AVX2 and on NEON. Defines VECTOR_CODE where there is either. */
#ifndef EMULATOR_VECTOR_H
#define EMULATOR_VECTOR_H

#include <math.h>

#include "support/fp16.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,fma,f16c")))

struct vector {
    __m256 low, high;
};

/* Every processor with the first two has F16C, which clang 14 cannot ask about. */
static inline bool vector_unit_present(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

VECTOR_CODE static inline struct vector vector_of(float value)
{
    return (struct vector){_mm256_set1_ps(value), _mm256_set1_ps(value)};
}

VECTOR_CODE static inline struct vector vector_load(const float *from)
{
    return (struct vector){_mm256_loadu_ps(from), _mm256_loadu_ps(from + 8)};
}

VECTOR_CODE static inline void vector_store(float *to, struct vector v)
{
    _mm256_storeu_ps(to, v.low);
    _mm256_storeu_ps(to + 8, v.high);
}

VECTOR_CODE static inline struct vector vector_load_halves(const uint8_t *from, bool flush)
{
    __m256i halves = _mm256_loadu_si256((const void *)from);
    if (flush) /* zero where the exponent is */
        halves = _mm256_sign_epi16(halves, halves & _mm256_set1_epi16(FP16_INFINITY));
    return (struct vector){_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                           _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
}

VECTOR_CODE static inline void vector_store_halves(uint8_t *to, struct vector v)
{
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128((void *)(to + 16), _mm256_cvtps_ph(v.high, _MM_FROUND_TO_NEAREST_INT));
}

VECTOR_CODE static inline struct vector vector_multiply_add(struct vector a, float b,
                                                            struct vector sum)
{
    __m256 factor = _mm256_set1_ps(b);
    return (struct vector){_mm256_fmadd_ps(a.low, factor, sum.low),
                           _mm256_fmadd_ps(a.high, factor, sum.high)};
}

/* v * scale, within +-ceiling; a NaN becomes +ceiling. */
VECTOR_CODE static inline struct vector vector_scale(struct vector v, float scale, float ceiling)
{
    __m256 top = _mm256_set1_ps(ceiling);
    return (struct vector){_mm256_max_ps(_mm256_min_ps(v.low * scale, top), -top),
                           _mm256_max_ps(_mm256_min_ps(v.high * scale, top), -top)};
}

#elif defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_CODE

struct vector {
    float32x4_t part[4];
};

static inline bool vector_unit_present(void)
{
    return true;
}

static inline struct vector vector_of(float value)
{
    float32x4_t part = vdupq_n_f32(value);
    return (struct vector){{part, part, part, part}};
}

static inline struct vector vector_load(const float *from)
{
    return (struct vector){
        {vld1q_f32(from), vld1q_f32(from + 4), vld1q_f32(from + 8), vld1q_f32(from + 12)}};
}

static inline void vector_store(float *to, struct vector v)
{
    vst1q_f32(to, v.part[0]);
    vst1q_f32(to + 4, v.part[1]);
    vst1q_f32(to + 8, v.part[2]);
    vst1q_f32(to + 12, v.part[3]);
}

static inline float16x8_t eight_halves(const uint8_t *from, bool flush)
{
    uint16x8_t halves = vreinterpretq_u16_u8(vld1q_u8(from));
    if (flush)
        halves = vandq_u16(halves, vtstq_u16(halves, vdupq_n_u16(FP16_INFINITY)));
    return vreinterpretq_f16_u16(halves);
}

static inline struct vector vector_load_halves(const uint8_t *from, bool flush)
{
    float16x8_t low = eight_halves(from, flush);
    float16x8_t high = eight_halves(from + 16, flush);
    return (struct vector){{vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low),
                            vcvt_f32_f16(vget_low_f16(high)), vcvt_high_f32_f16(high)}};
}

static inline void vector_store_halves(uint8_t *to, struct vector v)
{
    vst1q_u8(to, vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(v.part[0]), v.part[1])));
    vst1q_u8(to + 16, vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(v.part[2]), v.part[3])));
}

static inline struct vector vector_multiply_add(struct vector a, float b, struct vector sum)
{
    return (struct vector){
        {vfmaq_n_f32(sum.part[0], a.part[0], b), vfmaq_n_f32(sum.part[1], a.part[1], b),
         vfmaq_n_f32(sum.part[2], a.part[2], b), vfmaq_n_f32(sum.part[3], a.part[3], b)}};
}

static inline struct vector vector_scale(struct vector v, float scale, float ceiling)
{
    float32x4_t top = vdupq_n_f32(ceiling);
    for (int i = 0; i < 4; i++)
        v.part[i] = vmaxq_f32(vminnmq_f32(vmulq_n_f32(v.part[i], scale), top), vnegq_f32(top));
    return v;
}

#endif

#endif
