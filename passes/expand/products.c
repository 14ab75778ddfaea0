/* Brings products to three kinds: linear and conv2d with a constant weight and bias, and matmul
 * of matrices for the rest. */
#include "passes/expand/products.h"

#include "passes/constants.h"

static bool is_constant_matrix(const struct node *node)
{
    return node->constant && shape_span(node->shape, 0, node->shape.rank - 2) == 1;
}

static struct node *as_matrix(struct graph *g, struct node *node)
{
    const int64_t *last = &node->shape.dim[last_axis(node)];
    return make_reshape(g, node, (struct shape){2, {last[-1], last[0]}});
}

struct node *make_product(struct graph *g, struct node *a, struct node *b)
{
    struct node *product = make_binary(g, OP_MATMUL, a, b);
    if (!product || product->constant)
        return product;
    struct shape shape = product->shape;
    if (a->shape.rank == 1)
        a = make_reshape(g, a, (struct shape){2, {1, a->shape.dim[0]}});
    if (b->shape.rank == 1)
        b = make_reshape(g, b, (struct shape){2, {b->shape.dim[0], 1}});
    if (!a || !b)
        return NULL;

    if (is_constant_matrix(b)) {
        product = make_binary(g, OP_LINEAR, a, make_transpose(g, as_matrix(g, b)));
    } else if (is_constant_matrix(a)) { /* a b is the transpose of b' a' */
        struct node *weight = as_matrix(g, a);
        product = make_transpose(g, make_binary(g, OP_LINEAR, make_transpose(g, b), weight));
    } else {
        product = make_binary(g, OP_MATMUL, a, b);
    }
    return make_reshape(g, product, shape);
}

/* A large bias is added afterwards, where the range is wider. */
static bool can_keep_bias(struct graph *g, const struct node *bias)
{
    return bias->constant && can_start_sums(g, bias);
}

static struct node *add_bias(struct graph *g, struct node *y, struct node *bias)
{
    return bias && bias->constant ? make_sum_with_constant(g, OP_ADD, y, bias)
                                  : make_binary(g, OP_ADD, y, bias);
}

struct node *decompose_linear(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *x = node->inputs[0];
    struct node *weight = node->inputs[1];
    struct node *bias = node->input_count > 2 ? node->inputs[2] : NULL;
    if (weight->constant && (!bias || can_keep_bias(g, bias)))
        return node;
    struct node *y = weight->constant ? make_binary(g, OP_LINEAR, x, weight)
                                      : make_product(g, x, make_transpose(g, weight));
    return bias ? add_bias(g, y, bias) : y;
}

/* Zeros added around an image by a `pad` before it become the convolution's own padding. */
static struct node *absorb_padding(struct node *x, struct attrs *attrs)
{
    const int64_t *pad = x->attrs.pad.at;
    if (x->op != OP_PAD)
        return x;
    for (int i = 0; i < x->attrs.pad.count; i++)
        if (pad[i] < 0 || (i >= 4 && pad[i] != 0))
            return x;
    /* A pad has left, right, top, bottom; a window has top, left, bottom, right. */
    const int64_t added[] = {pad[2], pad[0], pad[3], pad[1]};
    for (int i = 0; i < 4; i++)
        attrs->window.padding.at[i] += added[i];
    return x->inputs[0];
}

/* [batch, channels, n] -> [batch, channels, 1, n] */
static struct shape with_one_row(struct shape shape)
{
    shape = shape_with_rank(shape, 3);
    return (struct shape){4, {shape.dim[0], shape.dim[1], 1, shape.dim[2]}};
}

struct node *decompose_convolution(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct attrs attrs = node->attrs;
    struct node *in[3] = {node->inputs[0], node->inputs[1],
                          node->input_count > 2 ? node->inputs[2] : NULL};
    if (node->op == OP_CONV1D) {
        attrs.window.stride = (struct int_list){2, {1, attrs.window.stride.at[0]}};
        attrs.window.dilation = (struct int_list){2, {1, attrs.window.dilation.at[0]}};
        attrs.window.padding =
            (struct int_list){4, {0, attrs.window.padding.at[0], 0, attrs.window.padding.at[1]}};
        in[0] = make_reshape(g, in[0], with_one_row(in[0]->shape));
        in[1] = make_reshape(g, in[1], with_one_row(in[1]->shape));
    } else {
        in[0] = absorb_padding(in[0], &attrs);
        in[0] = make_reshape(g, in[0], shape_with_rank(in[0]->shape, IMAGE_RANK));
    }
    bool keeps_bias = in[2] && can_keep_bias(g, in[2]);
    struct node *y = graph_add(g, OP_CONV2D, in, keeps_bias ? 3 : 2, &attrs);
    if (in[2] && !keeps_bias)
        y = add_bias(g, y, make_per_channel(g, in[2], 2));
    return make_reshape(g, y, node->shape);
}
