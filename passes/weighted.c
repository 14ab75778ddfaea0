#include "passes/weighted.h"

_Static_assert((int)STORAGE_FP16 == WEIGHT_FP16 && (int)STORAGE_INT8 == WEIGHT_INT8 &&
                   (int)STORAGE_LUT4 == WEIGHT_PALETTE4,
               "a node's storage is its tasks' format");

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
    const struct shape *weight = &node->inputs[1]->shape;
    bool is_image = node->op == OP_CONV2D;
    enum op activation = node->attrs.epilogue.activation;
    struct convolution c = convolution_of_weight(weight->dim, weight->rank, node_groups(node),
                                                 is_image ? node->attrs.window.stride.at[1] : 1);
    c.out_height = is_image ? node->shape.dim[2] : 1;
    c.out_width = is_image ? node->shape.dim[3] : shape_span(node->shape, 0, last_axis(node));
    c.bias = node->input_count > 2;
    c.table = op_needs_table(activation);
    c.format = (enum weight_format)node->attrs.storage;
    return c;
}

int64_t core_stream_bytes(const struct chip *target, const struct convolution *convolution)
{
    struct kernel_layout layout = convolution_layout(target, convolution);
    return stream_bytes(&layout, 0);
}

int64_t stream_nearest_notch(const struct chip *target, const struct convolution *convolution)
{
    struct kernel_layout layout = convolution_layout(target, convolution);
    int64_t first = stream_bytes(&layout, 0), last = stream_bytes(&layout, CORE_COUNT - 1);
    return stream_notch_distance(last) < stream_notch_distance(first) ? last : first;
}

struct node *bias_of(const struct node *node)
{
    return node->input_count > 2 ? node->inputs[2] : NULL;
}

struct node *make_like(struct graph *g, const struct node *node, struct node *x,
                       struct node *weight, struct node *bias, const struct attrs *attrs)
{
    return graph_add(g, node->op, (struct node *[]){x, weight, bias}, bias ? 3 : 2, attrs);
}

void note_rewrite(struct rewriter *r, const struct convolution *c, const char *action)
{
    if (!r->log)
        return;
    int64_t bytes = stream_nearest_notch(r->options->target, c);
    const char *text =
        arena_printf(r->lasting, "%lld -> %lld, %.2f MiB a core%s: %s", (long long)c->in_channels,
                     (long long)c->out_channels, (double)bytes / MIB,
                     stream_in_notch(bytes) ? ", in the DMA notch" : "", action);
    PUSH(r->lasting, r->log->notes, r->log->note_count,
         (struct rewrite_note){r->graph->layer, text});
}
