/* The cores add a bias, scale, and apply an activation, in that order, as they finish a sum. This
 * pass moves those operations into a product that nothing else reads. */
#include <math.h>

#include "passes/apple.h"
#include "passes/constants.h"
#include "passes/weighted.h"
#include "support/fp16.h"

static bool is_open_product(const struct rewriter *r, const struct node *node, size_t input)
{
    const struct node *x = node->inputs[input];
    return (is_weighted(x) || (x->op == OP_MATMUL && !x->constant)) &&
           r->uses[r->origin->inputs[input]->id] == 1 && x->attrs.epilogue.activation == OP_NONE &&
           shape_equal(x->shape, node->shape);
}

static struct node *remake(struct graph *g, const struct node *product, struct node *weight,
                           struct node *bias, const struct attrs *attrs)
{
    g->layer = product->layer;
    return make_like(g, product, product->inputs[0], weight, bias, attrs);
}

/* A table heads the weights, so a product of two tensors can have only ReLU. */
static bool can_follow(enum op activation, const struct node *product)
{
    return op_has(activation, TRAIT_FUSES) && (is_weighted(product) || !op_needs_table(activation));
}

/* A large vector is left alone: it would overflow the cores' sums. */
static bool is_bias(struct graph *g, const struct node *constant, const struct node *product)
{
    int axis = channel_axis(product);
    struct shape shape = shape_with_rank(constant->shape, product->shape.rank);
    return !node_is_number(constant) && shape.dim[axis] == product->shape.dim[axis] &&
           shape_elements(shape) == shape.dim[axis] && can_start_sums(g, constant);
}

/* A gain for each channel is left alone: in the weights, a small one would lose products. */
static struct node *fuse_constant(struct graph *g, struct node *node, const struct node *product,
                                  struct node *constant)
{
    struct attrs attrs = product->attrs;
    struct node *weight = product->inputs[1];
    struct node *bias = bias_of(product);
    if (node->op == OP_MUL && node_is_number(constant)) {
        attrs.epilogue.scale *= constant->source->fill;
        bool fits =
            fabs(attrs.epilogue.scale) >= FP16_MIN_NORMAL && fabs(attrs.epilogue.scale) <= FP16_MAX;
        return fits ? remake(g, product, weight, bias, &attrs) : node;
    }
    if (node->op == OP_MUL || product->op == OP_MATMUL || attrs.epilogue.scale != 1 ||
        !is_bias(g, constant, product))
        return node;

    struct node *vector = make_per_channel(g, constant, 0);
    if (!bias && node->op == OP_SUB)
        bias = make_number(g, 0);
    bias = bias ? make_binary(g, node->op, bias, vector) : vector;
    return bias ? remake(g, product, weight, bias, &attrs) : NULL;
}

static struct node *fuse_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *imitation = apple_fuse_epsilon(r, node);
    if (imitation != node)
        return imitation;
    if (op_is_unary(node->op) && is_open_product(r, node, 0) &&
        can_follow(node->op, node->inputs[0])) {
        const struct node *product = node->inputs[0];
        struct attrs attrs = product->attrs;
        attrs.epilogue.activation = node->op;
        attrs.epilogue.parameters = node->attrs.activation;
        return remake(g, product, product->inputs[1], bias_of(product), &attrs);
    }
    if ((node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL) ||
        node->attrs.epilogue.scale != 1)
        return node;
    for (size_t i = 0; i < (node->op == OP_SUB ? 1 : 2); i++)
        if (node->inputs[1 - i]->constant && is_open_product(r, node, i))
            return fuse_constant(g, node, node->inputs[i], node->inputs[1 - i]);
    return node;
}

bool fuse(struct rewriter *r)
{
    return rewrite_graph(r, fuse_node, false);
}
