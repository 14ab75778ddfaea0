/* A transposition of 16-bit elements, in tiles of 8 rows by 16 columns. */
#include "codegen/interleave.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#define VECTOR_CODE __attribute__((target("avx2")))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_CODE
#endif

enum { TILE_ROWS = 8, TILE_COLUMNS = 16 };

void interleave_plain(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns)
{
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            *out++ = in[row * columns + column];
}

/* Zipping row i with row i + 4, three times over, transposes 8 by 8 elements. */
#if defined(__x86_64__)

static bool has_vectors(void)
{
    return __builtin_cpu_supports("avx2");
}

VECTOR_CODE static inline void zip_rows(__m256i *to, const __m256i *from)
{
    for (int i = 0; i < 4; i++) {
        to[2 * i] = _mm256_unpacklo_epi16(from[i], from[i + 4]);
        to[2 * i + 1] = _mm256_unpackhi_epi16(from[i], from[i + 4]);
    }
}

/* AVX2 zips each half of a register apart, which makes two squares at once. */
VECTOR_CODE static inline void transpose_tile(uint16_t *out, const uint16_t *in, int64_t rows,
                                              int64_t columns)
{
    __m256i a[TILE_ROWS], b[TILE_ROWS];
    for (int i = 0; i < TILE_ROWS; i++)
        a[i] = _mm256_loadu_si256((const __m256i *)(in + i * columns));
    zip_rows(b, a);
    zip_rows(a, b);
    zip_rows(b, a);
    for (int i = 0; i < 8; i++) {
        _mm_storeu_si128((__m128i *)(out + i * rows), _mm256_castsi256_si128(b[i]));
        _mm_storeu_si128((__m128i *)(out + (i + 8) * rows), _mm256_extracti128_si256(b[i], 1));
    }
}

#elif defined(__aarch64__)

static bool has_vectors(void)
{
    return true;
}

static inline void zip_rows(uint16x8_t *to, const uint16x8_t *from)
{
    for (int i = 0; i < 4; i++) {
        to[2 * i] = vzip1q_u16(from[i], from[i + 4]);
        to[2 * i + 1] = vzip2q_u16(from[i], from[i + 4]);
    }
}

static inline void transpose_tile(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns)
{
    for (int column = 0; column < TILE_COLUMNS; column += 8) {
        uint16x8_t a[TILE_ROWS], b[TILE_ROWS];
        for (int i = 0; i < TILE_ROWS; i++)
            a[i] = vld1q_u16(in + i * columns + column);
        zip_rows(b, a);
        zip_rows(a, b);
        zip_rows(b, a);
        for (int i = 0; i < 8; i++)
            vst1q_u16(out + (column + i) * rows, b[i]);
    }
}

#endif

#ifdef VECTOR_CODE
/* The last tile in either direction is moved back to overlap the one before it. */
VECTOR_CODE static void interleave_tiles(uint16_t *out, const uint16_t *in, int64_t rows,
                                         int64_t columns)
{
    for (int64_t next_column = 0; next_column < columns; next_column += TILE_COLUMNS) {
        int64_t column = min64(next_column, columns - TILE_COLUMNS);
        for (int64_t next_row = 0; next_row < rows; next_row += TILE_ROWS) {
            int64_t row = min64(next_row, rows - TILE_ROWS);
            transpose_tile(out + column * rows + row, in + row * columns + column, rows, columns);
        }
    }
}
#endif

void interleave(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns)
{
    if (rows == 1 || columns == 1)
        memcpy(out, in, (size_t)(rows * columns) * sizeof *out);
#ifdef VECTOR_CODE
    else if (rows >= TILE_ROWS && columns >= TILE_COLUMNS && has_vectors())
        interleave_tiles(out, in, rows, columns);
#endif
    else
        interleave_plain(out, in, rows, columns);
}
