/* The bytes of one blob, made a piece at a time, so that any thread can make any piece. */
#ifndef CODEGEN_PACK_H
#define CODEGEN_PACK_H

#include "codegen/plan.h"
#include "ir/weights.h"

/* A piece and the weights that it is made from stay in a core's cache. */
enum {
    PIECE_BYTES = 256 * 1024,
    PIECE_MARGIN_BYTES = 4096, /* so that biases and tables do not crowd out a whole pass */
};

struct packer {
    const struct blob *blob;
    const struct weights *values;
    int64_t piece_count;

    /* The rest is private. A kernel's passes are cut into units, and a piece is some units. */
    const uint16_t *bias;
    int64_t inputs_per_unit, units_per_pass, units_per_piece;
    int64_t first_unit[CORE_COUNT + 1], stream_offset[CORE_COUNT + 1];
};

/* What one thread packs with. */
struct pack_buffers {
    uint16_t rows[PIECE_BYTES / 2];
    uint16_t piece[(PIECE_BYTES + PIECE_MARGIN_BYTES) / 2];
};

int64_t blob_bytes(const struct blob *blob);

/* Opens the blob's weights until the arena ends. NULL after an error. */
struct packer *packer_open(struct arena *arena, const struct blob *blob, struct diag *diag);

/* Makes a piece in buffers->piece, and gives its place in the blob. Pieces lie back to back.
 * Safe on any thread. A fault is one of `values`. */
bool packer_pack(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                 int64_t *offset, int64_t *bytes, struct weights_fault *fault);

/* All blob_bytes of a blob at once, in the arena. NULL after an error. */
uint8_t *blob_pack(struct arena *arena, const struct blob *blob, struct diag *diag);

#endif
