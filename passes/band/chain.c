#include "passes/band/chain.h"

#include <string.h>

enum { BATCH, CHANNELS, ROWS, COLUMNS }; /* the axes of an image */
/* What an axis of a result needs of an input, when it is not one of the input's axes. */
enum { ALL_OF_IT = -1, MIXED = -2 };
/* A link this near an earlier one finds their common input still in L2. */
enum { NEIGHBOURS = 4 };

static int broadcast_axis(const struct node *node, const struct node *input, int axis)
{
    int own = axis - (node->shape.rank - input->shape.rank);
    return own >= 0 && input->shape.dim[own] > 1 ? own : ALL_OF_IT;
}

static int matmul_axis(const struct node *node, size_t input, int axis)
{
    int foreign = input == 0 ? last_axis(node) : last_axis(node) - 1;
    return axis == foreign ? ALL_OF_IT : broadcast_axis(node, node->inputs[input], axis);
}

/* Whether neighbouring results of a window read different places, and no padding. */
static bool is_pointwise(const struct node *node, int axis)
{
    const struct window_attrs *window = &node->attrs.window;
    return window->kernel_size.at[axis - ROWS] == 1 && window->stride.at[axis - ROWS] == 1 &&
           node->shape.dim[axis] == node->inputs[0]->shape.dim[axis];
}

static int64_t window_rows(const struct window_attrs *window)
{
    return (window->kernel_size.at[0] - 1) * window->dilation.at[0] + 1;
}

static int convolution_axis(const struct node *node, size_t input, int axis)
{
    const struct window_attrs *window = &node->attrs.window;
    if (axis == CHANNELS && window->groups == 1)
        return input == 0 ? ALL_OF_IT : 0;
    if (axis == CHANNELS) {
        bool depthwise = window->groups == node->shape.dim[CHANNELS] &&
                         window->groups == node->inputs[0]->shape.dim[CHANNELS];
        return !depthwise ? MIXED : input == 0 ? CHANNELS : 0;
    }
    /* A band of rows must reach the image, and not only its padding. */
    bool reaches = max64(window->padding.at[0], window->padding.at[2]) < window_rows(window);
    if (axis == ROWS ? !reaches : axis == COLUMNS && !is_pointwise(node, axis))
        return MIXED;
    return input == 0 ? axis : ALL_OF_IT;
}

/* The axis of an input whose parts give the parts of the result along `axis`. */
static int input_axis(const struct node *node, size_t input, int axis)
{
    switch (node->op) {
    case OP_LINEAR:
        if (axis == last_axis(node))
            return input == 0 ? ALL_OF_IT : 0;
        return input == 0 ? axis : ALL_OF_IT;
    case OP_CONV2D:
        return convolution_axis(node, input, axis);
    case OP_MATMUL:
        return matmul_axis(node, input, axis);
    case OP_MAX_POOL2D:
        return axis < last_axis(node) - 1 ? axis : MIXED;
    case OP_PERMUTE:
        return (int)node->attrs.order.at[axis];
    case OP_SLICE:
        return axis == node->attrs.slice.dim ? MIXED : axis;
    case OP_CAT:
        return axis == node->attrs.dim ? MIXED : axis;
    case OP_GAIN_OFFSET:
        return axis == last_axis(node) ? MIXED : broadcast_axis(node, node->inputs[input], axis);
    default:
        return op_is_unary(node->op) || op_is_binary(node->op) || node->op == OP_REDUCE
                   ? broadcast_axis(node, node->inputs[input], axis)
                   : MIXED;
    }
}

static bool is_independent(const struct node *node, int axis)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (input_axis(node, i, axis) == MIXED)
            return false;
    return node->shape.dim[axis] > 1;
}

/* Whether a tensor may be kept with this axis contiguous, or its weights be dealt along it. */
static bool runs_along_lines(const struct node *node, int axis)
{
    if (axis == last_axis(node) || (is_weighted(node) && axis == channel_axis(node)))
        return true;
    if (node->op != OP_LINEAR)
        return node->op == OP_MATMUL && axis == last_axis(node) - 1;
    for (int other = 0; other < last_axis(node); other++)
        if (node->shape.dim[other] > node->shape.dim[axis])
            return false;
    return true;
}

