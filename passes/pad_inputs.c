/* The first half of --alias pad: adds zeros to the inputs of each weighted node that has a multiple
 * of 2,048, which makes its stream a little longer than the notch. notch.c cuts what is left. */
#include "passes/weighted.h"

#define PADDED_DISTANCE_BYTES (32 * KIB) /* twice the notch's half width */
enum { ALIASED_DIMENSION = 2048 };

/* A line of zeros; or more, up to a sixteenth, if that takes the stream out of the notch. */
static int64_t padding_for(const struct chip *target, struct convolution c)
{
    int64_t inputs = c.in_channels;
    for (int64_t added = LINE_CHANNELS; added <= inputs / 16; added += LINE_CHANNELS) {
        c.in_channels = inputs + added;
        if (stream_notch_distance(stream_nearest_notch(target, &c)) >= PADDED_DISTANCE_BYTES)
            return added;
    }
    return LINE_CHANNELS;
}

static struct node *pad_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (!is_weighted(node) || node_groups(node) > 1)
        return node;
    struct convolution c = convolution_of(node);
    if (c.in_channels % ALIASED_DIMENSION)
        return node;
    int64_t added = padding_for(r->options->target, c);
    note_rewrite(
        r, &c, arena_printf(r->lasting, "inputs padded to %lld", (long long)c.in_channels + added));

    /* Nodes that read the same tensor share its padded copy. */
    struct node **padded = (struct node **)r->state + r->origin->inputs[0]->id;
    int axis = channel_axis(node);
    if (!*padded || (*padded)->shape.dim[axis] != c.in_channels + added)
        *padded = make_padded(g, node->inputs[0], axis, 0, added, 0);
    struct node *weight = node->inputs[1];
    struct attrs attrs = attrs_default(OP_PAD);
    /* Pairs run from the last axis back, so the last number is what follows axis 1, the inputs. */
    attrs.pad.count = 2 * last_axis(weight);
    attrs.pad.at[attrs.pad.count - 1] = added;
    return make_like(g, node, *padded, graph_add(g, OP_PAD, &weight, 1, &attrs), bias_of(node),
                     &node->attrs);
}

bool pad_inputs(struct rewriter *r)
{
    r->state = NEW_ARRAY(r->graph->arena, struct node *, r->old->node_count);
    return rewrite_graph(r, r->options->alias == ALIAS_PAD ? pad_node : NULL, false);
}
