/* The .hwx back end: tasks and weights in Apple's container, for our runtime. */
#include "driver/backends/backend.h"

static bool write_file(const struct artifact *a)
{
    struct output *output = output_open(a->arena, a->path, a->diag);
    return output && write_hwx(a->arena, a->tasks, output, a->write, a->diag) &&
           backend_commit(a, output);
}

const struct backend hwx_backend = {
    .suffix = ".hwx",
    .alias = ALIAS_SPLIT,
    .plan = backend_plan_tasks,
    .write = write_file,
};
