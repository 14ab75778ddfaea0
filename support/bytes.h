/* Little-endian integers at any alignment. */
#ifndef SUPPORT_BYTES_H
#define SUPPORT_BYTES_H

#include "support/base.h"

static inline uint32_t load32(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline uint64_t load64(const uint8_t *at)
{
    return load32(at) | (uint64_t)load32(at + 4) << 32;
}

/* The low `bytes` bytes of `value`. */
static inline void store_bytes(uint8_t *at, int64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        at[i] = (uint8_t)((uint64_t)value >> 8 * i);
}

static inline void store32(uint8_t *at, int64_t value)
{
    store_bytes(at, value, 4);
}

static inline void store64(uint8_t *at, int64_t value)
{
    store_bytes(at, value, 8);
}

#endif
