/* Writing a plan's file, with the weights streamed into it. */
#ifndef CODEGEN_HWX_H
#define CODEGEN_HWX_H

#include "codegen/plan.h"
#include "codegen/weights/write_blobs.h"

/* These fill `output` and leave it to the caller to commit. */
bool write_hwx(struct arena *arena, struct plan *plan, struct output *output,
               const struct write_options *options, struct diag *diag);
bool write_anec(struct arena *arena, struct plan *plan, struct output *output,
                const struct write_options *options, struct diag *diag);
/* From an existing .hwx, ours or Apple's. */
bool convert_to_anec(struct arena *arena, const char *hwx_path, struct output *output,
                     struct diag *diag);

#endif
