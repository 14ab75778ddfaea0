#include "passes/band/price.h"

#include <math.h>

#include "hw/cost.h"

enum {
    WIDEST_PATCH = 512,
    PRODUCT_ROWS = 8 * CORE_COUNT, /* of the left operand, in one task */
};

/* One node's tasks, for a box of its result. */
struct work {
    double tasks, bytes, operations;
};

static double bytes_of(struct shape shape)
{
    return 2 * (double)shape_elements(shape);
}

/* With the padding of its lines. A last axis that is shorter than that is not the contiguous one.
 */
static double l2_bytes_of(struct shape shape)
{
    int64_t line = 2 * shape_from_end(shape, 1);
    return bytes_of(shape) / (double)line *
           (double)(line > 2 ? align_up(line, L2_ALIGNMENT) : line);
}

static struct price price_of(const struct chip *target, struct work work)
{
    double moving = work.bytes / (cost_constant(target, COST_TILE_GBPS)->value * 1e3);
    double computing = work.operations / (cost_constant(target, COST_TERA_OPS)->value * 1e6);
    double starting = work.tasks * cost_constant(target, COST_TASK_US)->value;
    return (struct price){starting + fmax(moving, computing), work.tasks};
}

static struct convolution convolution_of_box(const struct node *node, struct shape shape)
{
    struct convolution c = convolution_of(node);
    c.out_channels = shape.dim[channel_axis(node)];
    c.out_height = node->op == OP_CONV2D ? shape_from_end(shape, 2) : 1;
    c.out_width =
        node->op == OP_CONV2D ? shape_from_end(shape, 1) : shape_span(shape, 0, shape.rank - 1);
    return c;
}

/* The pieces into which tiling will cut the weights. */
static int64_t weight_pieces(const struct chip *target, const struct convolution *c)
{
    return image_is_one_unit(c->out_height, c->out_width)
               ? 1
               : ceil_div(core_stream_bytes(target, c), KERNEL_MEMORY_BYTES);
}

/* `fetched` is what one reading of the input takes from memory. */
static struct work weighted_work(const struct chip *target, const struct node *node,
                                 struct shape shape, double fetched)
{
    struct convolution c = convolution_of_box(node, shape);
    int64_t taps = c.in_channels * c.kernel_height * c.kernel_width;
    double images = node->op == OP_CONV2D ? (double)shape.dim[0] : 1;
    double pieces = (double)weight_pieces(target, &c);
    double weights = (double)(c.out_channels * weight_format_bytes(c.format, taps));
    return (struct work){images * pieces,
                         images * weights + (fetched > BAND_BUDGET_BYTES ? pieces : 1) * fetched,
                         bytes_of(shape) * (double)taps};
}

/* The left operand is staged in memory, by a task for each size of its groups of rows: 128, 64, 32
 * and the rest. Each group reads the right operand, unless L2 can keep it meanwhile. */
static struct work product_work(struct shape shape, int64_t rows, int64_t depth, double left,
                                double left_fetched, double right_fetched)
{
    int64_t rest = rows % PRODUCT_ROWS;
    int64_t small_groups = rest / 64 + rest / 32 % 2;
    int64_t last_rows = rest % 32;
    double staging = (double)((rows >= PRODUCT_ROWS) + small_groups + (last_rows > 0));
    int64_t full_groups = rows / PRODUCT_ROWS;
    double groups = (double)(full_groups + small_groups + ceil_div(last_rows, CORE_COUNT));
    double matrices = (double)shape_span(shape, 0, shape.rank - 2);
    double readings = right_fetched / matrices > BAND_BUDGET_BYTES / 2.0 ? groups : 1;
    return (struct work){staging + matrices * groups,
                         left_fetched + 2 * left + readings * right_fetched,
                         bytes_of(shape) * (double)depth};
}

