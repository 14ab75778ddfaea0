#include "ir/mask.h"

#include "ir/build.h"
#include "support/fp16.h"

/* Each position's row is the one before, shifted by one, so one short table holds them all. With
 * a context of 4, a window of 2 and the token's own position in view (x is hidden):
 *
 *     table        x x 0 0 x x x
 *     position 3   x x 0 0
 *     position 0         0 x x x */
struct node *make_position_mask(struct graph *g, struct arena *lasting, struct mask_reach reach,
                                int64_t positions, struct shape shape)
{
    int64_t last = g->context - 1;
    int64_t length = last + positions;
    float *table = NEW_ARRAY(lasting, float, length);
    for (int64_t i = 0; i < length; i++) {
        int64_t back = last - i;
        if (back > positions) /* in a ring, a later position has taken that place */
            back = (back - 1) % positions + 1;
        bool in_view = back >= reach.nearest && (!reach.window || back < reach.window);
        table[i] = in_view ? 0 : (float)-FP16_MAX;
    }
    struct attrs attrs = attrs_default(OP_LOOKUP);
    attrs.lookup = (struct lookup_attrs){.shape.count = shape.rank,
                                         .start = last,
                                         .step = -1,
                                         .count = positions,
                                         .by_position = true,
                                         .rows = shape.rank == 2 ? shape.dim[0] : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        attrs.lookup.shape.at[axis] = shape.dim[axis];
    struct node *values = make_values(g, (struct shape){1, {length}}, table);
    return graph_add(g, OP_LOOKUP, &values, 1, &attrs);
}
