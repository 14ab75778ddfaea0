#include "passes/cut.h"

#include "passes/apple.h"

/* A last piece of under half the others' size is a wasted task, except among more than this many.
 */
enum { MANY_PIECES = 16 };

int64_t clear_piece(const struct chip *target, struct convolution *c, int64_t *channels,
                    int64_t most, int64_t unit)
{
    int64_t total = *channels;
    unit = min64(unit, INT64_C(1) << floor_log2(most));
    most -= most % unit;
    int64_t piece = align_up(ceil_div(total, ceil_div(total, most)), unit);
    for (; piece > unit; piece -= unit) {
        *channels = piece;
        bool clear = !stream_in_notch(stream_nearest_notch(target, c));
        *channels = (total - 1) % piece + 1; /* the last piece */
        if (clear && !stream_in_notch(stream_nearest_notch(target, c)) &&
            (total % piece == 0 || 2 * *channels >= piece || total / piece > MANY_PIECES))
            break;
    }
    *channels = total;
    return piece;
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

struct node *cut_outputs(struct rewriter *r, struct node *node, const int64_t *bounds, size_t count,
                         rewrite_rule *then)
{
    struct graph *g = r->graph;
    struct node **pieces = NEW_ARRAY(g->arena, struct node *, count);
    for (size_t made = 0; made < count; made++) {
        size_t i = apple_runs_last_piece_first(node) ? count - 1 - made : made;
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
        pieces[i] = pieces[i] && then ? then(r, pieces[i]) : pieces[i];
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
        struct node *bias = i == 0 ? bias_of(node) : NULL;
        parts[i] = make_like(g, node, x, weight, bias, &plain);
        parts[i] = parts[i] && then && !parts[i]->constant ? then(r, parts[i]) : parts[i];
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
