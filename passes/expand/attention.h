/* Attention, written as products around a softmax. */
#ifndef PASSES_EXPAND_ATTENTION_H
#define PASSES_EXPAND_ATTENTION_H

#include "passes/rewrite.h"

rewrite_rule decompose_attention;
/* softmax(scores) * values */
struct node *make_weighted_values(struct graph *g, struct node *scores, struct node *values);

#endif