static void take_seat(struct loop *loop, struct link *link, int k, struct seat seat)
{
    link->seats[k] = seat;
    /* Long runs of rows, such as those of one head, are worth a band wherever they start. */
    bool takes_long_runs = seat.step >= BATCH_PIXELS && seat.axis != last_axis(link->node);
    if (runs_along_lines(link->node, seat.axis) && !takes_long_runs)
        while (loop->unit * seat.step % LINE_CHANNELS)
            loop->unit *= 2;
}

/* Loop k becomes two, of which the second has `inner` turns. */
static void split_loop(struct chain *chain, int k, int64_t inner)
{
    size_t moved = (size_t)(chain->loop_count++ - k);
    memmove(&chain->loops[k + 1], &chain->loops[k], moved * sizeof *chain->loops);
    chain->loops[k].extent /= inner;
    if (inner % chain->loops[k].unit == 0 || inner >= BATCH_PIXELS)
        chain->loops[k].unit = 1;
    chain->loops[k + 1].extent = inner;
    for (struct link *link = chain->links; link < chain->links + chain->link_count; link++) {
        memmove(&link->seats[k + 1], &link->seats[k], moved * sizeof *link->seats);
        link->seats[k].step *= inner;
    }
}

/* A reshape keeps the distance that a turn moves in row-major order. A loop that it spreads over
 * two axes is split; the inner part, which is then loop k + 1, finds its seat next. */
static bool follow_reshape(struct chain *chain, struct link *link, int k)
{
    struct shape from = link->node->inputs[0]->shape;
    struct shape to = link->node->shape;
    struct seat seat = chain->links[link->sources[0]].seats[k];
    int64_t distance = seat.step * shape_span(from, seat.axis + 1, from.rank);
    int64_t whole = distance * chain->loops[k].extent;
    int axis = 0;
    while (shape_span(to, axis + 1, to.rank) >= whole)
        axis++;
    int64_t stride = shape_span(to, axis + 1, to.rank);
    if (stride * to.dim[axis] % whole)
        return false;
    if (distance % stride) {
        if (stride % distance || whole % stride || chain->loop_count == MOST_LOOPS)
            return false;
        split_loop(chain, k, stride / distance);
        distance = stride;
    }
    take_seat(&chain->loops[k], link, k, (struct seat){axis, distance / stride});
    return true;
}

/* Finds the axis of the link along which every input from the chain has loop k. */
static bool follow(struct chain *chain, struct link *link, int k)
{
    const struct node *node = link->node;
    if (node->op == OP_RESHAPE)
        return follow_reshape(chain, link, k);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        /* Only the first link can have the rows around a band, as its input is whole. */
        bool agrees = is_independent(node, axis) &&
                      (node->op != OP_CONV2D || axis != ROWS || is_pointwise(node, axis));
        int64_t step = 0;
        for (size_t i = 0; agrees && i < node->input_count; i++) {
            if (link->sources[i] == NO_LINK)
                continue;
            struct seat seat = chain->links[link->sources[i]].seats[k];
            agrees = seat.axis == input_axis(node, i, axis) && (!step || step == seat.step);
            step = seat.step;
        }
        if (agrees) {
            take_seat(&chain->loops[k], link, k, (struct seat){axis, step});
            return true;
        }
    }
    return false;
}

static int link_of(const struct chain *chain, const struct node *node)
{
    for (int i = chain->link_count - 1; i >= 0 && chain->links[i].node->id >= node->id; i--)
        if (chain->links[i].node == node)
            return i;
    return NO_LINK;
}

bool is_large(const struct node *node)
{
    return !node->constant && 2 * shape_elements(node->shape) > BAND_BUDGET_BYTES / 2;
}

/* Whether the link reads from outside, and just the band's part. */
static bool can_share(const struct link *link, size_t input)
{
    const struct node *node = link->node;
    return link->sources[input] == NO_LINK && is_large(node->inputs[input]) &&
           (op_is_unary(node->op) || op_is_binary(node->op) || node->op == OP_REDUCE ||
            node->op == OP_GAIN_OFFSET);
}

