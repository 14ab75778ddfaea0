/* The pass "avoid-alias". On a chip with the notch, weights stream at a third of their speed when
 * the bytes that one core reads in one task are within 16 KiB of a multiple of 1 MiB. This pass
 * cuts such a node in two. Fusion and tiling move that number, so it runs after them. */
#include <stdlib.h>

#include "passes/cut.h"

/* No figure is published for the notch's upper edge, so a cut stays this far off where it can. */
#define SAFE_DISTANCE_BYTES (256 * KIB)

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
        int64_t distance = stream_notch_distance(stream_nearest_notch(target, c));
        *channels = total - cut;
        distance = min64(distance, stream_notch_distance(stream_nearest_notch(target, c)));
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

/* The widest unit that still leaves a choice of cuts: a line, if there are more than four. */
static int64_t line_unit(int64_t channels, int64_t least)
{
    return channels > 4 * LINE_CHANNELS ? LINE_CHANNELS : least;
}

/* For outputs it may be a round, if there are eight, and is at least a channel for each core. */
static int64_t output_unit(int64_t channels)
{
    return channels >= 8 * ROUND_CHANNELS ? ROUND_CHANNELS : line_unit(channels, CORE_COUNT);
}

static struct node *clear_node(struct rewriter *r, struct node *node)
{
    if (!is_weighted(node) || node_groups(node) > 1)
        return node;
    const struct chip *target = r->options->target;
    struct convolution c = convolution_of(node);
    if (!stream_in_notch(stream_nearest_notch(target, &c)))
        return node;

    /* A core that has one output channel cannot be given fewer. */
    bool cuts_inputs = r->options->alias == ALIAS_SPLIT_INPUT || c.out_channels <= CORE_COUNT;
    int64_t *channels = cuts_inputs ? &c.in_channels : &c.out_channels;
    int64_t unit = cuts_inputs ? line_unit(*channels, 1) : output_unit(*channels);
    int64_t bounds[] = {0, best_cut(target, &c, channels, unit), *channels};
    if (bounds[1] == 0)
        return node; /* one channel of a kernel so large that tiling would have cut it */
    note_rewrite(r, &c,
                 arena_printf(r->lasting, "%s split in 2 (%lld + %lld)",
                              cuts_inputs ? "inputs" : "outputs", (long long)bounds[1],
                              (long long)(bounds[2] - bounds[1])));
    return (cuts_inputs ? cut_inputs : cut_outputs)(r, node, bounds, 2, clear_node);
}

bool avoid_notch(struct rewriter *r)
{
    return rewrite_graph(r, r->options->alias == ALIAS_OFF ? NULL : clear_node, false);
}
