/* The mask of a decoder's attention, for every back end. */
#ifndef IR_MASK_H
#define IR_MASK_H

#include "ir/graph.h"

/* A position is in view if it is at least `nearest` before the token's, and less than `window`. */
struct mask_reach {
    int64_t nearest;
    int64_t window; /* 0 for no limit */
};

/* A lookup by position, of `shape`, to be added to the scores. Of its first `positions` elements
 * those in view are zero, and the others the lowest fp16 value; any further elements are zero.
 * If the context has more positions, element i stands for the latest that is i modulo `positions`.
 * The table behind it is made in `lasting`. A `shape` of two axes has a row for each token of a
 * chunk. */
struct node *make_position_mask(struct graph *g, struct arena *lasting, struct mask_reach reach,
                                int64_t positions, struct shape shape);

#endif
