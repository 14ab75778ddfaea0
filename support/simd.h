/* Sixteen floats, or sixteen 16-bit words, as one value: on AVX2 and on NEON, with the same
 * results.
 *
 * VECTOR_CODE is defined where there is either. It marks each function that uses these, and such a
 * function may be called only if vector_unit_present(). No address needs to be aligned. */
#ifndef SUPPORT_SIMD_H
#define SUPPORT_SIMD_H

#include "support/fp16.h"

enum { VECTOR_LANES = 16, FP16_MAGNITUDE = 0x7fff };

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,fma,f16c")))

/* One register's share of a vector. C's operators work on these. */
typedef __m256 float_part;
typedef int32_t int_part __attribute__((vector_size(32)));
enum { VECTOR_PARTS = 2 };

struct vector {
    float_part part[VECTOR_PARTS];
};

struct shorts {
    __m256i all;
};

/* Every processor with the first two has F16C, which clang 14 cannot ask about. */
static inline bool vector_unit_present(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

VECTOR_CODE static inline struct vector vector_of(float value)
{
    return (struct vector){{_mm256_set1_ps(value), _mm256_set1_ps(value)}};
}

VECTOR_CODE static inline struct vector vector_load(const void *from)
{
    const __m256i_u *parts = from;
    return (struct vector){{_mm256_castsi256_ps(_mm256_loadu_si256(parts)),
                            _mm256_castsi256_ps(_mm256_loadu_si256(parts + 1))}};
}

VECTOR_CODE static inline void vector_store(float *to, struct vector v)
{
    _mm256_storeu_ps(to, v.part[0]);
    _mm256_storeu_ps(to + 8, v.part[1]);
}

VECTOR_CODE static inline struct vector vector_multiply(struct vector a, float b)
{
    return (struct vector){{a.part[0] * b, a.part[1] * b}};
}

VECTOR_CODE static inline float_part part_of(float value)
{
    return _mm256_set1_ps(value);
}

/* Rounds once. */
VECTOR_CODE static inline float_part part_multiply_add(float_part a, float_part b, float_part sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

VECTOR_CODE static inline int_part part_max(int_part a, int_part b)
{
    return (int_part)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

/* Times Sylvester's Hadamard matrix: sums and differences of neighbours, then of pairs, and on. */
VECTOR_CODE static inline float_part part_hadamard(float_part v)
{
    v = _mm256_permute_ps(v, 0xb1) + v * _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1);
    v = _mm256_permute_ps(v, 0x4e) + v * _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1);
    return _mm256_permute2f128_ps(v, v, 1) + v * _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1);
}

/* For values from 0 to 65,535. */
VECTOR_CODE static inline struct shorts shorts_from_parts(const int_part *parts)
{
    __m256i mixed = _mm256_packus_epi32((__m256i)parts[0], (__m256i)parts[1]);
    return (struct shorts){_mm256_permute4x64_epi64(mixed, 0xd8)};
}

VECTOR_CODE static inline struct shorts shorts_or(struct shorts a, struct shorts b)
{
    return (struct shorts){a.all | b.all};
}

VECTOR_CODE static inline struct vector vector_from_int8(const void *from)
{
    __m128i bytes = _mm_loadu_si128(from);
    return (struct vector){{_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)),
                            _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_srli_si128(bytes, 8)))}};
}

/* Within +-ceiling; a NaN becomes +ceiling. */
VECTOR_CODE static inline struct vector vector_clamp(struct vector v, float ceiling)
{
    __m256 top = _mm256_set1_ps(ceiling);
    return (struct vector){{_mm256_max_ps(_mm256_min_ps(v.part[0], top), -top),
                            _mm256_max_ps(_mm256_min_ps(v.part[1], top), -top)}};
}

VECTOR_CODE static inline struct vector vector_from_fp16(struct shorts s)
{
    return (struct vector){{_mm256_cvtph_ps(_mm256_castsi256_si128(s.all)),
                            _mm256_cvtph_ps(_mm256_extracti128_si256(s.all, 1))}};
}

VECTOR_CODE static inline struct vector vector_from_bf16(struct shorts s)
{
    __m256i low = _mm256_cvtepu16_epi32(_mm256_castsi256_si128(s.all));
    __m256i high = _mm256_cvtepu16_epi32(_mm256_extracti128_si256(s.all, 1));
    return (struct vector){{_mm256_castsi256_ps(_mm256_slli_epi32(low, 16)),
                            _mm256_castsi256_ps(_mm256_slli_epi32(high, 16))}};
}

