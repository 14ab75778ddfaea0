/* Writes a plan as an .anec file, with the weights streamed into it. */
#include "codegen/hwx.h"

bool write_anec(struct arena *arena, struct plan *plan, struct output *output,
                const struct write_options *options, struct diag *diag)
{
    int64_t constants = anec_write_head(arena, &plan->model, NULL, output, diag);
    if (!constants)
        return false;
    size_t count = plan->programs->blob_count;
    struct blob *blobs = arena_copy(arena, plan->programs->blobs, count * sizeof *blobs);
    for (size_t i = 0; i < count; i++)
        blobs[i].offset += constants;
    return write_blobs(arena, blobs, count, output, options, diag);
}
