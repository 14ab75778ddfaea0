/* Cutting a weighted node into pieces, along its output or its input channels. */
#ifndef PASSES_CUT_H
#define PASSES_CUT_H

#include "passes/weighted.h"

/* The largest near-equal piece, of at most `most` channels and a multiple of `unit`, that leaves
 * every stream out of the notch. `channels` points into `c`. */
int64_t clear_piece(const struct chip *target, struct convolution *c, int64_t *channels,
                    int64_t most, int64_t unit);

/* Pieces of one size, but for the last. NULL after an error. */
int64_t *even_bounds(struct graph *g, int64_t total, int64_t piece, size_t *count);

/* Piece i has channels bounds[i] to bounds[i + 1]. `then`, unless NULL, is applied to each piece.
 * Outputs are cut between groups, and the pieces are concatenated. */
struct node *cut_outputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                         rewrite_rule *then);
/* The same along the inputs, of a matmul too. The pieces are added, and then activated. */
struct node *cut_inputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                        rewrite_rule *then);

#endif
