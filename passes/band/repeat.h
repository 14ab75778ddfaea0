/* Writes a chain once for each band, on slices of what it reads, and concatenates its results. */
#ifndef PASSES_BAND_REPEAT_H
#define PASSES_BAND_REPEAT_H

#include "passes/band/chain.h"

/* The chain is of r->old, and `first` gives the bands' size. The concatenations take the places of
 * its results in r->copies. False after an error. */
bool repeat_in_bands(struct rewriter *r, const struct chain *chain, const struct band *first);

#endif
