/* fp16 weights in a file, and a slow packer to check the real one against. */
#ifndef TESTSUITE_HALVES_H
#define TESTSUITE_HALVES_H

#include "codegen/weights/pool.h"
#include "ir/graph.h"
#include "support/text.h"
#include "testsuite/common/testing.h"

/* Finite values of any sign and size. */
uint16_t *halves_random(struct arena *arena, int64_t count, uint64_t seed);
/* A constant of rank 1, read from a new file in the fixture's folder. */
const struct node *halves_constant(struct fixture *f, const char *name, const uint16_t *halves,
                                   int64_t count);

/* The streams of key->layout, found without hw/stream.h. With `drop_zeros` the sparse form leaves
 * out weights that are zero, as Apple's does. */
struct text halves_pack(struct arena *arena, const struct weight_key *key, const uint16_t *weights,
                        const uint16_t *bias, bool drop_zeros);

#endif
