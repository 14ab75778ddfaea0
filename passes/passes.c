#include "passes/passes.h"

#include <string.h>

#include "passes/rewrite.h"

static bool copy_graph(struct rewriter *r)
{
    return rewrite_graph(r, NULL, false);
}

enum audience { EVERY_OUTPUT, DESCRIPTORS_ONLY };

static const struct pass {
    const char *name;
    bool (*run)(struct rewriter *r);
    enum audience audience;
    const char *purpose;
} pipeline[] = {
    {"input", copy_graph, EVERY_OUTPUT, "the graph as it was read"},
    {"fold", fold_constants, EVERY_OUTPUT, "compute constants that need no weights"},
    {"decompose", decompose, EVERY_OUTPUT, "write norms, attention and the like in safe steps"},
    {"legalize", legalize, DESCRIPTORS_ONLY, "build what the chip lacks from what it has"},
    {"simplify", simplify, EVERY_OUTPUT, "drop and merge operations that only rearrange"},
    {"fuse", fuse, EVERY_OUTPUT, "take biases, factors and activations into their layers"},
    {"fold-rows", fold_rows, DESCRIPTORS_ONLY, "run layers on 16 to 64 rows as an image 8 wide"},
    {"pad-inputs", pad_inputs, EVERY_OUTPUT, "with --alias pad: widen multiples of 2,048"},
    {"tile", tile, EVERY_OUTPUT, "cut layers and reductions to the chip's limits"},
    {"avoid-alias", avoid_alias, EVERY_OUTPUT, "take weight streams out of the DMA notch"},
    {"lay-out", lay_out, DESCRIPTORS_ONLY, "choose each tensor's contiguous axis"},
};

bool pass_describe(size_t index, const char **name, const char **purpose)
{
    if (index >= COUNT_OF(pipeline))
        return false;
    *name = pipeline[index].name;
    *purpose = pipeline[index].purpose;
    return true;
}

struct graph *passes_run(const struct graph *graph, const struct pass_options *options,
                         const char *last, struct pass_log *log)
{
    struct graph *result = NULL;
    for (const struct pass *pass = pipeline; pass < pipeline + COUNT_OF(pipeline); pass++) {
        if (pass->audience == EVERY_OUTPUT || !options->core_ml) {
            struct rewriter r = {.options = options,
                                 .log = log,
                                 .lasting = graph->arena,
                                 .old = result ? result : graph,
                                 .graph = graph_create(arena_child(graph->arena), graph->diag)};
            if (!pass->run(&r) || !graph_verify(r.graph))
                return NULL;
            if (result)
                arena_destroy(result->arena);
            result = r.graph;
        }
        if (last && strcmp(last, pass->name) == 0)
            break;
    }
    return result;
}
