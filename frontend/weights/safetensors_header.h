/* From the header of one safetensors file to tensors in the store. */
#ifndef FRONTEND_WEIGHTS_SAFETENSORS_HEADER_H
#define FRONTEND_WEIGHTS_SAFETENSORS_HEADER_H

#include "frontend/reader.h"

/* Where `index` is not NULL it maps a tensor to the file meant for it. */
bool safetensors_read(struct graph_reader *r, const char *path, const struct names *index,
                      const struct loc *loc);

#endif