VECTOR_CODE static inline struct shorts vector_to_fp16(struct vector v)
{
    return (struct shorts){_mm256_set_m128i(_mm256_cvtps_ph(v.part[1], _MM_FROUND_TO_NEAREST_INT),
                                            _mm256_cvtps_ph(v.part[0], _MM_FROUND_TO_NEAREST_INT))};
}

VECTOR_CODE static inline struct shorts shorts_load(const void *from)
{
    return (struct shorts){_mm256_loadu_si256(from)};
}

VECTOR_CODE static inline void shorts_store(void *to, struct shorts s)
{
    _mm256_storeu_si256(to, s.all);
}

/* The first eight to `low` and the last eight to `high`. */
VECTOR_CODE static inline void shorts_store_apart(void *low, void *high, struct shorts s)
{
    _mm_storeu_si128(low, _mm256_castsi256_si128(s.all));
    _mm_storeu_si128(high, _mm256_extracti128_si256(s.all, 1));
}

/* a0 b0 a1 b1 a2 b2 a3 b3, and likewise from a8 and b8. */
VECTOR_CODE static inline struct shorts shorts_zip_low(struct shorts a, struct shorts b)
{
    return (struct shorts){_mm256_unpacklo_epi16(a.all, b.all)};
}

/* a4 b4 a5 b5 a6 b6 a7 b7, and likewise from a12 and b12. */
VECTOR_CODE static inline struct shorts shorts_zip_high(struct shorts a, struct shorts b)
{
    return (struct shorts){_mm256_unpackhi_epi16(a.all, b.all)};
}

/* Zero wherever a word without its sign bit is not above the signed word that `bounds` has twice.
 */
VECTOR_CODE static inline struct shorts shorts_keep_above(struct shorts s, int32_t bounds)
{
    __m256i magnitudes = s.all & _mm256_set1_epi16(FP16_MAGNITUDE);
    return (struct shorts){s.all & _mm256_cmpgt_epi16(magnitudes, _mm256_set1_epi32(bounds))};
}

/* The larger of `largest` and `s` without its sign bit, as integers. */
VECTOR_CODE static inline struct shorts shorts_max_magnitude(struct shorts largest, struct shorts s)
{
    return (struct shorts){
        _mm256_max_epu16(largest.all, s.all & _mm256_set1_epi16(FP16_MAGNITUDE))};
}

/* One less than the least magnitude but zero among the first or the last eight; else 0xffff. */
VECTOR_CODE static inline uint16_t shorts_below_least(struct shorts s, bool last)
{
    __m256i less =
        _mm256_sub_epi16(s.all & _mm256_set1_epi16(FP16_MAGNITUDE), _mm256_set1_epi16(1));
    __m128i eight = last ? _mm256_extracti128_si256(less, 1) : _mm256_castsi256_si128(less);
    return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(eight));
}

/* For words and a bound of at most 0x7fff. */
VECTOR_CODE static inline bool shorts_all_below(struct shorts s, int16_t bound)
{
    return _mm256_movemask_epi8(_mm256_cmpgt_epi16(_mm256_set1_epi16(bound), s.all)) == -1;
}

#elif defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_CODE

typedef float32x4_t float_part;
typedef int32x4_t int_part;
enum { VECTOR_PARTS = 4 };

struct vector {
    float_part part[VECTOR_PARTS];
};

