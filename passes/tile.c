/* Cuts what one task cannot take and code generation cannot cut by itself: weights, and sums.
 * Its pieces are clear of the DMA notch, so that no slowdown is of our own making. */
#include "passes/cut.h"

enum { CHANNELS = 1, ROWS, COLUMNS }; /* the axes of an image */
enum { LEFT = 1, RIGHT = 3 };         /* in a window's padding */

enum {
    /* Narrower rows that overfill L2 are cured by cutting channels, and wider ones columns. */
    WIDE_ROW = 256,
    /* From this many outputs in a piece, whole rounds still leave a choice of sizes. */
    MANY_OUTPUTS = 16 * ROUND_CHANNELS,
    /* Of each of two axes that are reduced together, so that source and result fit L2. */
    MOST_REDUCED_SIDE = 512,
};
/* Three quarters of L2, which leaves room for the padding of rows. */
#define ROW_BUDGET_BYTES (3 * MIB / 2)
#define MOST_PIECE_BYTES GIB

static struct node *tile_node(struct rewriter *r, struct node *node);

/* Each piece of the output's columns, with the input columns that it needs. */
static struct node *cut_columns(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *x = node->inputs[0];
    int64_t total = node->shape.dim[COLUMNS];
    int64_t stride = node->attrs.window.stride.at[1];
    int64_t bounds[] = {0, align_up(total / 2, LINE_CHANNELS), total};
    struct node *halves[2];
    for (int i = 0; i < 2; i++) {
        struct attrs attrs = node->attrs;
        int64_t left = bounds[i] * stride - attrs.window.padding.at[LEFT];
        int64_t right =
            left + (bounds[i + 1] - bounds[i] - 1) * stride + attrs.window.kernel_size.at[1];
        attrs.window.padding.at[LEFT] = max64(-left, 0);
        attrs.window.padding.at[RIGHT] = max64(right - x->shape.dim[COLUMNS], 0);
        left = max64(left, 0);
        struct node *columns =
            make_slice(g, x, COLUMNS, left, right - attrs.window.padding.at[RIGHT] - left);
        halves[i] = make_like(g, node, columns, node->inputs[1], bias_of(node), &attrs);
        halves[i] = halves[i] ? tile_node(r, halves[i]) : NULL;
        if (!halves[i])
            return NULL;
    }
    return make_cat(g, halves, 2, COLUMNS);
}

static bool is_pointwise_in_width(const struct convolution *c)
{
    return c->kernel_width == 1 && c->stride == 1;
}

static bool takes_one_batch(const struct convolution *c)
{
    return image_is_one_unit(c->out_height, c->out_width);
}

/* Whether the weights of that many outputs are more than a core can keep for a second work unit. */
static bool overfills_kernel_memory(const struct chip *target, struct convolution c,
                                    int64_t outputs)
{
    c.out_channels = outputs;
    return !takes_one_batch(&c) && core_stream_bytes(target, &c) > KERNEL_MEMORY_BYTES;
}

/* The input channels for which the stream of one output, with all that it holds, stays there. */
static int64_t inputs_in_kernel_memory(const struct chip *target, struct convolution c)
{
    int64_t fits = 1;
    for (int64_t most = c.in_channels; fits < most;) {
        c.in_channels = (fits + most + 1) / 2;
        if (overfills_kernel_memory(target, c, 1))
            most = c.in_channels - 1;
        else
            fits = c.in_channels;
    }
    return fits;
}

/* The input channels for which L2 has room, when code generation has cut the image to one row of
 * output and, where it can, to one line of columns. */
static int64_t channels_in_l2(const struct node *node, const struct convolution *c)
{
    int64_t width = is_pointwise_in_width(c) ? min64(c->out_width, LINE_CHANNELS)
                                             : node->inputs[0]->shape.dim[COLUMNS];
    int64_t rows =
        node->op == OP_LINEAR ? 1 : min64(c->kernel_height, node->inputs[0]->shape.dim[ROWS]);
    return min64(ROW_BUDGET_BYTES / (rows * align_up(2 * width, L2_ALIGNMENT)), MAX_CHANNELS);
}

