/* The arithmetic behind `column_gains` and `rotate`, the constants that prepare a matrix for 16
 * levels. Every machine gives the same bits, on any number of threads. Private to ir/. */
#ifndef IR_CONSTANT_ROTATE_H
#define IR_CONSTANT_ROTATE_H

#include "ir/op.h"

/* Each block of ROTATION_BLOCK halves, times `factors`, then times Sylvester's Hadamard matrix of
 * ones and minus ones, in place. Returns whether every result is finite. */
bool rotate_halves(uint16_t *values, const float *factors, int64_t count);
/* Without vector instructions. Finite results have the same bits. */
bool rotate_halves_plain(uint16_t *values, const float *factors, int64_t count);
/* One block, times that matrix. */
void rotate_floats(float *block);

/* Adds the squares of a row, once it has a mean square of 1, to `sums`. `count` is whole blocks. */
void survey_row(const uint16_t *row, int64_t count, float *sums);
void survey_row_plain(const uint16_t *row, int64_t count, float *sums);
/* Turns those sums, over that many rows, into the columns' gains. */
void gains_from_sums(float *sums, int64_t count, int64_t rows);

#endif