struct shorts {
    uint16x8_t low, high;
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

static inline struct vector vector_load(const void *from)
{
    const uint8_t *bytes = from;
    return (struct vector){
        {vreinterpretq_f32_u8(vld1q_u8(bytes)), vreinterpretq_f32_u8(vld1q_u8(bytes + 16)),
         vreinterpretq_f32_u8(vld1q_u8(bytes + 32)), vreinterpretq_f32_u8(vld1q_u8(bytes + 48))}};
}

static inline void vector_store(float *to, struct vector v)
{
    vst1q_f32(to, v.part[0]);
    vst1q_f32(to + 4, v.part[1]);
    vst1q_f32(to + 8, v.part[2]);
    vst1q_f32(to + 12, v.part[3]);
}

static inline struct vector vector_multiply(struct vector a, float b)
{
    return (struct vector){{a.part[0] * b, a.part[1] * b, a.part[2] * b, a.part[3] * b}};
}

static inline float_part part_of(float value)
{
    return vdupq_n_f32(value);
}

static inline float_part part_multiply_add(float_part a, float_part b, float_part sum)
{
    return vfmaq_f32(sum, a, b);
}

static inline int_part part_max(int_part a, int_part b)
{
    return vmaxq_s32(a, b);
}

static inline float_part part_hadamard(float_part v)
{
    v = vrev64q_f32(v) + v * (float_part){1, -1, 1, -1};
    return vextq_f32(v, v, 2) + v * (float_part){1, 1, -1, -1};
}

static inline struct shorts shorts_from_parts(const int_part *parts)
{
    return (struct shorts){vqmovun_high_s32(vqmovun_s32(parts[0]), parts[1]),
                           vqmovun_high_s32(vqmovun_s32(parts[2]), parts[3])};
}

static inline struct shorts shorts_or(struct shorts a, struct shorts b)
{
    return (struct shorts){a.low | b.low, a.high | b.high};
}

static inline struct vector vector_from_int8(const void *from)
{
    int8x16_t bytes = vld1q_s8(from);
    int16x8_t low = vmovl_s8(vget_low_s8(bytes)), high = vmovl_high_s8(bytes);
    return (struct vector){
        {vcvtq_f32_s32(vmovl_s16(vget_low_s16(low))), vcvtq_f32_s32(vmovl_high_s16(low)),
         vcvtq_f32_s32(vmovl_s16(vget_low_s16(high))), vcvtq_f32_s32(vmovl_high_s16(high))}};
}

static inline struct vector vector_clamp(struct vector v, float ceiling)
{
    float32x4_t top = vdupq_n_f32(ceiling);
    for (int i = 0; i < 4; i++)
        v.part[i] = vmaxq_f32(vminnmq_f32(v.part[i], top), vnegq_f32(top));
    return v;
}

static inline struct vector vector_from_fp16(struct shorts s)
{
    float16x8_t low = vreinterpretq_f16_u16(s.low);
    float16x8_t high = vreinterpretq_f16_u16(s.high);
    return (struct vector){{vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low),
                            vcvt_f32_f16(vget_low_f16(high)), vcvt_high_f32_f16(high)}};
}

static inline struct vector vector_from_bf16(struct shorts s)
{
    return (struct vector){{vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(s.low), 16)),
                            vreinterpretq_f32_u32(vshll_high_n_u16(s.low, 16)),
                            vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(s.high), 16)),
                            vreinterpretq_f32_u32(vshll_high_n_u16(s.high, 16))}};
}

static inline struct shorts vector_to_fp16(struct vector v)
{
    return (struct shorts){
        vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(v.part[0]), v.part[1])),
        vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(v.part[2]), v.part[3]))};
}

static inline struct shorts shorts_load(const void *from)
{
    const uint8_t *bytes = from;
    return (struct shorts){vreinterpretq_u16_u8(vld1q_u8(bytes)),
                           vreinterpretq_u16_u8(vld1q_u8(bytes + 16))};
}

static inline void shorts_store_apart(void *low, void *high, struct shorts s)
{
    vst1q_u8(low, vreinterpretq_u8_u16(s.low));
    vst1q_u8(high, vreinterpretq_u8_u16(s.high));
}

static inline void shorts_store(void *to, struct shorts s)
{
    shorts_store_apart(to, (uint8_t *)to + 16, s);
}

static inline struct shorts shorts_zip_low(struct shorts a, struct shorts b)
{
    return (struct shorts){vzip1q_u16(a.low, b.low), vzip1q_u16(a.high, b.high)};
}

static inline struct shorts shorts_zip_high(struct shorts a, struct shorts b)
{
    return (struct shorts){vzip2q_u16(a.low, b.low), vzip2q_u16(a.high, b.high)};
}

static inline struct shorts shorts_keep_above(struct shorts s, int32_t bounds)
{
    uint16x8_t magnitude = vdupq_n_u16(FP16_MAGNITUDE);
    int16x8_t bound = vreinterpretq_s16_s32(vdupq_n_s32(bounds));
    return (struct shorts){s.low & vcgtq_s16(vreinterpretq_s16_u16(s.low & magnitude), bound),
                           s.high & vcgtq_s16(vreinterpretq_s16_u16(s.high & magnitude), bound)};
}

static inline struct shorts shorts_max_magnitude(struct shorts largest, struct shorts s)
{
    uint16x8_t magnitude = vdupq_n_u16(FP16_MAGNITUDE);
    return (struct shorts){vmaxq_u16(largest.low, s.low & magnitude),
                           vmaxq_u16(largest.high, s.high & magnitude)};
}

static inline uint16_t shorts_below_least(struct shorts s, bool last)
{
    return vminvq_u16(((last ? s.high : s.low) & vdupq_n_u16(FP16_MAGNITUDE)) - vdupq_n_u16(1));
}

static inline bool shorts_all_below(struct shorts s, int16_t bound)
{
    return vmaxvq_u16(vmaxq_u16(s.low, s.high)) < bound;
}

#endif

#endif
