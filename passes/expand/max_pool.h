/* Any max_pool2d, from the pools that the planar engine has. */
#ifndef PASSES_EXPAND_MAX_POOL_H
#define PASSES_EXPAND_MAX_POOL_H

#include "ir/build.h"

/* `x` has four axes, and `out` is the shape of the result. */
struct node *make_max_pool(struct graph *g, struct node *x, const struct window_attrs *window,
                           struct shape out);

#endif
