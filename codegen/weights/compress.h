/* The packer's part for kernels in int8 or with a palette. Private to codegen/weights/. */
#ifndef CODEGEN_WEIGHTS_COMPRESS_H
#define CODEGEN_WEIGHTS_COMPRESS_H

#include "codegen/weights/packer.h"

/* Sets `steps`, where there are any. False after an error. */
bool compress_read_steps(struct arena *arena, struct packer *packer, struct diag *diag);
/* Cuts the kernel into pieces. False if one batch of it is more than the buffers hold. */
bool compress_open(struct arena *arena, struct packer *packer);
/* As packer_pack. */
bool compress_piece(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                    struct pack_sink sink, struct weights_fault *fault);

/* The same for WEIGHT_CODES. */
bool compress_open_rows(struct arena *arena, struct packer *packer);
bool compress_rows(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                   struct pack_sink sink, struct weights_fault *fault);

#endif