static void find_fetcher(struct chain *chain, struct link *link, size_t input)
{
    link->fetchers[input] = NO_LINK;
    for (int i = (int)max64(chain->link_count - NEIGHBOURS, 0); i < chain->link_count; i++) {
        struct link *other = &chain->links[i];
        for (size_t j = 0; j < other->node->input_count; j++) {
            if (other->node->inputs[j] != link->node->inputs[input] || !can_share(link, input) ||
                !can_share(other, j))
                continue;
            if (other->fetchers[j] == NO_LINK)
                other->fetchers[j] = i;
            link->fetchers[input] = other->fetchers[j];
        }
    }
}

static struct link *add_link(struct chain *chain, const struct node *node)
{
    if (chain->link_count == MOST_LINKS || node->input_count > MOST_LINK_INPUTS ||
        (op_has(node->op, TRAIT_WEIGHTED) && !(is_weighted(node) && chain->takes_weighted)))
        return NULL;
    struct link link = {.node = node};
    for (size_t i = 0; i < node->input_count; i++) {
        link.sources[i] = link_of(chain, node->inputs[i]);
        find_fetcher(chain, &link, i);
    }
    chain->links[chain->link_count] = link;
    return &chain->links[chain->link_count++];
}

bool chain_start(struct chain *chain, const struct node *node)
{
    chain->link_count = chain->loop_count = 0;
    struct link *link = node->constant || !node->input_count ? NULL : add_link(chain, node);
    for (int axis = 0; link && axis < node->shape.rank; axis++) {
        if (!is_independent(node, axis))
            continue;
        int k = chain->loop_count++;
        chain->loops[k] = (struct loop){node->shape.dim[axis], 1, true};
        take_seat(&chain->loops[k], link, k, (struct seat){axis, 1});
    }
    return chain->loop_count > 0;
}

bool chain_offer(struct chain *chain, const struct node *node)
{
    bool reads = false;
    for (size_t i = 0; i < node->input_count && !node->constant; i++)
        reads |= link_of(chain, node->inputs[i]) != NO_LINK;
    if (!reads)
        return true;
    struct link *link = add_link(chain, node);
    bool any = false;
    for (int k = 0; link && k < chain->loop_count; k++) {
        bool open = chain->loops[k].open && follow(chain, link, k);
        chain->loops[k].open = open;
        any |= open;
    }
    return any;
}

bool link_is_result(const struct chain *chain, const struct link *link)
{
    return chain->last_users[link->node->id] > chain->links[chain->link_count - 1].node->id;
}

struct band band_whole(const struct chain *chain)
{
    struct band band = {0};
    for (int k = 0; k < chain->loop_count; k++)
        band.size[k] = chain->loops[k].extent;
    return band;
}

/* Each loop that is cut must span what the loops before it leave of its axis. */
bool band_is_box(const struct chain *chain, const struct band *band)
{
    for (const struct link *link = chain->links; link < chain->links + chain->link_count; link++) {
        struct shape left = link->node->shape;
        for (int k = 0; k < chain->loop_count; k++) {
            struct seat seat = link->seats[k];
            if (band->size[k] == chain->loops[k].extent)
                continue;
            if (left.dim[seat.axis] != seat.step * chain->loops[k].extent)
                return false;
            left.dim[seat.axis] = seat.step * band->size[k];
        }
    }
    return true;
}

struct box band_box(const struct chain *chain, const struct link *link, const struct band *band)
{
    struct box box = {.shape = link->node->shape};
    for (int k = 0; k < chain->loop_count; k++) {
        struct seat seat = link->seats[k];
        if (band->size[k] < chain->loops[k].extent) {
            box.start[seat.axis] += seat.step * band->start[k];
            box.shape.dim[seat.axis] = seat.step * band->size[k];
        }
    }
    return box;
}

struct box input_box(const struct node *node, size_t input, const struct box *box)
{
    struct box read = {.shape = node->inputs[input]->shape};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int own = box->shape.dim[axis] < node->shape.dim[axis] ? input_axis(node, input, axis)
                                                               : ALL_OF_IT;
        if (own == ALL_OF_IT)
            continue;
        read.start[own] = box->start[axis];
        read.shape.dim[own] = box->shape.dim[axis];
        if (node->op == OP_CONV2D && axis == ROWS) {
            const struct window_attrs *window = &node->attrs.window;
            int64_t stride = window->stride.at[0];
            read.start[own] = box->start[axis] * stride - window->padding.at[0];
            read.shape.dim[own] = (box->shape.dim[axis] - 1) * stride + window_rows(window);
        }
    }
    return read;
}
