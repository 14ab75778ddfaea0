/* The rules that hold for every operation, and the parts that the others are made of. */
#include "ir/ops/check.h"

#include <math.h>

void check_complain(const struct check *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(c->arena, format, arguments);
    va_end(arguments);
    const char *name = node_name(c->node);
    diag_error(c->diag, c->node->layer->loc, "'%s' %s", *name ? name : op_name(c->node->op), text);
}

const char *check_text(const struct check *c, struct shape shape)
{
    return shape_text(c->arena, shape);
}

bool wrong_shape(const struct check *c, size_t input, const char *wanted)
{
    return REFUSE(c, "expects %s, but '%s' has shape %s", wanted, node_name(c->in[input]),
                  check_text(c, c->in[input]->shape));
}

bool cannot_pair(const struct check *c, const char *verb, size_t other, const char *reason)
{
    return REFUSE(c, "cannot %s '%s', of shape %s, with '%s', of shape %s%s", verb,
                  node_name(c->in[0]), check_text(c, c->in[0]->shape), node_name(c->in[other]),
                  check_text(c, c->in[other]->shape), reason);
}

bool expect_rank(const struct check *c, size_t input, int low, int high, const char *wanted)
{
    int rank = c->in[input]->shape.rank;
    return (rank >= low && rank <= high) || wrong_shape(c, input, wanted);
}

bool expect_shape(const struct check *c, size_t input, struct shape shape)
{
    if (shape_equal(c->in[input]->shape, shape))
        return true;
    const char *role = op_def(c->node->op)->inputs[input];
    return wrong_shape(c, input,
                       arena_printf(c->arena, "%s of shape %s", role, check_text(c, shape)));
}

bool expect_broadcast_to(const struct check *c, size_t input, struct shape shape)
{
    struct shape both;
    if (shape_broadcast(shape, c->in[input]->shape, &both) && shape_equal(both, shape))
        return true;
    return wrong_shape(c, input,
                       arena_printf(c->arena, "%s that broadcasts to %s",
                                    op_def(c->node->op)->inputs[input], check_text(c, shape)));
}

bool expect_vectors(const struct check *c, size_t first, int64_t length)
{
    for (size_t i = first; i < c->node->input_count; i++)
        if (!expect_shape(c, i, (struct shape){1, {length}}))
            return false;
    return true;
}

bool expect_channels(const struct check *c, int64_t wanted, int64_t found)
{
    return wanted == found || REFUSE(c, "expects %lld input channels, but '%s' has %lld",
                                     (long long)wanted, node_name(c->in[0]), (long long)found);
}

bool expect_between(const struct check *c, const char *name, int64_t value, int64_t low,
                    int64_t high)
{
    return (value >= low && value <= high) ||
           REFUSE(c, "expects '%s' from %lld to %lld, not %lld", name, (long long)low,
                  (long long)high, (long long)value);
}

bool expect_finite(const struct check *c, const char *name, double value)
{
    return isfinite(value) || REFUSE(c, "expects a finite '%s'", name);
}

bool expect_axis(const struct check *c, const char *name, int64_t *axis)
{
    int rank = c->in[0]->shape.rank;
    if (*axis < -rank || *axis >= rank)
        return REFUSE(c, "expects '%s' from %d to %d, since '%s' has shape %s, not %lld", name,
                      -rank, rank - 1, node_name(c->in[0]), check_text(c, c->in[0]->shape),
                      (long long)*axis);
    *axis += *axis < 0 ? rank : 0;
    return true;
}

bool expect_axes(const struct check *c, const char *name, struct int_list *axes,
                 bool marked[MAX_RANK])
{
    for (int i = 0; i < axes->count; i++) {
        int64_t *axis = &axes->at[i];
        if (!expect_axis(c, name, axis))
            return false;
        if (marked[*axis])
            return REFUSE(c, "has axis %lld twice in '%s'", (long long)*axis, name);
        marked[*axis] = true;
    }
    return true;
}

bool expect_shape_list(const struct check *c, const struct int_list *list, struct shape *shape)
{
    if (list->count > MAX_RANK)
        return REFUSE(c, "would have rank %d; the limit is %d", list->count, MAX_RANK);
    *shape = (struct shape){.rank = list->count};
    for (int axis = 0; axis < list->count; axis++)
        shape->dim[axis] = list->at[axis];
    return true;
}

bool expect_within_limits(const struct check *c, struct shape shape)
{
    if (shape.rank < 1 || shape.rank > MAX_RANK)
        return REFUSE(c, "has rank %d; tensors have rank 1 to %d", shape.rank, MAX_RANK);
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dim[axis];
        if (size < 1)
            return REFUSE(c, "has shape %s; every size must be at least 1", check_text(c, shape));
        if (size > MAX_DIMENSION || size > MAX_ELEMENTS / elements)
            return REFUSE(c, "has shape %s; the limit is %lld elements, and %lld on one axis",
                          check_text(c, shape), (long long)MAX_ELEMENTS, (long long)MAX_DIMENSION);
        elements *= size;
    }
    return true;
}

static bool check_input_count(const struct check *c, const struct op_def *def)
{
    size_t count = c->node->input_count;
    if (count >= def->min_inputs && count <= def->max_inputs)
        return true;
    if (def->min_inputs == def->max_inputs)
        return REFUSE(c, "has %zu input%s, but %s takes %zu", count, count == 1 ? "" : "s",
                      def->name, def->min_inputs);
    return REFUSE(c, "has %zu input%s, but %s takes %zu to %zu", count, count == 1 ? "" : "s",
                  def->name, def->min_inputs, def->max_inputs);
}

static bool check_epilogue(const struct check *c)
{
    enum op op = c->node->op;
    enum op activation = c->attrs->epilogue.activation;
    if (!expect_finite(c, "scale", c->attrs->epilogue.scale))
        return false;
    return activation == OP_NONE || (op_has(op, TRAIT_PRODUCT) && op_is_unary(activation)) ||
           REFUSE(c, "cannot fuse %s into %s", op_name(activation), op_name(op));
}

bool check_node(const struct check *c)
{
    struct node *node = c->node;
    const struct op_def *def = op_def(node->op);
    bool decoder_only = def->traits & TRAIT_DECODER;
    if (!check_input_count(c, def))
        return false;
    if (decoder_only && c->context < 1)
        return REFUSE(c, "uses %s, which only a decoder can", def->name);

    node->constant = node->op != OP_INPUT && !decoder_only;
    node->holds_bools =
        node->source ? node->source->dtype == DTYPE_BOOL : (def->traits & TRAIT_KEEPS_BOOLS) != 0;
    for (size_t i = 0; i < node->input_count; i++) {
        node->constant = node->constant && node->inputs[i]->constant;
        node->holds_bools = node->holds_bools && node->inputs[i]->holds_bools;
    }
    node->holds_bools |= (def->traits & TRAIT_GIVES_BOOLS) != 0;
    if (node->input_count > 0) {
        node->shape = node->inputs[0]->shape;
        if ((def->infer && !def->infer(c, &node->shape)) || !check_epilogue(c))
            return false;
        if (node->shape.rank == 0)
            node->shape = (struct shape){1, {1}};
        for (int axis = node->shape.rank; axis < MAX_RANK; axis++)
            node->shape.dim[axis] = 0;
    }
    return expect_within_limits(c, node->shape);
}
