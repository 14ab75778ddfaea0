/* Orders of axes, and the transposes and reshapes between them. */
#include "codegen/coreml/arrange.h"

#include <string.h>

struct shape ordered_shape(const struct node *node, struct order order)
{
    struct shape wide = shape_with_rank(node->shape, MAX_RANK);
    struct shape shape = wide;
    for (int place = 0; place < MAX_RANK; place++)
        shape.dim[place] = wide.dim[order.axis[place]];
    return shape;
}

int axis_place(const struct node *node, struct order order, int64_t axis)
{
    int place = 0;
    while (place < MAX_RANK - 1 && order.axis[place] != axis + MAX_RANK - node->shape.rank)
        place++;
    return place;
}

/* An order as nested loops over the row-major elements, with as few loops as can be. */
struct walk {
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
};

static struct walk walk_of(const struct node *node, struct order order)
{
    struct shape wide = shape_with_rank(node->shape, MAX_RANK);
    struct walk walk = {0};
    int loops = 0;
    for (int place = 0; place < MAX_RANK; place++) {
        int64_t size = wide.dim[order.axis[place]];
        int64_t stride = shape_span(wide, order.axis[place] + 1, MAX_RANK);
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
    for (int digits = 0; digits < 1 << 2 * MAX_RANK; digits++) { /* the plain order comes first */
        int seen = 0;
        for (int place = 0; place < MAX_RANK; place++) {
            of_b->axis[place] = digits >> 2 * (MAX_RANK - 1 - place) & 3;
            seen |= 1 << of_b->axis[place];
        }
        if (seen == (1 << MAX_RANK) - 1 && orders_agree(a, of_a, b, *of_b))
            return true;
    }
    return false;
}

void arranger_define(struct arranger *a, const struct node *node, struct mil_value value,
                     struct order order)
{
    struct form **end = &a->forms[node->id];
    while (*end)
        end = &(*end)->next;
    *end = NEW(a->mil->arena, struct form);
    **end = (struct form){value, order, NULL};
}

/* A weight is stored in the order in which it is used. */
static struct mil_value store(struct arranger *a, const struct node *node, struct order order,
                              struct shape shape)
{
    if (orders_agree(node, order, node, PLAIN_ORDER))
        return mil_weight(a->mil, node, shape);
    struct attrs attrs = attrs_default(OP_PERMUTE);
    int lead = MAX_RANK - node->shape.rank;
    for (int place = 0; place < MAX_RANK; place++)
        if (order.axis[place] >= lead)
            attrs.order.at[attrs.order.count++] = order.axis[place] - lead;
    struct graph *extra = graph_create(a->mil->arena, &(struct diag){0});
    extra->layer = node->layer;
    struct node *input = (struct node *)node; /* only read */
    return mil_weight(a->mil, graph_add(extra, OP_PERMUTE, &input, 1, &attrs), shape);
}

static struct mil_value transpose(struct arranger *a, const struct node *node, struct order order)
{
    const struct form *made = a->forms[node->id];
    int64_t places[MAX_RANK];
    for (int place = 0; place < MAX_RANK; place++)
        places[place] =
            axis_place(node, made->order, order.axis[place] - MAX_RANK + node->shape.rank);
    struct mil_value x = arranged(a, node, made->order);
    return MIL(a->mil, "transpose", ordered_shape(node, order), {"x", x},
               {"perm", mil_ints(a->mil, places, MAX_RANK)});
}

/* `shape` may be NULL for any. */
static const struct form *find_form(const struct arranger *a, const struct node *node,
                                    struct order order, const struct shape *shape)
{
    const struct form *form = a->forms[node->id];
    while (form && !(orders_agree(node, form->order, node, order) &&
                     (!shape || shape_equal(form->value.shape, *shape))))
        form = form->next;
    return form;
}

struct mil_value arranged_flat(struct arranger *a, const struct node *node, struct order order)
{
    const struct form *form = find_form(a, node, order, NULL);
    if (form)
        return form->value;
    struct mil_value value = node->constant ? store(a, node, order, ordered_shape(node, order))
                                            : transpose(a, node, order);
    arranger_define(a, node, value, order);
    return value;
}

struct mil_value arranged_as(struct arranger *a, const struct node *node, struct order order,
                             struct shape shape)
{
    const struct form *form = find_form(a, node, order, &shape);
    if (form)
        return form->value;
    struct mil_value value = node->constant
                                 ? store(a, node, order, shape)
                                 : mil_reshape(a->mil, arranged_flat(a, node, order), shape);
    arranger_define(a, node, value, order);
    return value;
}

struct mil_value arranged(struct arranger *a, const struct node *node, struct order order)
{
    return arranged_as(a, node, order, ordered_shape(node, order));
}
