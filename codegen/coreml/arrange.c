/* Orders of axes, and the transposes and reshapes between them. */
#include "codegen/coreml/arrange.h"

#include <string.h>

struct shape ordered_shape(const struct node *node, struct order order)
{
    struct shape wide = shape_with_rank(node->shape, DEVICE_RANK);
    struct shape shape = wide;
    for (int place = 0; place < DEVICE_RANK; place++)
        shape.dim[place] = wide.dim[order.axis[place]];
    return shape;
}

int axis_place(const struct node *node, struct order order, int64_t axis)
{
    int place = 0;
    while (place < DEVICE_RANK - 1 && order.axis[place] != axis + DEVICE_RANK - node->shape.rank)
        place++;
    return place;
}

/* An order as nested loops over the row-major elements, with as few loops as can be. */
struct walk {
    int64_t sizes[DEVICE_RANK], strides[DEVICE_RANK];
};

static struct walk walk_of(const struct node *node, struct order order)
{
    struct shape wide = shape_with_rank(node->shape, DEVICE_RANK);
    struct walk walk = {0};
    int loops = 0;
    for (int place = 0; place < DEVICE_RANK; place++) {
        int64_t size = wide.dim[order.axis[place]];
        int64_t stride = shape_span(wide, order.axis[place] + 1, DEVICE_RANK);
        if (size == 1)
            continue;
        if (loops == 0 || walk.strides[loops - 1] != size * stride)
            walk.sizes[loops++] = 1;
        walk.sizes[loops - 1] *= size;
        walk.strides[loops - 1] = stride;
    }
    return walk;
}

bool orders_agree(const struct node *a, struct order of_a, const struct node *b, struct order of_b)
{
    struct walk one = walk_of(a, of_a);
    struct walk other = walk_of(b, of_b);
    return memcmp(&one, &other, sizeof one) == 0;
}

bool find_order(const struct node *a, struct order of_a, const struct node *b, struct order *of_b)
{
    *of_b = LINEAR_ORDER;
    if (orders_agree(a, of_a, b, *of_b))
        return true;
    /* Counts through every list of four axes, two bits each; the plain order is the first valid. */
    for (int digits = 0; digits < 1 << 2 * DEVICE_RANK; digits++) {
        int seen = 0;
        for (int place = 0; place < DEVICE_RANK; place++) {
            of_b->axis[place] = digits >> 2 * (DEVICE_RANK - 1 - place) & 3;
            seen |= 1 << of_b->axis[place];
        }
        if (seen == (1 << DEVICE_RANK) - 1 && orders_agree(a, of_a, b, *of_b))
            return true;
    }
    return false;
}

void arranger_define(struct arranger *a, const struct node *node, struct mil_value value,
                     struct order order)
{
    struct arrangement **end = &a->arrangements[node->id];
    while (*end)
        end = &(*end)->next;
    *end = NEW(a->mil->arena, struct arrangement);
    **end = (struct arrangement){value, order, NULL};
}

/* A weight is written in the order in which it is used. */
static struct mil_value write_weight(struct arranger *a, const struct node *node,
                                     struct order order, struct shape shape)
{
    if (orders_agree(node, order, node, PLAIN_ORDER))
        return mil_weight(a->mil, node, shape);
    struct attrs attrs = attrs_default(OP_PERMUTE);
    int lead = DEVICE_RANK - node->shape.rank;
    for (int place = 0; place < DEVICE_RANK; place++)
        if (order.axis[place] >= lead)
            attrs.order.at[attrs.order.count++] = order.axis[place] - lead;
    struct graph *extra = graph_create(a->mil->arena, &(struct diag){0});
    extra->layer = node->layer;
    struct node *input = (struct node *)node; /* only read */
    return mil_weight(a->mil, graph_add(extra, OP_PERMUTE, &input, 1, &attrs), shape);
}

static struct mil_value transpose(struct arranger *a, const struct node *node, struct order order)
{
    const struct arrangement *made = a->arrangements[node->id];
    int64_t places[DEVICE_RANK];
    for (int place = 0; place < DEVICE_RANK; place++)
        places[place] =
            axis_place(node, made->order, order.axis[place] - DEVICE_RANK + node->shape.rank);
    struct mil_value x = arranged(a, node, made->order);
    return MIL(a->mil, "transpose", ordered_shape(node, order), {"x", x},
               {"perm", mil_ints(a->mil, places, DEVICE_RANK)});
}

/* `shape` may be NULL for any. */
static const struct arrangement *find_arrangement(const struct arranger *a, const struct node *node,
                                                  struct order order, const struct shape *shape)
{
    const struct arrangement *arrangement = a->arrangements[node->id];
    while (arrangement && !(orders_agree(node, arrangement->order, node, order) &&
                            (!shape || shape_equal(arrangement->value.shape, *shape))))
        arrangement = arrangement->next;
    return arrangement;
}

struct mil_value arranged_flat(struct arranger *a, const struct node *node, struct order order)
{
    const struct arrangement *arrangement = find_arrangement(a, node, order, NULL);
    if (arrangement)
        return arrangement->value;
    struct mil_value value = node->constant
                                 ? write_weight(a, node, order, ordered_shape(node, order))
                                 : transpose(a, node, order);
    arranger_define(a, node, value, order);
    return value;
}

struct mil_value arranged_as(struct arranger *a, const struct node *node, struct order order,
                             struct shape shape)
{
    const struct arrangement *arrangement = find_arrangement(a, node, order, &shape);
    if (arrangement)
        return arrangement->value;
    struct mil_value value = node->constant
                                 ? write_weight(a, node, order, shape)
                                 : mil_reshape(a->mil, arranged_flat(a, node, order), shape);
    arranger_define(a, node, value, order);
    return value;
}

struct mil_value arranged(struct arranger *a, const struct node *node, struct order order)
{
    return arranged_as(a, node, order, ordered_shape(node, order));
}
