/* Larger operations written in smaller ones, for the decompose and legalize passes. */
#ifndef PASSES_FORMS_H
#define PASSES_FORMS_H

#include "passes/rewrite.h"

/* norms.c */
struct node *decompose_norm(struct rewriter *r, struct node *node);
struct node *decompose_batch_norm(struct rewriter *r, struct node *node);
/* softmax(x) * boost */
struct node *make_softmax(struct graph *g, struct node *x, int axis, double boost);

/* products.c */
struct node *decompose_matmul(struct graph *g, struct node *a, struct node *b);
struct node *decompose_linear(struct graph *g, struct node *node);
struct node *decompose_convolution(struct graph *g, struct node *node);

/* attention.c */
struct node *decompose_attention(struct rewriter *r, struct node *node);
/* softmax(scores) * values */
struct node *make_weighted_values(struct graph *g, struct node *scores, struct node *values);
/* A constant that may be a mask, with values beyond fp16 brought within it. */
struct node *make_saturated(struct graph *g, struct node *constant, bool subtracted);

/* decoder.c; the pass's state must be a struct decoder_rows. */
struct decoder_rows {
    struct decoder_row {
        const struct node *made_for;
        struct node *row, *selector;
    } * rows;
    size_t count;
};
struct node *decompose_embedding(struct graph *g, struct node *node);
struct node *decompose_rope(struct rewriter *r, struct node *node);
struct node *legalize_cached_attention(struct rewriter *r, struct node *node);

/* windows.c */
struct node *legalize_convolution(struct graph *g, struct node *node);
struct node *legalize_pool(struct graph *g, struct node *node);

#endif