/* `shares` says how much of each input, and then of the result, crosses to memory. */
static struct work node_work(const struct chip *target, const struct node *node,
                             const struct box *box, const double *shares, bool transposed)
{
    if (is_view(node))
        return (struct work){0, 0, 0};
    double sizes[MOST_LINK_INPUTS] = {0};
    int64_t width = shape_from_end(input_box(node, 0, box).shape, 1);
    struct work work = {(double)ceil_div(max64(width, shape_from_end(box->shape, 1)), MAX_EXTENT),
                        0, 0};
    for (size_t i = 0; i < node->input_count; i++) {
        sizes[i] = bytes_of(input_box(node, i, box).shape);
        work.bytes += shares[i] * sizes[i];
    }
    if (node->op == OP_CAT)
        return (struct work){0, 0, 0}; /* its parts are written in place */
    if (is_weighted(node)) {
        work = weighted_work(target, node, box->shape, shares[0] * sizes[0]);
    } else if (node->op == OP_MATMUL) {
        /* Transposed, one task turns the left operand, and the right one was staged before. */
        int64_t rows = shape_from_end(box->shape, transposed ? 1 : 2);
        int64_t depth = shape_from_end(node->inputs[0]->shape, 1);
        work = transposed ? product_work(box->shape, rows, depth, sizes[1] / 2, 0, 0)
                          : product_work(box->shape, rows, depth, sizes[0], shares[0] * sizes[0],
                                         shares[1] * sizes[1]);
        /* Bands of whole groups of rows are staged together. */
        if (!transposed && shares[0] == 1 && rows < shape_from_end(node->shape, 2) &&
            (rows % PRODUCT_ROWS == 0 || PRODUCT_ROWS % rows == 0) && rows > CORE_COUNT)
            work.tasks--;
    }
    work.bytes += shares[node->input_count] * bytes_of(box->shape);
    return work;
}

/* A value that fits L2 alone is taken to stay there every other time. */
static double share_in_memory(const struct node *node)
{
    if (node->constant || node->op == OP_INPUT || bytes_of(node->shape) > BAND_BUDGET_BYTES)
        return 1;
    return is_large(node) ? 0.5 : 0;
}

/* An image that is computed is stored row by row, so joining its channels and rows takes a copy. */
static bool joins_channels_and_rows(const struct node *node)
{
    const struct node *x = node->inputs[0];
    if (node->op != OP_RESHAPE || x->op == OP_INPUT || x->shape.rank != IMAGE_RANK ||
        x->shape.dim[1] == 1 || x->shape.dim[2] == 1)
        return false;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (shape_span(node->shape, axis, node->shape.rank) == shape_span(x->shape, 2, IMAGE_RANK))
            return false;
    return true;
}

struct price price_whole(const struct chip *target, const struct node *node)
{
    if (node->constant || !node->input_count || node->input_count > MOST_LINK_INPUTS)
        return (struct price){0, 0};
    double shares[MOST_LINK_INPUTS + 1] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        shares[i] = share_in_memory(node->inputs[i]);
    shares[node->input_count] = share_in_memory(node);
    struct work work = node_work(target, node, &(struct box){.shape = node->shape}, shares, false);
    if (joins_channels_and_rows(node))
        work = (struct work){1, 2 * shares[0] * bytes_of(node->shape), 0};
    if (work.tasks > 0 && node->shape.rank == IMAGE_RANK) /* an image is cut into tiles */
        work.tasks = fmax(work.tasks, ceil(bytes_of(node->inputs[0]->shape) / SOURCE_BUDGET_BYTES));
    return price_of(target, work);
}

/* Where the links' values are, in any band. */
struct storage {
    int owners[MOST_LINKS]; /* the link whose buffer it is: a view has none of its own */
    int last_readers[MOST_LINKS];
    bool in_memory[MOST_LINKS];
    int last_sharers[MOST_LINKS]; /* of what the link fetches for its neighbours */
    bool rows_contiguous;         /* as linear layers want them; otherwise the last axis is */
};

static void find_storage(const struct chain *chain, struct storage *storage)
{
    *storage = (struct storage){0};
    for (int i = 0; i < chain->link_count; i++) {
        const struct link *link = &chain->links[i];
        int owner = is_view(link->node) && i > 0 ? storage->owners[link->sources[0]] : i;
        storage->owners[i] = owner;
        storage->last_readers[owner] = i;
        storage->in_memory[owner] |= link_is_result(chain, link);
        for (size_t j = 0; j < link->node->input_count; j++) {
            if (link->sources[j] != NO_LINK)
                storage->last_readers[storage->owners[link->sources[j]]] = i;
            if (link->fetchers[j] != NO_LINK)
                storage->last_sharers[link->fetchers[j]] = i;
        }
        storage->rows_contiguous |= link->node->op == OP_LINEAR;
    }
}

