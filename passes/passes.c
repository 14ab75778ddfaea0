/* The list of the passes, and the loop that runs and verifies them. */
#include "passes/passes.h"

#include <string.h>

#include "passes/rewrite.h"

static bool copy_graph(struct rewriter *r)
{
    return rewrite_graph(r, NULL, false);
}

static const struct pass {
    const char *name;
    bool (*run)(struct rewriter *r);
    const char *purpose;
    /* From this pass on, the verifier refuses the operations that end before the stage. */
    enum stage reaches;
    /* If the back end does this work itself, the pass gives way to `instead`, or is left out. */
    enum pass_work work;
    bool (*instead)(struct rewriter *r);
} pipeline[] = {
    {"input", copy_graph, .purpose = "the graph as it was read"},
    {"fold", fold_constants, .purpose = "compute constants that need no weights"},
    {"recognise", recognise,
     .purpose = "name the norms, activations and attention that are spelled out"},
    {"reduce-rank", reduce_rank, .purpose = "merge axes until no tensor has more than four"},
    {"decompose", decompose, "write norms, attention and the like in safe steps",
     .reaches = STAGE_DECOMPOSED},
    {"legalize", legalize, "build what the chip lacks from what it has", .reaches = STAGE_LEGAL,
     .work = WORK_LEGALIZE},
    {"simplify", simplify, .purpose = "drop and merge operations that only rearrange"},
    {"fuse", fuse, .purpose = "take biases, factors and activations into their layers"},
    {"fold-rows", fold_rows, "run layers on 16 to 64 rows as an image 8 wide",
     .work = WORK_LAY_OUT},
    {"pad-inputs", pad_inputs, .purpose = "with --alias pad: widen multiples of 2,048"},
    {"tile", tile, "cut layers and reductions to the chip's limits", .work = WORK_TILE,
     .instead = cut_vocabulary},
    {"avoid-alias", avoid_notch, .purpose = "take weight streams out of the DMA notch"},
    {"lay-out", lay_out, "choose each tensor's contiguous axis", .work = WORK_LAY_OUT},
};

bool pass_describe(size_t index, const char **name, const char **purpose)
{
    if (index >= COUNT_OF(pipeline))
        return false;
    *name = pipeline[index].name;
    *purpose = pipeline[index].purpose;
    return true;
}

static enum stage stage_after(const struct pass *last, const struct pass_options *options)
{
    enum stage stage = STAGE_SOURCE;
    for (const struct pass *pass = pipeline; pass <= last; pass++)
        if (pass->reaches > stage && !(pass->work & options->backend_work))
            stage = pass->reaches;
    return stage;
}

/* The passes from `first` to the one named `last`. Each graph but the last is freed once the next
 * is made. */
static struct graph *run_from(const struct pass *first, const char *last, const struct graph *graph,
                              const struct pass_options *options, struct pass_log *log)
{
    struct graph *result = NULL;
    for (const struct pass *pass = first; pass < pipeline + COUNT_OF(pipeline); pass++) {
        bool (*run)(struct rewriter *) =
            pass->work & options->backend_work ? pass->instead : pass->run;
        if (run || !result) {
            struct rewriter r = {.options = options,
                                 .log = log,
                                 .lasting = graph->arena,
                                 .old = result ? result : graph,
                                 .graph = graph_create(arena_child(graph->arena), graph->diag)};
            if (!(run ? run : copy_graph)(&r) ||
                !graph_verify_stage(r.graph, stage_after(pass, options)))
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

struct graph *passes_run(const struct graph *graph, const struct pass_options *options,
                         const char *last, struct pass_log *log)
{
    return run_from(pipeline, last, graph, options, log);
}

struct graph *pass_run_alone(const struct graph *graph, const struct pass_options *options,
                             const char *name, struct pass_log *log)
{
    for (const struct pass *pass = pipeline; pass < pipeline + COUNT_OF(pipeline); pass++)
        if (strcmp(name, pass->name) == 0)
            return run_from(pass, name, graph, options, log);
    diag_error(graph->diag, NULL, "there is no pass '%s'", name);
    return NULL;
}
