/* Norms and softmax, written in smaller operations. */
#ifndef PASSES_EXPAND_NORMS_H
#define PASSES_EXPAND_NORMS_H

#include "passes/rewrite.h"

rewrite_rule decompose_norm; /* layer_norm and rms_norm */
rewrite_rule decompose_batch_norm;
/* softmax(x) * boost */
struct node *make_softmax(struct graph *g, struct node *x, int axis, double boost);

#endif
