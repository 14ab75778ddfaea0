/* From the number formats of files to fp16 or float. The inner loop of compiling. */
#ifndef IR_CONSTANT_CONVERT_H
#define IR_CONSTANT_CONVERT_H

#include "ir/graph.h"

/* Each element of `in`, which may have any alignment, as a float, times `factor`. `out` may be
 * `in` itself if its elements are no larger. */
void convert_to_floats(enum dtype dtype, const void *in, int64_t count, float factor, float *out);

/* The same, rounded to nearest. Returns whether every result is finite. */
bool convert_to_halves(enum dtype dtype, const void *in, int64_t count, float factor,
                       uint16_t *out);
/* Without vector instructions. Finite results have the same bits. */
bool convert_to_halves_plain(enum dtype dtype, const void *in, int64_t count, float factor,
                             uint16_t *out);

#endif
