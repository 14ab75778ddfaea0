/* SHA-256 (FIPS 180-4), for comparing constants and files with published hashes. */
#include <math.h>
#include <string.h>

#include "testsuite/common/record.h"

enum { BLOCK_BYTES = 64, ROUNDS = 64 };

struct sha256 {
    uint32_t state[8];
    uint32_t constants[ROUNDS];
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static uint32_t fraction_bits(double value)
{
    return (uint32_t)ldexp(value - floor(value), 32);
}

/* The standard's constants are the fractions of the roots of the first primes. */
static void start(struct sha256 *hash)
{
    int found = 0;
    for (int number = 2; found < ROUNDS; number++) {
        int divisor = 2;
        while (number % divisor != 0)
            divisor++;
        if (divisor != number)
            continue;
        if (found < 8)
            hash->state[found] = fraction_bits(sqrt(number));
        hash->constants[found++] = fraction_bits(cbrt(number));
    }
}

static void add_block(struct sha256 *hash, const uint8_t *block)
{
    uint32_t w[ROUNDS];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 |
               block[3];
    for (int i = 16; i < ROUNDS; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);

    uint32_t *s = hash->state;
    uint32_t a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7];
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                      hash->constants[i] + w[i];
        uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
        h = g, g = f, f = e, e = d + t1;
        d = c, c = b, b = a, a = t1 + t2;
    }
    s[0] += a, s[1] += b, s[2] += c, s[3] += d;
    s[4] += e, s[5] += f, s[6] += g, s[7] += h;
}

char *sha256_hex(struct arena *arena, const void *data, size_t size)
{
    struct sha256 hash;
    start(&hash);
    const uint8_t *bytes = data;
    size_t left = size;
    for (; left >= BLOCK_BYTES; left -= BLOCK_BYTES, bytes += BLOCK_BYTES)
        add_block(&hash, bytes);

    uint8_t tail[2 * BLOCK_BYTES] = {0};
    size_t tail_bytes = left + 9 <= BLOCK_BYTES ? BLOCK_BYTES : sizeof tail;
    if (left > 0)
        memcpy(tail, bytes, left);
    tail[left] = 0x80;
    for (size_t i = 0; i < 8; i++)
        tail[tail_bytes - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    for (size_t at = 0; at < tail_bytes; at += BLOCK_BYTES)
        add_block(&hash, tail + at);

    const uint32_t *s = hash.state;
    return arena_printf(arena, "%08x%08x%08x%08x%08x%08x%08x%08x", s[0], s[1], s[2], s[3], s[4],
                        s[5], s[6], s[7]);
}
