/* The graph: operations on tensors of rank 1 to 6, with weights left on disk.
 *
 * Nodes stand in an order in which they can run. A node whose inputs are all constant is
 * itself constant: it is never given to the chip, but computed when weights are written. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/node.h"
#include "ir/op_def.h"
#include "support/arena.h"
#include "support/diag.h"

struct graph_output {
    const char *name;
    struct node *node;
};

/* A decoder's second graph, which takes `rows` tokens and only fills the cache. */
struct prefill {
    struct graph *graph; /* NULL if it could not be made */
    int64_t rows;
    /* It can be done without, so its errors are not shown. The first is kept as the `obstacle`. */
    struct diag diag;
    const char *obstacle;
    struct arena *arena;
};

struct graph {
    struct arena *arena;
    struct diag *diag;
    const char *name;
    struct node **nodes;
    size_t node_count;
    struct graph_output *outputs;
    size_t output_count;

    int64_t context; /* positions in a decoder's cache; 0 in any other graph */
    int64_t *end_tokens;
    size_t end_token_count;
    struct prefill *prefill; /* left by the passes, if one was asked for */

    const struct layer *layer; /* given to the nodes that are added next */
};

struct graph *graph_create(struct arena *arena, struct diag *diag);
/* Sets graph->layer to a new one. It keeps both pointers. */
void graph_begin_layer(struct graph *graph, const char *name, const struct loc *loc);

/* Checks the operation, works out its shape, brings the attributes to their normal form and
 * appends the node. `attrs` may be NULL for the defaults. Reports at the layer's place and
 * returns NULL on an error; returns NULL silently if an input is NULL. For a composition it
 * appends the operations that make it up, and returns the last, or an input. */
struct node *graph_add(struct graph *graph, enum op op, struct node *const *inputs,
                       size_t input_count, const struct attrs *attrs);
/* The same without the operation's `adapt` or `expand`, which call this. No input may be NULL. */
struct node *graph_append(struct graph *graph, enum op op, struct node *const *inputs,
                          size_t input_count, const struct attrs *attrs);
struct node *graph_input(struct graph *graph, struct shape shape);
/* Copies `source`, but not what it points to. */
struct node *graph_constant(struct graph *graph, struct shape shape, const struct source *source);
struct node *graph_fill(struct graph *graph, struct shape shape, double value);
bool graph_output(struct graph *graph, const char *name, struct node *node);

/* Drops the nodes, other than inputs and caches, that no output needs, and renumbers the rest. */
void graph_prune(struct graph *graph);
/* Checks order, numbering, and every node's attributes and shape. */
bool graph_verify(const struct graph *graph);
/* The same, and that no operation, unless it is constant, has outlived its last stage. */
bool graph_verify_stage(const struct graph *graph, enum stage stage);

/* Text that graph_parse reads back to an equal graph. */
char *graph_print(const struct graph *graph);
struct graph *graph_parse(struct arena *arena, const char *text, const char *file,
                          struct diag *diag);

#endif
