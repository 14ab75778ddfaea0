/* Rules that only imitate a record of Apple's; apple.c names the record of each. */
#ifndef PASSES_APPLE_H
#define PASSES_APPLE_H

#include "passes/rewrite.h"

/* With `table_activations`. Each returns the node itself where it does not apply. */
rewrite_rule apple_divide_by_gains;
rewrite_rule apple_fuse_epsilon;

/* `first` is the first linear of a chain that ends in r->origin. */
bool apple_folds_few_rows(const struct rewriter *r, const struct node *first);
/* Of a weighted node whose outputs are cut. */
bool apple_runs_last_piece_first(const struct node *node);
/* For a graph whose layouts have been chosen. */
void apple_pack_into_rows(struct graph *graph);

#endif
