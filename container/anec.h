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

/* The room that the Linux driver is given for a program's tasks, ahead of its constants. It looks
 * for those at the next multiple of 16, but their DMA needs 64. The driver of aurora-silicon/linux
 * also wants as much as if every task were as long as the first (uapi/drm/ane_accel.h). */
static inline int64_t driver_task_bytes(const struct task_stream *stream)
{
    return align_up(
        max64((int64_t)stream->size, (int64_t)(stream->task_count * stream->first_task_size)),
        DMA_ALIGNMENT);
}

#endif
