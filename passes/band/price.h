/* What nodes will cost, whole or in bands: the cost model's sum, on a forecast of their tasks. It
 * only chooses between forms. A report's estimate comes from the tasks themselves. */
#ifndef PASSES_BAND_PRICE_H
#define PASSES_BAND_PRICE_H

#include "passes/band/chain.h"

struct price {
    double us, tasks;
};

static inline void price_add(struct price *sum, struct price part, double times)
{
    sum->us += times * part.us;
    sum->tasks += times * part.tasks;
}

struct price price_whole(const struct chip *target, const struct node *node);

/* Finds the cheapest first band whose values stay in L2, and the price of the chain in bands of
 * that size. False if there is none. */
bool cheapest_band(const struct chip *target, const struct chain *chain, struct band *band,
                   struct price *price);

/* Weights come from memory, and the left operand of a product is its weights. So where a band of
 * the link gives that operand, it can be cheaper as the image of the transposed product. */
bool is_better_transposed(const struct chip *target, const struct chain *chain,
                          const struct link *link, const struct band *band);

#endif
