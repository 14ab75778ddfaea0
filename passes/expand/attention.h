/* Attention, written as products around a softmax. */
#ifndef PASSES_EXPAND_ATTENTION_H
#define PASSES_EXPAND_ATTENTION_H

#include "passes/rewrite.h"

rewrite_rule decompose_attention;
/* softmax(scores) * values */
struct node *make_weighted_values(struct graph *g, struct node *scores, struct node *values);
/* A constant that may be a mask, with values beyond fp16 brought within it. */
struct node *make_saturated(struct graph *g, struct node *constant, bool subtracted);

#endif
