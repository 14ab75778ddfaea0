/* A run of a graph's nodes as one ML Program. */
#ifndef CODEGEN_COREML_TRANSLATE_H
#define CODEGEN_COREML_TRANSLATE_H

#include "codegen/coreml/mil.h"

/* What the packages of one model agree on. Arrays are by node. */
struct interface {
    const struct graph *graph;
    struct names taken;
    /* Of the array that holds a node's value outside: inputs, lookups and what passes between
     * packages. NULL for the rest. */
    const char **names;
    const char **output_names; /* by output */
    const char *position;      /* the input that says where in the cache this token goes */
    /* For each cached_attention: the positions that it sees, as a lookup. */
    const struct node **masks;
};

/* Whether the table of translations has a row for the operation. */
bool translation_exists(enum op op);

/* Nodes `first` up to `end`. What they need from before is an input, and a node that has a name
 * is an output. For prefill, `step` is the function whose weights and states it shares. NULL after
 * an error. */
struct mil *translate(struct arena *arena, struct interface *interface, size_t first, size_t end,
                      struct mil *step, struct diag *diag);

#endif