static bool can_transpose(const struct link *link)
{
    return link->node->op == OP_MATMUL && link->sources[0] != NO_LINK &&
           link->sources[1] == NO_LINK;
}

bool is_better_transposed(const struct chip *target, const struct chain *chain,
                          const struct link *link, const struct band *band)
{
    if (!can_transpose(link))
        return false;
    struct box box = band_box(chain, link, band);
    const double shares[MOST_LINK_INPUTS + 1] = {0, 1, 0};
    return price_of(target, node_work(target, link->node, &box, shares, true)).us <
           price_of(target, node_work(target, link->node, &box, shares, false)).us;
}

static bool is_streamed(const struct storage *storage, const struct link *link, size_t input)
{
    return link->sources[input] == NO_LINK
               ? link->fetchers[input] == NO_LINK
               : storage->in_memory[storage->owners[link->sources[input]]];
}

/* What an input takes in L2 for one link alone: its stream, which holds a patch of each row, or a
 * copy with another axis contiguous. A product makes that before its result. */
static double passing_bytes(const struct storage *storage, const struct link *link, size_t input,
                            const struct box *box, double result_bytes)
{
    const struct node *node = link->node;
    if (is_view(node) || node->op == OP_CAT || (is_weighted(node) && input > 0))
        return 0;
    struct shape shape = input_box(node, input, box).shape;
    double bytes = l2_bytes_of(shape);
    if (!is_streamed(storage, link, input))
        return node->op == OP_LINEAR || can_transpose(link) ? fmax(bytes - result_bytes, 0) : 0;
    if (node->op == OP_MATMUL)
        return 0; /* it is the kernel, or the same in every band */
    int64_t width =
        storage->rows_contiguous ? shape_span(shape, 0, shape.rank - 1) : shape_from_end(shape, 1);
    bool in_patches = node->op != OP_CONV2D || node->attrs.window.kernel_size.at[1] == 1;
    double patch = op_is_binary(node->op) || node->op == OP_REDUCE ? WIDEST_PATCH : BATCH_PIXELS;
    return bytes * (in_patches ? fmin(patch / (double)width, 1) : 1);
}

/* What the planar engine needs beyond the reserve, for a result that goes to memory. */
static double draining_bytes(const struct node *node, struct shape shape)
{
    enum { CHANNELS_AT_ONCE = 4 };
    if (!op_is_binary(node->op) || shape.rank < 2)
        return 0;
    int64_t patch = min64(INT64_C(1) << ceil_log2(shape_from_end(shape, 1)), WIDEST_PATCH);
    int64_t channels = shape.rank > 2 ? min64(shape_from_end(shape, 3), CHANNELS_AT_ONCE) : 1;
    return (double)max64(2 * patch * channels * shape_from_end(shape, 2) - RESULT_RESERVE_BYTES, 0);
}

/* The most that the band takes in L2 at once. */
static double peak_bytes(const struct chain *chain, const struct storage *storage,
                         const struct band *band)
{
    double freed[MOST_LINKS] = {0};
    double live = 0;
    double peak = 0;
    for (int i = 0; i < chain->link_count; i++) {
        const struct link *link = &chain->links[i];
        struct box box = band_box(chain, link, band);
        bool stays = storage->owners[i] == i && !storage->in_memory[i];
        double result = stays ? l2_bytes_of(box.shape) : 0;
        double passing = storage->in_memory[i] ? draining_bytes(link->node, box.shape) : 0;
        live += result;
        freed[storage->last_readers[i]] += result;
        for (size_t j = 0; j < link->node->input_count; j++) {
            double fetched =
                link->fetchers[j] == i ? l2_bytes_of(input_box(link->node, j, &box).shape) : 0;
            live += fetched;
            freed[storage->last_sharers[i]] += fetched;
            passing += passing_bytes(storage, link, j, &box, result);
        }
        peak = fmax(peak, live + passing);
        live -= freed[i];
    }
    return peak;
}

