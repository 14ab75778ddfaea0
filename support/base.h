/* Integer helpers and annotations that every folder uses. */
#ifndef SUPPORT_BASE_H
#define SUPPORT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t align_up(int64_t value, int64_t alignment)
{
    return ceil_div(value, alignment) * alignment;
}

static inline int ceil_log2(int64_t value)
{
    return value <= 1 ? 0 : 64 - __builtin_clzll((unsigned long long)value - 1);
}

static inline int floor_log2(int64_t value)
{
    return value <= 1 ? 0 : 63 - __builtin_clzll((unsigned long long)value);
}

/* SplitMix64: the same sequence on every machine. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

#endif
