/* The binary operations, where an operand is a constant or a mask. */
#ifndef PASSES_EXPAND_ARITHMETIC_H
#define PASSES_EXPAND_ARITHMETIC_H

#include "passes/rewrite.h"

enum { MASK_INPUT = 3 }; /* of attention, after the queries, keys and values */

/* What a node's readers make of it, through any rearranging. */
enum {
    AS_MASK = 1,  /* attention's */
    AS_VALUE = 2, /* anything else */
    AS_TERM = 4,  /* of a sum or a difference */
    /* Some reader tells one very low value from another. If none does, as softmax does not, what
     * is added to the node may be a mask. */
    LOW_MATTERS = 8,
    HIGH_MATTERS = 16, /* likewise, for what is subtracted from such a node */
};

/* Those of each node of a graph. */
uint8_t *find_roles(struct arena *arena, const struct graph *graph);

/* `roles` are those of r->origin. */
struct node *decompose_binary(struct rewriter *r, struct node *node, int roles);
/* For any other operation: warns of a constant that packing would saturate, and that is no mask. */
void check_fills(struct graph *g, const struct node *node, int roles);

#endif
