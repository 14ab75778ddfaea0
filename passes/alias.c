/* The stride-alias pass. On an M3, weights stream at a third of their speed when the bytes that
 * one core reads in one task are within 16 KiB of a multiple of 1 MiB. Fusion and tiling move
 * that number, so the pass runs after them. */
#include <stdlib.h>

#include "passes/layer.h"

/* No figure is published for the notch's upper edge, so a cut stays this far off where it can. */
#define SAFE_DISTANCE_BYTES (256 * KIB)
#define PADDED_DISTANCE_BYTES (32 * KIB)
enum { ALIASED_DIMENSION = 2048, LINE_CHANNELS = DMA_ALIGNMENT / 2 };

static void note(struct rewriter *r, const struct convolution *c, const char *action)
{
    if (!r->log)
        return;
    int64_t bytes = core_stream_bytes(r->options->target, c);
    const char *text =
        arena_printf(r->lasting, "%lld -> %lld, %.2f MiB a core%s: %s", (long long)c->in_channels,
                     (long long)c->out_channels, (double)bytes / MIB,
                     stream_in_notch(bytes) ? ", in the DMA notch" : "", action);
    PUSH(r->lasting, r->log->notes, r->log->note_count,
         (struct rewrite_note){r->graph->layer, text});
}

/* Two pieces are the fewest, and unequal ones will do: 2 MiB is 1.25 and 0.75. Returns the cut
 * that is safest, then nearest the middle. `channels` points into `c`. */
static int64_t best_cut(const struct chip *target, struct convolution *c, int64_t *channels,
                        int64_t unit)
{
    int64_t total = *channels;
    int64_t best = 0;
    int64_t best_distance = -1;
    for (int64_t cut = unit; cut < total; cut += unit) {
        *channels = cut;
        int64_t distance = stream_notch_distance(core_stream_bytes(target, c));
        *channels = total - cut;
        distance = min64(distance, stream_notch_distance(core_stream_bytes(target, c)));
        distance = min64(distance, SAFE_DISTANCE_BYTES);
        if (distance > best_distance ||
            (distance == best_distance && llabs(2 * cut - total) <= llabs(2 * best - total))) {
            best = cut;
            best_distance = distance;
        }
    }
    *channels = total;
    return best;
}

/* The widest step that still leaves a choice of cuts: a full pass of every core, a line, or one
 * channel for each core. */
static int64_t output_unit(int64_t channels)
{
    return channels >= 128 * CORE_COUNT   ? 16 * CORE_COUNT
           : channels > 4 * LINE_CHANNELS ? LINE_CHANNELS
                                          : CORE_COUNT;
}

static struct node *clear_node(struct rewriter *r, struct node *node)
{
    if (!is_weighted(node) || node_groups(node) > 1)
        return node;
    const struct chip *target = r->options->target;
    struct convolution c = convolution_of(node);
    if (!stream_in_notch(core_stream_bytes(target, &c)))
        return node;

    /* A core that has one output channel cannot be given fewer. */
    bool cuts_inputs = r->options->alias == ALIAS_SPLIT_INPUT || c.out_channels <= CORE_COUNT;
    int64_t *channels = cuts_inputs ? &c.in_channels : &c.out_channels;
    int64_t unit = !cuts_inputs                    ? output_unit(*channels)
                   : *channels > 4 * LINE_CHANNELS ? LINE_CHANNELS
                                                   : 1;
    int64_t bounds[] = {0, best_cut(target, &c, channels, unit), *channels};
    if (bounds[1] == 0)
        return node; /* one channel of a kernel so large that only Core ML is given it */
    note(r, &c,
         arena_printf(r->lasting, "%s split in 2 (%lld + %lld)", cuts_inputs ? "inputs" : "outputs",
                      (long long)bounds[1], (long long)(bounds[2] - bounds[1])));
    return (cuts_inputs ? cut_inputs : cut_outputs)(r, node, bounds, 2, clear_node);
}

bool avoid_alias(struct rewriter *r)
{
    return rewrite_graph(r, r->options->alias == ALIAS_OFF ? NULL : clear_node, false);
}

/* A line of zeros; or more, up to a sixteenth, if that takes the stream out of the notch. */
static int64_t padding_for(const struct chip *target, struct convolution c)
{
    int64_t inputs = c.in_channels;
    for (int64_t added = LINE_CHANNELS; added <= inputs / 16; added += LINE_CHANNELS) {
        c.in_channels = inputs + added;
        if (stream_notch_distance(core_stream_bytes(target, &c)) >= PADDED_DISTANCE_BYTES)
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
    note(r, &c,
         arena_printf(r->lasting, "inputs padded to %lld", (long long)c.in_channels + added));

    /* Layers that read the same tensor share its padded copy. */
    struct node **padded = (struct node **)r->state + r->origin->inputs[0]->id;
    int axis = channel_axis(node);
    if (!*padded || (*padded)->shape.dim[axis] != c.in_channels + added)
        *padded = make_padded(g, node->inputs[0], axis, 0, added, 0);
    struct node *weight = node->inputs[1];
    struct attrs attrs = attrs_default(OP_PAD);
    attrs.pad.count = 2 * last_axis(weight);
    attrs.pad.at[attrs.pad.count - 1] = added;
    return make_like(g, node, *padded, graph_add(g, OP_PAD, &weight, 1, &attrs),
                     node->input_count > 2 ? node->inputs[2] : NULL, &node->attrs);
}

bool pad_inputs(struct rewriter *r)
{
    r->state = NEW_ARRAY(r->graph->arena, struct node *, r->old->node_count);
    return rewrite_graph(r, r->options->alias == ALIAS_PAD ? pad_node : NULL, false);
}
