/* From a Hugging Face checkpoint to a decoder's graph. */
#ifndef FRONTEND_CHECKPOINT_CHECKPOINT_H
#define FRONTEND_CHECKPOINT_CHECKPOINT_H

#include "frontend/reader.h"

/* `path` is a folder or its config.json. */
bool read_checkpoint(struct graph_reader *r, const char *path, const struct loc *loc);

#endif
