/* The bytes of one packed weight, made a piece at a time, so that any thread can make any piece. */
#ifndef CODEGEN_WEIGHTS_PACK_H
#define CODEGEN_WEIGHTS_PACK_H

#include "codegen/weights/packer.h"

/* Opens the key's values until the arena ends. `pool` may be NULL. NULL after an error. */
struct packer *packer_open(struct arena *arena, struct pool *pool, const struct weight_key *key,
                           struct diag *diag);

/* Makes a piece; the pieces together fill the packed weight once. Safe on any thread. Returns false
 * if the sink does, or with a fault of `values`. */
bool packer_pack(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                 struct pack_sink sink, struct weights_fault *fault);

/* All of a packed weight at once, in the arena. NULL after an error. */
uint8_t *weight_pack(struct arena *arena, const struct weight_key *key, struct diag *diag);

#endif
