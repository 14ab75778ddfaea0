/* The list of back ends, and what those that make tasks share. */
#include "driver/backends/backend.h"

#include <string.h>

#include "driver/loadable.h"
#include "support/path.h"

static const struct backend *const backends[] = {&hwx_backend, &anec_backend, &coreml_backend};

const struct backend *backend_for(char *path)
{
    size_t length = path ? strlen(path) : 0;
    bool has_slash = length > 0 && path[length - 1] == '/'; /* as a shell completes a folder */
    if (has_slash)
        path[length - 1] = 0;
    for (size_t i = 0; length > 0 && i < COUNT_OF(backends); i++)
        if (path_has_suffix(path, backends[i]->suffix) &&
            (backends[i]->writes_folders || !has_slash))
            return backends[i];
    if (has_slash)
        path[length - 1] = '/';
    return &hwx_backend;
}

struct pass_options backend_pass_options(const struct backend *backend,
                                         const struct options *options, const struct chip *target)
{
    return (struct pass_options){
        .target = target,
        .backend_work = backend->own_work,
        .alias = options->alias_given ? options->alias : backend->alias,
        .prefill = options->prefill,
        .quantize = options->quantize,
        .keeps = options->keeps,
        .keep_count = options->keep_count,
        .table_activations = options->table_activations,
        .fast_norms = options->fast_norms,
    };
}

bool backend_plan_tasks(struct artifact *a, struct graph *graph, const struct chip *target)
{
    paths_add(a->arena, &a->files, a->path);
    a->tasks = plan_create(graph, target, a->options->serial);
    if (a->tasks && model_prefill(&a->tasks->model) && !fits_the_window(a->arena, a->tasks)) {
        graph->prefill->graph = NULL;
        graph->prefill->obstacle = "its buffers would not fit the device's address window";
        a->tasks = plan_create(graph, target, a->options->serial);
    }
    return a->tasks != NULL;
}

bool backend_commit(const struct artifact *a, struct output *output)
{
    return atomic_load(a->write->cancel) == 0 && output_commit(output, a->diag);
}
