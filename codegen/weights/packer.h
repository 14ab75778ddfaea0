/* What the packing of plain weights and of compressed ones share. */
#ifndef CODEGEN_WEIGHTS_PACKER_H
#define CODEGEN_WEIGHTS_PACKER_H

#include "codegen/weights/pool.h"
#include "ir/constant/weights.h"

/* A piece and the weights that it is made from stay in a core's cache. */
enum {
    PIECE_BYTES = 256 * 1024,
    PIECE_MARGIN_BYTES = 4096,    /* so that biases and tables do not crowd out a whole pass */
    TILE_BYTES = 2 * 1024 * 1024, /* of a matrix that its file holds transposed */
};

struct packer {
    const struct weight_key *key;
    const struct weights *values;
    int64_t piece_count;

    /* The rest is private. A kernel's passes are cut into units, and a piece is some units. */
    const uint16_t *bias;
    int64_t inputs_per_unit, units_per_batch, units_per_piece;
    int64_t band_channels; /* not 0 if `values` is transposed: then a piece is a tile of it */
    int64_t
        batches_per_piece;  /* not 0 if the kernel is compressed: then a piece is whole batches */
    int64_t rows_per_piece; /* of codes */
    bool reads_at_once;     /* all of such a piece, as its file has it transposed */
    const float *steps;     /* of each row, if the weights came as integers; else NULL */
    int64_t first_unit[CORE_COUNT + 1], stream_offset[CORE_COUNT + 1];
};

/* What one thread packs with. */
struct pack_buffers {
    uint16_t values[TILE_BYTES / 2]; /* other pieces touch only PIECE_BYTES of this */
    /* Only a compressed batch of long rows reaches past PIECE_BYTES and the margin in these. */
    uint16_t piece[(TILE_BYTES / 2 + PIECE_MARGIN_BYTES) / 2], codes[TILE_BYTES / 4];
    struct rounding_loss loss; /* of the last piece */
};

/* Takes packed bytes and their place in the packed weight. Returning false ends the piece. */
struct pack_sink {
    bool (*put)(void *context, const void *data, int64_t size, int64_t offset);
    void *context;
};

#endif
