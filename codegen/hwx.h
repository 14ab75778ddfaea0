/* Writing a plan's file, with the weights streamed into it. */
#ifndef CODEGEN_HWX_H
#define CODEGEN_HWX_H

#include "codegen/plan.h"
#include "codegen/weights/write_blobs.h"
#include "container/anec.h"

/* These fill `output` and leave it to the caller to commit. */
bool write_hwx(struct arena *arena, struct plan *plan, struct output *output,
               const struct write_options *options, struct diag *diag);
bool write_anec(struct arena *arena, struct plan *plan, struct output *output,
                const struct write_options *options, struct diag *diag);

#endif
