/* What every part of selection shares: its state, and the making of buffers and steps. */
#ifndef CODEGEN_SELECT_SELECTOR_H
#define CODEGEN_SELECT_SELECTOR_H

#include "codegen/steps.h"
#include "ir/graph.h"
#include "support/map.h"

#define MAX_BUFFER_BYTES (2 * GIB)

struct selection {
    struct step_list list;
    const struct layer **layers; /* one for each of the list's */
    const struct node **tables;  /* the constant behind each of the entry point's lookups */
    /* A decoder's caches, in the graph's order. Each has this many rows after its slots. */
    const struct buffer **caches;
    int64_t tail_rows;
};

struct selector {
    struct arena *arena;
    const struct graph *graph;
    const struct chip *target;

    struct selection *result;
    struct model *model;
    struct entry *entry;
    const struct selection *step; /* when selecting prefill, that of the step */
    struct weight_pool *weights;
    /* Constants that are made of the graph's, to have them in the order in which a step reads. */
    struct graph *derived;

    const struct node *node; /* the one being selected */
    bool failed;             /* reported; steps that are added from then on are dropped */
    struct address_map layer_numbers;
    struct value *values; /* placement.c's */
    size_t cache_surface; /* host.c's: the one being filled, or NO_SURFACE */
};

/* Reports at the node being selected, once. */
void selector_fail(struct selector *s, const char *reason);

/* Gives the layer the next number, if it has none. */
size_t layer_number(struct selector *s, const struct layer *layer);

void step_init(struct step *step, enum task_type type);
/* Appends a whole step, as one of the node being selected. */
void add_step(struct selector *s, struct step *step);

/* A buffer that has no size yet. */
struct buffer *add_buffer(struct selector *s, enum buffer_kind kind, const char *name);
/* Each of these returns the whole of a buffer, laid out as by operand_of_buffer. */
struct operand new_buffer(struct selector *s, enum buffer_kind kind, const char *name,
                          struct shape shape, int inner, bool rows_outermost);
struct operand new_temporary(struct selector *s, const struct node *owner, struct shape shape,
                             int inner);
/* The model gets the surface. */
struct operand new_surface(struct selector *s, const char *name, enum role role,
                           struct shape shape);
/* A constant needs no copy: it is written to the file with whichever inner axis is wanted. */
struct operand new_constant(struct selector *s, struct node *values, int inner);

/* The name of the tensor that a constant node is cut or computed from. */
const char *constant_name(const struct node *node);

#endif
