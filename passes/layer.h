/* Linear and conv2d nodes with constant weights, seen alike, and the ways to cut one. */
#ifndef PASSES_LAYER_H
#define PASSES_LAYER_H

#include "hw/footprint.h"
#include "passes/rewrite.h"

bool is_weighted(const struct node *node);
/* The axis of both its input's and its result's channels. */
int channel_axis(const struct node *node);
/* A linear layer is a 1x1 convolution over one row, of all its input's rows. */
struct convolution convolution_of(const struct node *node);
/* The stream of the busiest core. */
int64_t core_stream_bytes(const struct chip *target, const struct convolution *convolution);

/* The same layer with other operands; `bias` may be NULL. */
struct node *make_like(struct graph *g, const struct node *node, struct node *x,
                       struct node *weight, struct node *bias, const struct attrs *attrs);

/* Pieces of one size, but for the last. NULL after an error. */
int64_t *even_bounds(struct graph *g, int64_t total, int64_t piece, size_t *count);

/* Piece i has channels bounds[i] to bounds[i + 1]. `then` is applied to each piece.
 * Outputs are cut between groups. */
struct node *cut_outputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                         rewrite_rule *then);
struct node *cut_inputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                        rewrite_rule *then);

#endif