static struct price price_band(const struct chip *target, const struct chain *chain,
                               const struct storage *storage, const struct band *band)
{
    struct price sum = {0, 0};
    for (int i = 0; i < chain->link_count; i++) {
        const struct link *link = &chain->links[i];
        const struct node *node = link->node;
        double shares[MOST_LINK_INPUTS + 1] = {0};
        struct box box = band_box(chain, link, band);
        for (size_t j = 0; j < node->input_count; j++) {
            shares[j] = is_streamed(storage, link, j);
            if (link->fetchers[j] == i) {
                struct work copy = {1, bytes_of(input_box(node, j, &box).shape), 0};
                price_add(&sum, price_of(target, copy), 1);
            }
        }
        shares[node->input_count] = storage->in_memory[i];
        bool transposed = is_better_transposed(target, chain, link, band);
        price_add(&sum, price_of(target, node_work(target, node, &box, shares, transposed)), 1);
    }
    return sum;
}

/* Two bands share their packed weights only if tiling cuts them alike. */
static bool share_weights(const struct chip *target, const struct chain *chain,
                          const struct band *first, const struct band *last)
{
    for (const struct link *link = chain->links; link < chain->links + chain->link_count; link++) {
        if (!is_weighted(link->node))
            continue;
        struct convolution a = convolution_of_box(link->node, band_box(chain, link, first).shape);
        struct convolution b = convolution_of_box(link->node, band_box(chain, link, last).shape);
        if (a.out_channels == b.out_channels &&
            weight_pieces(target, &a) != weight_pieces(target, &b))
            return false;
    }
    return true;
}

struct search {
    const struct chip *target;
    const struct chain *chain;
    struct storage storage;
    struct band best;
    struct price price;
};

/* `band` has one turn of each outer loop that is cut, and gets `size` turns of loop k. */
static void try_size(struct search *s, struct band band, int k, int64_t size)
{
    const struct chain *chain = s->chain;
    int64_t extent = chain->loops[k].extent;
    if (size < 1 || size >= extent)
        return;
    double repeats = 1;
    for (int outer = 0; outer < k; outer++)
        repeats *= band.size[outer] == 1 ? (double)chain->loops[outer].extent : 1;
    struct band last = band;
    band.size[k] = size;
    last.size[k] = extent % size;
    if (!band_is_box(chain, &band) || peak_bytes(chain, &s->storage, &band) > BAND_BUDGET_BYTES ||
        (last.size[k] && !share_weights(s->target, chain, &band, &last)))
        return;
    struct price price = {0, 0};
    int64_t full_bands = extent / size;
    price_add(&price, price_band(s->target, chain, &s->storage, &band),
              repeats * (double)full_bands);
    if (last.size[k])
        price_add(&price, price_band(s->target, chain, &s->storage, &last), repeats);
    if (price.us < s->price.us) {
        s->best = band;
        s->price = price;
    }
}

/* Tries the sizes along loop k that fit. If one turn does not, the loops inside it are cut too. */
static void search_loop(struct search *s, struct band band, int k)
{
    const struct loop *loop = &s->chain->loops[k];
    double peak = peak_bytes(s->chain, &s->storage, &band);
    if (!loop->open || peak <= BAND_BUDGET_BYTES)
        return;
    int64_t most = (int64_t)((double)loop->extent * BAND_BUDGET_BYTES / peak);
    /* Any axis may turn out to be the contiguous one of some tensor. */
    int64_t unit = most >= LINE_CHANNELS ? LINE_CHANNELS : loop->unit;
    most -= most % unit;
    if (most > 0) {
        int64_t even = align_up(ceil_div(loop->extent, ceil_div(loop->extent, most)), unit);
        /* The cores take pixels and rows by the 128, or else by a power of two. */
        int64_t round =
            most >= BATCH_PIXELS ? most - most % BATCH_PIXELS : INT64_C(1) << floor_log2(most);
        try_size(s, band, k, even);
        if (round != even)
            try_size(s, band, k, round);
        /* Streams do not shrink with the band, so it may have to be smaller still. */
        try_size(s, band, k,
                 (round > BATCH_PIXELS ? round - BATCH_PIXELS : round / 2) / unit * unit);
    }
    band.size[k] = 1;
    for (int inner = k + 1; loop->unit == 1 && inner < s->chain->loop_count; inner++)
        search_loop(s, band, inner);
}

bool cheapest_band(const struct chip *target, const struct chain *chain, struct band *band,
                   struct price *price)
{
    struct search s = {.target = target, .chain = chain, .price = {INFINITY, 0}};
    find_storage(chain, &s.storage);
    for (int k = 0; k < chain->loop_count; k++)
        search_loop(&s, band_whole(chain), k);
    *band = s.best;
    *price = s.price;
    return isfinite(s.price.us);
}
