/* The .anec file, which libane loads. These fill `output` and leave it to the caller to commit. */
#ifndef CONTAINER_ANEC_H
#define CONTAINER_ANEC_H

#include "container/model.h"
#include "support/file.h"

/* Writes all but the constants. Returns their place in the file, or 0 after an error. */
int64_t anec_write_head(struct arena *arena, const struct model *model, const struct loc *loc,
                        struct output *output, struct diag *diag);

/* From an existing .hwx, ours or Apple's. */
bool convert_to_anec(struct arena *arena, const char *hwx_path, struct output *output,
                     struct diag *diag);

#endif
