#include "passes/layer.h"

bool is_weighted(const struct node *node)
{
    return (node->op == OP_LINEAR || node->op == OP_CONV2D) && !node->constant &&
           node->inputs[1]->constant;
}

int channel_axis(const struct node *node)
{
    return node->op == OP_LINEAR ? last_axis(node) : 1;
}

struct convolution convolution_of(const struct node *node)
{
    const int64_t *weight = node->inputs[1]->shape.dim;
    bool is_image = node->op == OP_CONV2D;
    enum op activation = node->attrs.epilogue.activation;
    bool depthwise = node_groups(node) > 1 && node_groups(node) == weight[0];
    return (struct convolution){
        .out_channels = weight[0],
        .in_channels = weight[1],
        .groups = is_image && !depthwise ? node_groups(node) : 1,
        .kernel_height = is_image ? weight[2] : 1,
        .kernel_width = is_image ? weight[3] : 1,
        .stride = is_image ? node->attrs.window.stride.at[1] : 1,
        .out_height = is_image ? node->shape.dim[2] : 1,
        .out_width = is_image ? node->shape.dim[3] : shape_span(node->shape, 0, last_axis(node)),
        .depthwise = depthwise,
        .bias = node->input_count > 2,
        .table = activation != OP_NONE && activation != OP_RELU,
    };
}

int64_t core_stream_bytes(const struct chip *target, const struct convolution *convolution)
{
    struct kernel_layout layout = convolution_layout(target, convolution);
    return stream_bytes(&layout, 0);
}

struct node *make_like(struct graph *g, const struct node *node, struct node *x,
                       struct node *weight, struct node *bias, const struct attrs *attrs)
{
    return graph_add(g, node->op, (struct node *[]){x, weight, bias}, bias ? 3 : 2, attrs);
}

int64_t *even_bounds(struct graph *g, int64_t total, int64_t piece, size_t *count)
{
    *count = (size_t)ceil_div(total, piece);
    if (*count > MAX_CAT_INPUTS) {
        diag_error(g->diag, g->layer->loc, "'%s' would have to be cut into more than %d pieces",
                   g->layer->name, MAX_CAT_INPUTS);
        return NULL;
    }
    int64_t *bounds = NEW_ARRAY(g->arena, int64_t, *count + 1);
    for (size_t i = 0; i <= *count; i++)
        bounds[i] = min64((int64_t)i * piece, total);
    return bounds;
}

/* As in Apple's programs, a convolution's last piece runs first, and a linear layer's first. */
struct node *cut_outputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                         rewrite_rule *then)
{
    struct graph *g = r->graph;
    struct node **pieces = NEW_ARRAY(g->arena, struct node *, count);
    for (size_t made = 0; made < count; made++) {
        size_t i = node->op == OP_LINEAR ? made : count - 1 - made;
        int64_t first = bounds[i];
        int64_t channels = bounds[i + 1] - first;
        struct attrs attrs = node->attrs;
        struct node *x = node->inputs[0];
        if (node_groups(node) > 1) {
            const int64_t *kernel = node->inputs[1]->shape.dim;
            int64_t outputs = kernel[0] / attrs.window.groups;
            attrs.window.groups = channels / outputs;
            x = make_slice(g, x, channel_axis(node), first / outputs * kernel[1],
                           attrs.window.groups * kernel[1]);
        }
        struct node *weight = make_slice(g, node->inputs[1], 0, first, channels);
        struct node *bias = NULL;
        if (node->input_count > 2 && !(bias = make_slice(g, node->inputs[2], 0, first, channels)))
            return NULL;
        pieces[i] = make_like(g, node, x, weight, bias, &attrs);
        pieces[i] = pieces[i] ? then(r, pieces[i]) : NULL;
        if (!pieces[i])
            return NULL;
    }
    return make_cat(g, pieces, count, channel_axis(node));
}

struct node *cut_inputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                        rewrite_rule *then)
{
    struct graph *g = r->graph;
    struct attrs plain = node->attrs;
    plain.epilogue.activation = OP_NONE;
    int x_axis = node->op == OP_MATMUL ? last_axis(node->inputs[0]) : channel_axis(node);
    int weight_axis = node->op == OP_MATMUL ? last_axis(node->inputs[1]) - 1 : 1;
    struct node **parts = NEW_ARRAY(g->arena, struct node *, count);
    for (size_t i = 0; i < count; i++) {
        int64_t channels = bounds[i + 1] - bounds[i];
        struct node *x = make_slice(g, node->inputs[0], x_axis, bounds[i], channels);
        struct node *weight = make_slice(g, node->inputs[1], weight_axis, bounds[i], channels);
        struct node *bias = i == 0 && node->input_count > 2 ? node->inputs[2] : NULL;
        parts[i] = make_like(g, node, x, weight, bias, &plain);
        parts[i] = parts[i] && !parts[i]->constant ? then(r, parts[i]) : parts[i];
        if (!parts[i])
            return NULL;
    }
    struct node *sum = make_tree(g, OP_ADD, parts, count);
    if (node->attrs.epilogue.activation == OP_NONE)
        return sum;
    struct attrs attrs = attrs_default(node->attrs.epilogue.activation);
    attrs.activation = node->attrs.epilogue.parameters;
    return graph_add(g, node->attrs.epilogue.activation, &sum, 1, &attrs);
}
