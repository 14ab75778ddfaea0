/* Which inputs and outputs lie on the device without padding. A row of the last axis is otherwise
 * padded to 64 bytes, which would make a channel-last image ten times its size. */
#ifndef IR_DENSE_H
#define IR_DENSE_H

#include "ir/graph.h"

/* Of an input or output: whether it is a large image [..., rows, columns, few channels]. */
static inline bool is_stored_dense(const struct graph *graph, const struct node *node)
{
    enum { MOST_CHANNELS = 8, FEWEST_ON_A_SIDE = 32, FEWEST_PIXELS = 1 << 14 };
    struct shape shape = node->shape;
    return !graph->context && !node->constant && shape.rank >= 3 &&
           shape_from_end(shape, 1) <= MOST_CHANNELS &&
           min64(shape_from_end(shape, 2), shape_from_end(shape, 3)) >= FEWEST_ON_A_SIDE &&
           shape_span(shape, 0, shape.rank - 1) >= FEWEST_PIXELS;
}

#endif