static int64_t most_outputs(const struct chip *target, const struct node *node,
                            const struct convolution *c)
{
    int64_t row_bytes =
        weight_format_bytes(c->format, c->in_channels * c->kernel_height * c->kernel_width);
    int64_t most = node->op == OP_LINEAR ? MAX_EXTENT : MAX_CHANNELS; /* it may be transposed */
    if (overfills_kernel_memory(target, *c, c->out_channels)) {
        /* Apple gives a core whole batches of 16 channels, or one batch of an even number. */
        int64_t each_core =
            min64(KERNEL_MEMORY_BYTES / row_bytes, (c->out_channels - 1) / CORE_COUNT);
        for (;; each_core--) {
            each_core -= each_core % (each_core >= BATCH_CHANNELS ? BATCH_CHANNELS : 2);
            if (each_core == 0 || !overfills_kernel_memory(target, *c, CORE_COUNT * each_core))
                break;
        }
        most = min64(most, CORE_COUNT * max64(each_core, 1));
    }
    if (c->depthwise)
        most = min64(most, channels_in_l2(node, c));
    return min64(most, MOST_PIECE_BYTES / row_bytes);
}

static struct node *tile_outputs(struct rewriter *r, struct node *node, struct convolution c,
                                 int64_t most)
{
    bool fills_kernel_memory = !takes_one_batch(&c) && !c.depthwise;
    int64_t piece = fills_kernel_memory
                        ? most
                        : clear_piece(r->options->target, &c, &c.out_channels, most,
                                      most < MANY_OUTPUTS ? LINE_CHANNELS : ROUND_CHANNELS);
    size_t count;
    const int64_t *bounds = even_bounds(r->graph, c.out_channels, piece, &count);
    return bounds ? cut_outputs(r, node, bounds, count, tile_node) : NULL;
}

/* A task takes whole groups whose weights fit kernel memory together, in near-equal numbers. A
 * group that needs cutting itself is first made a node of its own. */
static struct node *tile_groups(struct rewriter *r, struct node *node, struct convolution c)
{
    int64_t groups = c.groups;
    c.out_channels /= groups;
    c.groups = 1;
    int64_t room = KERNEL_MEMORY_BYTES - (c.table ? TABLE_BYTES : 0);
    c.table = false;
    int64_t most = min64(room / core_stream_bytes(r->options->target, &c),
                         MAX_CHANNELS / max64(c.out_channels, c.in_channels));
    if (most == 0 || c.in_channels > channels_in_l2(node, &c) ||
        max64(node->inputs[0]->shape.dim[COLUMNS], c.out_width) > MAX_EXTENT)
        most = 1;
    if (groups <= most)
        return node;
    size_t count;
    int64_t piece = ceil_div(groups, ceil_div(groups, most));
    const int64_t *bounds =
        even_bounds(r->graph, groups * c.out_channels, piece * c.out_channels, &count);
    return bounds ? cut_outputs(r, node, bounds, count, tile_node) : NULL;
}

static struct node *tile_weighted(struct rewriter *r, struct node *node)
{
    struct convolution c = convolution_of(node);
    if (c.groups > 1)
        return tile_groups(r, node, c);

    struct convolution widest = c; /* the same cuts have to serve prefill */
    if (node->op == OP_LINEAR && r->graph->context && r->options->prefill > 1)
        widest.out_width = LINE_CHANNELS;
    int64_t most_inputs = channels_in_l2(node, &widest);
    if (!is_pointwise_in_width(&c)) {
        int64_t width = node->inputs[0]->shape.dim[COLUMNS];
        if (max64(width, c.out_width) > MAX_EXTENT ||
            (width > WIDE_ROW && node->inputs[0]->shape.dim[CHANNELS] > most_inputs))
            return cut_columns(r, node);
    }
    if (overfills_kernel_memory(r->options->target, c, 1))
        most_inputs = min64(most_inputs, inputs_in_kernel_memory(r->options->target, c));
    if (c.format != WEIGHT_FP16)
        most_inputs = min64(most_inputs, LONGEST_SCALED_ROW / (c.kernel_height * c.kernel_width));
    if (c.in_channels > most_inputs) {
        size_t count;
        int64_t piece =
            clear_piece(r->options->target, &c, &c.in_channels, most_inputs, LINE_CHANNELS);
        const int64_t *bounds = even_bounds(r->graph, c.in_channels, piece, &count);
        return bounds ? cut_inputs(r, node, bounds, count, tile_node) : NULL;
    }
    /* No record shows cores with unequal shares of a wide batch in the sparse form. The odd
     * channels get a task of their own, with one channel a batch. */
    if (c.stride == 2 && !c.depthwise && c.out_channels > LINE_CHANNELS &&
        c.out_channels % CORE_COUNT) {
        int64_t bounds[] = {0, c.out_channels - c.out_channels % LINE_CHANNELS, c.out_channels};
        return cut_outputs(r, node, bounds, 2, tile_node);
    }
    int64_t most = most_outputs(r->options->target, node, &c);
    return c.out_channels > most ? tile_outputs(r, node, c, most) : node;
}

