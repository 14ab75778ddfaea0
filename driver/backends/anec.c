/* The .anec back end: the same tasks as in an .hwx, in the file that libane loads. */
#include "driver/backends/backend.h"

static bool write_file(const struct artifact *a)
{
    struct output *output = output_open(a->arena, a->path, a->diag);
    return output && write_anec(a->arena, a->tasks, output, a->write, a->diag) &&
           backend_commit(a, output);
}

static bool convert(const struct artifact *a, const char *hwx_path)
{
    struct output *output = output_open(a->arena, a->path, a->diag);
    return output && convert_to_anec(a->arena, hwx_path, output, a->diag) &&
           backend_commit(a, output);
}

const struct backend anec_backend = {
    .suffix = ".anec",
    .alias = ALIAS_SPLIT,
    .plan = backend_plan_tasks,
    .write = write_file,
    .convert = convert,
};
