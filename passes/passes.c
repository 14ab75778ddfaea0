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
    bool forks; /* it makes a second graph, and the later passes run on both */
} pipeline[] = {
    {"input", copy_graph, .purpose = "the graph as it was read"},
    {"fold", fold_constants, .purpose = "compute constants that need no weights"},
    {"recognise", recognise,
     .purpose = "name the norms, activations and attention that are spelled out"},
    {"reduce-rank", reduce_rank, .purpose = "merge axes until no tensor has more than four"},
    {"pair-ropes", pair_ropes, "turn an attention's queries and keys together", .work = WORK_TILE},
    {"decompose", decompose, "write norms, attention and the like in safe steps",
     .reaches = STAGE_DECOMPOSED},
    {"legalize", legalize, "build what the chip lacks from what it has", .reaches = STAGE_LEGAL,
     .work = WORK_LEGALIZE},
    {"simplify", simplify, .purpose = "drop and merge operations that only rearrange"},
    {"fuse", fuse, .purpose = "take biases, factors and activations into their layers"},
    {"fold-gains", fold_gains, "take a decoder's norm gains into the weights that follow",
     .work = WORK_TILE},
    {"quantize", quantize, .purpose = "with --quantize: choose how each layer stores its weights"},
    {"merge", merge_layers, "join a decoder's linears that share an input", .work = WORK_TILE},
    {"fold-rows", fold_rows, "run layers on 16 to 64 rows as an image 8 wide",
     .work = WORK_LAY_OUT},
    {"pad-inputs", pad_inputs, .purpose = "with --alias pad: widen multiples of 2,048"},
    {"band", band, "run chains on large tensors in slices that stay in L2", .work = WORK_TILE},
    {"tile", tile, "cut layers and reductions to the chip's limits", .work = WORK_TILE,
     .instead = cut_vocabulary},
    {"avoid-alias", avoid_notch, .purpose = "take weight streams out of the DMA notch"},
    {"prefill", widen_to_rows, "derive a decoder's graph for many tokens at once", .forks = true},
    {"attend", attend, "write a decoder's attention as products over a cache",
     .work = WORK_LEGALIZE},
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

struct run {
    const struct pass_options *options;
    struct pass_log *log;
    struct arena *lasting;
    const char *last; /* the pass to stop after, or NULL */
};

static bool is_last(const struct run *run, const struct pass *pass)
{
    return run->last && strcmp(run->last, pass->name) == 0;
}

static struct graph *apply(const struct run *run, const struct pass *pass,
                           bool (*body)(struct rewriter *), const struct graph *graph,
                           struct diag *diag)
{
    struct rewriter r = {.options = run->options,
                         .log = run->log,
                         .lasting = run->lasting,
                         .old = graph,
                         .graph = graph_create(arena_child(run->lasting), diag)};
    return body(&r) && graph_verify_stage(r.graph, stage_after(pass, run->options)) ? r.graph
                                                                                    : NULL;
}

static void keep_obstacle(void *context, enum severity severity, const char *message)
{
    struct prefill *prefill = context;
    const char *cause = strstr(message, "error: ");
    if (severity == SEVERITY_ERROR && cause && !prefill->obstacle) {
        cause += strlen("error: ");
        prefill->obstacle = arena_printf(prefill->arena, "%.*s", (int)strcspn(cause, "\n"), cause);
    }
}

static struct graph *run_from(const struct run *run, const struct pass *first,
                              const struct graph *graph);

static struct prefill *fork_prefill(const struct run *run, const struct pass *pass,
                                    const struct graph *step)
{
    struct prefill *prefill = NEW(run->lasting, struct prefill);
    *prefill = (struct prefill){.rows = prefill_rows(step, run->options),
                                .diag = {.sink = keep_obstacle, .context = prefill},
                                .arena = run->lasting};
    struct graph *wide = apply(run, pass, pass->run, step, &prefill->diag);
    if (wide) {
        prefill->graph = run_from(run, pass + 1, wide);
        arena_destroy(wide->arena);
    }
    return prefill;
}

/* Each graph but the last is freed once the next is made. */
static struct graph *run_from(const struct run *run, const struct pass *first,
                              const struct graph *graph)
{
    struct graph *result = NULL;
    struct prefill *prefill = NULL;
    for (const struct pass *pass = first; pass < pipeline + COUNT_OF(pipeline); pass++) {
        const struct graph *old = result ? result : graph;
        bool (*body)(struct rewriter *) =
            pass->work & run->options->backend_work ? pass->instead : pass->run;
        if (pass->forks) { /* a run that stops here gives the second graph */
            bool applies = prefill_rows(old, run->options) > 0;
            prefill = applies && !run->last ? fork_prefill(run, pass, old) : NULL;
            body = applies && is_last(run, pass) ? body : NULL;
        }
        if (body || !result) {
            struct graph *made = apply(run, pass, body ? body : copy_graph, old, graph->diag);
            if (!made)
                return NULL;
            if (result)
                arena_destroy(result->arena);
            result = made;
        }
        if (is_last(run, pass))
            break;
    }
    if (result)
        result->prefill = prefill;
    return result;
}

struct graph *passes_run(const struct graph *graph, const struct pass_options *options,
                         const char *last, struct pass_log *log)
{
    return run_from(&(struct run){options, log, graph->arena, last}, pipeline, graph);
}

struct graph *pass_run_alone(const struct graph *graph, const struct pass_options *options,
                             const char *name, struct pass_log *log)
{
    for (const struct pass *pass = pipeline; pass < pipeline + COUNT_OF(pipeline); pass++)
        if (strcmp(name, pass->name) == 0)
            return run_from(&(struct run){options, log, graph->arena, name}, pass, graph);
    diag_error(graph->diag, NULL, "there is no pass '%s'", name);
    return NULL;
}
