/* Turns rows of weights, one for each output channel, into the order in which a core reads them. */
#ifndef CODEGEN_WEIGHTS_INTERLEAVE_H
#define CODEGEN_WEIGHTS_INTERLEAVE_H

#include "support/base.h"

/* out[column * rows + row] = in[row * columns + column], by AVX2 or NEON where there is one. */
void interleave(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns);
/* The same, one element at a time. */
void interleave_plain(uint16_t *out, const uint16_t *in, int64_t rows, int64_t columns);

#endif