static struct node *tile_matmul(struct rewriter *r, struct node *node)
{
    int64_t depth = node->inputs[0]->shape.dim[last_axis(node->inputs[0])];
    if (depth <= MAX_EXTENT)
        return node;
    size_t count;
    const int64_t *bounds = even_bounds(r->graph, depth, MAX_EXTENT, &count);
    return bounds ? cut_inputs(r, node, bounds, count, tile_node) : NULL;
}

/* Reduces one axis first, in runs of at most MAX_EXTENT; then what is left. */
static struct node *reduce_in_stages(struct rewriter *r, struct node *node, int axis)
{
    struct graph *g = r->graph;
    size_t count;
    int64_t length = node->inputs[0]->shape.dim[axis];
    const int64_t *bounds = even_bounds(g, length, MAX_EXTENT, &count);
    if (!bounds)
        return NULL;
    struct attrs first = reduce_over(axis);
    first.reduce.maximum = node->attrs.reduce.maximum;
    first.reduce.element = node->attrs.reduce.element;
    /* The parts of a mean are means, since its sums need not fit fp16. */
    first.reduce.scale = node->attrs.reduce.scale < 1 ? 1 / (double)bounds[1] : 1;

    struct node **parts = NEW_ARRAY(g->arena, struct node *, count);
    for (size_t i = 0; i < count; i++) {
        struct node *run[] = {
            make_slice(g, node->inputs[0], axis, bounds[i], bounds[i + 1] - bounds[i]),
            node->inputs[node->input_count - 1]};
        parts[i] = graph_add(g, OP_REDUCE, run, node->input_count, &first);
        if (!parts[i])
            return NULL;
    }
    struct attrs rest = node->attrs;
    rest.reduce.element = ELEMENT_PLAIN;
    rest.reduce.scale /= first.reduce.scale;
    struct node *result = make_reduce(g, make_cat(g, parts, count, axis), &rest);
    return result ? tile_node(r, result) : NULL;
}

static struct node *tile_reduce(struct rewriter *r, struct node *node)
{
    const struct shape *x = &node->inputs[0]->shape;
    int axes = 0;
    int last = NO_AXIS;
    int64_t longest = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->dim[axis] > node->shape.dim[axis]) {
            axes++;
            last = axis;
            longest = max64(longest, x->dim[axis]);
        }
    }
    bool fits = axes <= 2 && longest <= (axes == 2 ? MOST_REDUCED_SIDE : MAX_EXTENT);
    return fits ? node : reduce_in_stages(r, node, last);
}

static struct node *tile_node(struct rewriter *r, struct node *node)
{
    if (is_weighted(node))
        return tile_weighted(r, node);
    if (node->op == OP_MATMUL)
        return tile_matmul(r, node);
    return node->op == OP_REDUCE ? tile_reduce(r, node) : node;
}

static struct node *tile_sum(struct rewriter *r, struct node *node)
{
    return is_weighted(node) ? node : tile_node(r, node);
}

bool tile_sums(struct rewriter *r)
{
    return rewrite_graph(r, tile_sum, false);
}

bool tile(struct rewriter *r)
{
    return rewrite_graph(r, tile_node, false);
}
