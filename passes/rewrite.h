/* What the passes share: a walk that copies a graph through a rule.
 *
 * Nodes run in the order in which they are made, and C leaves open the order of a call's arguments.
 * So that every compiler writes the same bytes, only one argument of a call may make nodes. */
#ifndef PASSES_REWRITE_H
#define PASSES_REWRITE_H

#include "ir/build.h"
#include "passes/options.h"

struct rewriter {
    const struct pass_options *options;
    struct pass_log *log;
    struct arena *lasting; /* outlives the pass's graph: for values and notes */
    const struct graph *old;
    struct graph *graph;
    const size_t *uses;        /* of each old node; an output counts as one */
    struct node **copies;      /* what stands for each old node so far */
    const struct node *origin; /* the old node in hand */
    void *state;               /* the pass's own */
};

/* Gets the copy of r->origin, and returns it or what replaces it; NULL after an error. */
typedef struct node *rewrite_rule(struct rewriter *r, struct node *node);

/* Fills r->graph from r->old. The rule sees constant nodes only if asked to. */
bool rewrite_graph(struct rewriter *r, rewrite_rule *rule, bool constants_too);

/* Appends a copy of `old`, whose inputs' copies are in `copies` by their ids. */
struct node *copy_node(struct graph *graph, const struct node *old, struct node **copies);

/* The passes, a file each; passes.c has their order. */
bool fold_constants(struct rewriter *r);
bool recognise(struct rewriter *r);
bool reduce_rank(struct rewriter *r);
bool pair_ropes(struct rewriter *r);
bool decompose(struct rewriter *r);
bool legalize(struct rewriter *r);
bool simplify(struct rewriter *r);
bool fuse(struct rewriter *r);
bool fold_gains(struct rewriter *r);
bool quantize(struct rewriter *r);
bool merge_layers(struct rewriter *r);
bool fold_rows(struct rewriter *r);
bool pad_inputs(struct rewriter *r);
bool band(struct rewriter *r);
bool tile(struct rewriter *r);
bool cut_vocabulary(struct rewriter *r);
bool avoid_notch(struct rewriter *r);
bool widen_to_rows(struct rewriter *r);
bool attend(struct rewriter *r);
bool lay_out(struct rewriter *r);

/* As `tile`, but it leaves weights alone. */
bool tile_sums(struct rewriter *r);
/* The tokens that the graph's prefill would take; 0 if it has no use for one. */
int64_t prefill_rows(const struct graph *graph, const struct pass_options *options);

/* Whether r->origin is an output of the old graph. */
bool origin_is_output(const struct rewriter *r);

#endif
