/* A transposition of 16-bit elements, in tiles of 8 rows by 16 columns. */
#include "codegen/weights/interleave.h"

#include <string.h>

#include "support/simd.h"

enum { TILE_ROWS = 8, TILE_COLUMNS = VECTOR_LANES };

void interleave_plain(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns)
{
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            *out++ = in[row * columns + column];
}

#ifdef VECTOR_CODE
VECTOR_CODE static inline void zip_rows(struct shorts *to, const struct shorts *from)
{
    for (int i = 0; i < 4; i++) {
        to[2 * i] = shorts_zip_low(from[i], from[i + 4]);
        to[2 * i + 1] = shorts_zip_high(from[i], from[i + 4]);
    }
}

/* Zipping row i with row i + 4, three times over, transposes 8 by 8 elements. Each half of a row
 * is zipped apart, which makes two such squares at once. */
VECTOR_CODE static inline void transpose_tile(uint16_t *out, const uint16_t *in, int64_t rows,
                                              int64_t columns)
{
    struct shorts a[TILE_ROWS], b[TILE_ROWS];
    for (int i = 0; i < TILE_ROWS; i++)
        a[i] = shorts_load(in + i * columns);
    zip_rows(b, a);
    zip_rows(a, b);
    zip_rows(b, a);
    for (int i = 0; i < TILE_ROWS; i++)
        shorts_store_apart(out + i * rows, out + (i + TILE_ROWS) * rows, b[i]);
}

/* Twice over does the same for four rows, and leaves two columns in each half. */
VECTOR_CODE static void interleave_four(uint16_t *out, const uint16_t *in, int64_t columns)
{
    for (int64_t next_column = 0; next_column < columns; next_column += TILE_COLUMNS) {
        int64_t column = min64(next_column, columns - TILE_COLUMNS);
        struct shorts a[4];
        for (int i = 0; i < 4; i++)
            a[i] = shorts_load(in + i * columns + column);
        struct shorts even[] = {shorts_zip_low(a[0], a[2]), shorts_zip_high(a[0], a[2])};
        struct shorts odd[] = {shorts_zip_low(a[1], a[3]), shorts_zip_high(a[1], a[3])};
        for (int i = 0; i < 2; i++) {
            uint16_t *to = out + 4 * column + 16 * i;
            shorts_store_apart(to, to + 32, shorts_zip_low(even[i], odd[i]));
            shorts_store_apart(to + 8, to + 40, shorts_zip_high(even[i], odd[i]));
        }
    }
}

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
    else if (rows >= TILE_ROWS && columns >= TILE_COLUMNS && vector_unit_present())
        interleave_tiles(out, in, rows, columns);
    else if (rows == 4 && columns >= TILE_COLUMNS && vector_unit_present())
        interleave_four(out, in, columns);
#endif
    else
        interleave_plain(out, in, rows, columns);
}
