/* IEEE half precision, one value at a time, with the same bits on every processor. */
#ifndef SUPPORT_FP16_H
#define SUPPORT_FP16_H

#include <string.h>

#include "support/base.h"

#define FP16_MAX 65504.0
#define FP16_MIN_NORMAL 0x1p-14
enum { FP16_ONE = 0x3c00, FP16_INFINITY = 0x7c00, FP16_SIGN = 0x8000 };

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline bool fp16_is_finite(uint16_t half)
{
    return (half & FP16_INFINITY) != FP16_INFINITY;
}

static inline float fp16_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & FP16_SIGN) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= FP16_INFINITY)
        return float_from_bits(sign | 0x7f800000U | (magnitude & 0x3ffU) << 13);
    if (magnitude < 0x400)
        return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24F));
    return float_from_bits(sign | ((magnitude << 13) + (112U << 23)));
}

/* Rounds to nearest, ties to even; too large a value becomes infinity. */
static inline uint16_t fp16_from_float(float value)
{
    uint32_t sign = float_bits(value) >> 16 & FP16_SIGN;
    uint32_t magnitude = float_bits(value) & 0x7fffffffU;
    if (magnitude >= 143U << 23)
        return (uint16_t)(sign | (magnitude > 0x7f800000U ? 0x7e00U : FP16_INFINITY));
    if (magnitude < 113U << 23) /* adding one half leaves the denormal in the lowest bits */
        return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5F) - 0x3f000000U));
    return (uint16_t)(sign | (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

static inline double fp16_round(double value)
{
    return fp16_to_float(fp16_from_float((float)value));
}

static inline double fp16_saturate(double value)
{
    return value > FP16_MAX ? FP16_MAX : value < -FP16_MAX ? -FP16_MAX : value;
}

#endif
