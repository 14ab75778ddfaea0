/* The multiply-accumulate array. There are four ways through it, for speed alone: each adds an
 * output's products in the order of its stream, in one float, so all give the same bits. */
#include <string.h>

#include "runtime/emulator/neural.h"

enum {
    FEW_PIXELS = 3,            /* up to here, weights are used where they lie */
    FEW_CHANNELS = 16,         /* up to here, the image is */
    MOST_STRIP_SUMS = 1 << 20, /* and sums wait until all are known to be finite */
    BLOCK_FLOATS = 1 << 20,    /* of the image, widened at a time */
    BATCH_PIXELS = 16 * TILE_PIXELS,
    PRODUCTS_PER_NANOSECOND = 8,
};

static int64_t float_bytes(int64_t count)
{
    return count * (int64_t)sizeof(float);
}

static void store_sums(const struct neural *ne, struct line line, float *sums, const float *biases,
                       int64_t bias_step)
{
    for (int64_t left = line.count; left > 0; left -= line.count) {
        line.count = min64(left, MAX_LINE_LENGTH);
        neural_add_biases(sums, biases, bias_step, line.count);
        neural_finish_sums(ne, sums, line.count);
        grid_store(ne->run->loops, ne->result, &line, sums);
        line.at[line.axis] += line.count;
        sums += line.count;
        biases += line.count * bias_step;
    }
}

/* Widens a line of the source, of any length. */
static void load_inputs(const struct neural *ne, struct line line, float *to, float scale,
                        float ceiling)
{
    for (int64_t left = line.count; left > 0; left -= line.count) {
        uint8_t spare[2 * MAX_LINE_LENGTH];
        line.count = min64(left, MAX_LINE_LENGTH);
        ne->run->loops->widen_operands(to, grid_gather(ne->source, &line, spare), line.count, scale,
                                       ceiling);
        line.at[line.axis] += line.count;
        to += line.count;
    }
}

/* A 1x1 kernel with few pixels or few output channels: a few vectors times a matrix of halves,
 * which is read where it lies. */

struct column_strip {
    struct strip strip;
    int64_t first, lanes; /* the sums of each vector that it makes */
};

struct product {
    const struct loops *loops;
    struct column_strip *strips;
    int64_t strip_count;
    float *vectors; /* of `depth` each, scaled for the sum */
    int64_t vector_count, depth;
    float *sums; /* `width` for each vector */
    int64_t width;
};

static struct product product_create(const struct neural *ne, int64_t vector_count, int64_t width,
                                     int64_t most_strips)
{
    struct machine *machine = ne->run->machine;
    int64_t depth = ne->task->in_channels;
    return (struct product){
        .loops = ne->run->loops,
        .strips = machine_workspace(machine, WORK_STRIPS,
                                    most_strips * (int64_t)sizeof(struct column_strip)),
        .vectors = machine_workspace(machine, WORK_INPUTS, float_bytes(vector_count * depth)),
        .vector_count = vector_count,
        .depth = depth,
        .sums = machine_workspace(machine, WORK_SUMS, float_bytes(vector_count * width)),
        .width = width,
    };
}

static void add_strips(struct product *product, struct strip matrix, int64_t first, int64_t columns)
{
    for (int64_t column = 0; column < columns; column += LANES)
        product->strips[product->strip_count++] = (struct column_strip){
            {matrix.first_row + 2 * column, matrix.row_bytes},
            first + column,
            min64(columns - column, LANES),
        };
}

static void multiply_strips(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct product *product = context;
    const struct column_strip *own = product->strips + item * STRIP_COUNT;
    int64_t count = min64(product->strip_count - item * STRIP_COUNT, STRIP_COUNT);
    struct strip strips[STRIP_COUNT];
    for (int64_t s = 0; s < STRIP_COUNT; s++)
        strips[s] = own[min64(s, count - 1)].strip;
    for (int64_t v = 0; v < product->vector_count; v++) {
        float sums[STRIP_COUNT * LANES];
        product->loops->strips(sums, strips, product->vectors + v * product->depth, product->depth);
        for (int64_t s = 0; s < count; s++)
            memcpy(product->sums + v * product->width + own[s].first, sums + s * LANES,
                   (size_t)float_bytes(own[s].lanes));
    }
}

/* The strips' loop neither tames infinite operands nor has room to scale one of 32,768 or more.
 * Either leaves a sum that is not finite, and then the caller must take the general way. */
static bool product_compute(const struct neural *ne, struct product *product)
{
    int64_t products = product->strip_count * LANES * product->depth * product->vector_count;
    machine_share(ne->run->machine, ceil_div(product->strip_count, STRIP_COUNT),
                  products / PRODUCTS_PER_NANOSECOND, multiply_strips, product);
    int unfinished = 0;
    for (int64_t i = 0; i < product->vector_count * product->width; i++)
        unfinished |= !isfinite(product->sums[i]);
    return !unfinished;
}

static bool convolve_few_pixels(const struct neural *ne)
{
    const struct task *task = ne->task;
    const struct filters *filters = &ne->filters;
    int64_t width = task->out_width;
    struct product product = product_create(ne, width * task->out_height, task->out_channels,
                                            filters->batch_count + task->out_channels / LANES);
    for (int64_t i = 0; i < filters->batch_count; i++) {
        const struct core_batch *batch = &filters->batches[i];
        add_strips(&product, (struct strip){batch->rows, 2 * batch->lanes}, batch->first_channel,
                   batch->lanes);
    }
    for (int64_t v = 0; v < product.vector_count; v++)
        load_inputs(
            ne, (struct line){{ne->group, 0, v / width, v % width}, GRID_CHANNEL, product.depth},
            product.vectors + v * product.depth, INPUT_SCALE * WEIGHT_SCALE, INFINITY);
    if (!product_compute(ne, &product))
        return false;
    for (int64_t v = 0; v < product.vector_count; v++)
        store_sums(ne,
                   (struct line){{ne->group, 0, v / width, v % width}, GRID_CHANNEL, product.width},
                   product.sums + v * product.width, filters->biases, 1);
    return true;
}

/* One lane's weights, side by side. */
static void load_lane(const struct neural *ne, const struct core_batch *batch, int64_t lane,
                      float *to)
{
    for (int64_t first = 0; first < ne->filters.inputs; first += MAX_LINE_LENGTH) {
        uint8_t halves[2 * MAX_LINE_LENGTH];
        int64_t count = min64(ne->filters.inputs - first, MAX_LINE_LENGTH);
        for (int64_t i = 0; i < count; i++)
            memcpy(halves + 2 * i, batch->rows + 2 * ((first + i) * batch->lanes + lane), 2);
        ne->run->loops->widen_operands(to + first, halves, count, INPUT_SCALE * WEIGHT_SCALE,
                                       INFINITY);
    }
}

static bool convolve_few_channels(const struct neural *ne)
{
    const struct task *task = ne->task;
    const struct filters *filters = &ne->filters;
    int64_t width = task->out_width;
    struct product product = product_create(ne, task->out_channels, width * task->out_height,
                                            ceil_div(width, LANES) * task->out_height);
    for (int64_t y = 0; y < task->out_height; y++) {
        const uint8_t *row = grid_address(ne->source, (const int64_t[]){ne->group, 0, y, 0});
        add_strips(&product, (struct strip){row, ne->source->strides[GRID_CHANNEL]}, y * width,
                   width);
    }
    for (int64_t i = 0; i < filters->batch_count; i++) {
        const struct core_batch *batch = &filters->batches[i];
        for (int64_t lane = 0; lane < batch->lanes; lane++)
            load_lane(ne, batch, lane,
                      product.vectors + (batch->first_channel + lane) * product.depth);
    }
    if (!product_compute(ne, &product))
        return false;
    for (int64_t channel = 0; channel < task->out_channels; channel++)
        for (int64_t y = 0; y < task->out_height; y++)
            store_sums(ne, (struct line){{ne->group, channel, y, 0}, GRID_COLUMN, width},
                       product.sums + channel * product.width + y * width,
                       &filters->biases[channel], 0);
    return true;
}

/* Any dense convolution. A block of the image is widened with its channels side by side, and
 * meets the weights of sixteen output channels, a panel, at a time. */

struct block {
    const struct neural *ne;
    int64_t top, left, height, width; /* in output pixels */
    int64_t in_height, in_width;      /* padding included */
    int64_t pixel_floats;
    float *image;

    int64_t depth;    /* products in a sum */
    int32_t *offsets; /* of each one's input from the pixel's first */
    float *panels;    /* one for each thread */
    int64_t parts;    /* that the pixels are cut into, when there are few panels */
};

static void widen_pixels(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct block *block = context;
    const struct task *task = block->ne->task;
    int64_t end = min64((item + 1) * LANES, block->in_height * block->in_width);
    for (int64_t pixel = item * LANES; pixel < end; pixel++) {
        int64_t y = block->top * task->stride_y - task->pad_top + pixel / block->in_width;
        int64_t x = block->left * task->stride_x - task->pad_left + pixel % block->in_width;
        float *to = block->image + pixel * block->pixel_floats;
        if (y < 0 || y >= task->in_height || x < 0 || x >= task->in_width)
            memset(to, 0, (size_t)float_bytes(task->in_channels));
        else
            load_inputs(block->ne,
                        (struct line){{block->ne->group, 0, y, x}, GRID_CHANNEL, task->in_channels},
                        to, INPUT_SCALE, OPERAND_CEILING);
    }
}

static const struct core_batch *batch_holding(const struct filters *filters, int64_t channel)
{
    int64_t low = 0;
    for (int64_t high = filters->batch_count; high - low > 1;) {
        int64_t middle = (low + high) / 2;
        if (filters->batches[middle].first_channel <= channel)
            low = middle;
        else
            high = middle;
    }
    return &filters->batches[low];
}

/* Copies rows `first` onwards of a panel, as halves, from the batches that have its channels. */
static void gather_rows(const struct filters *filters, int64_t channel, int64_t channels,
                        int64_t first, int64_t count, uint8_t (*rows)[2 * 2 * LANES])
{
    const struct core_batch *batch = batch_holding(filters, channel);
    for (int64_t lane = 0; lane < channels; batch++) {
        int64_t skipped = channel + lane - batch->first_channel;
        int64_t input = first / filters->tap_count;
        int64_t tap = first % filters->tap_count;
        for (int64_t i = 0; i < count; i++) {
            int64_t row = input * filters->stored_taps + filters->taps[tap].stored;
            /* What is copied past the batch's last lane is replaced by the next, or ignored. */
            memcpy(rows[i] + 2 * lane, batch->rows + 2 * (row * batch->lanes + skipped), 2 * LANES);
            if (++tap == filters->tap_count) {
                tap = 0;
                input++;
            }
        }
        lane += batch->lanes - skipped;
    }
}

static void widen_panel(const struct block *block, int64_t channel, int64_t channels, float *panel)
{
    enum { ROWS = 64 };
    const struct filters *filters = &block->ne->filters;
    const struct core_batch *batch = batch_holding(filters, channel);
    if (batch->first_channel == channel && batch->lanes == LANES &&
        filters->tap_count == filters->stored_taps) {
        block->ne->run->loops->widen_operands(panel, batch->rows, block->depth * LANES,
                                              WEIGHT_SCALE, OPERAND_CEILING);
        return;
    }
    for (int64_t first = 0; first < block->depth; first += ROWS) {
        uint8_t wide[ROWS][2 * 2 * LANES];
        uint8_t rows[ROWS][2 * LANES];
        int64_t count = min64(block->depth - first, ROWS);
        gather_rows(filters, channel, channels, first, count, wide);
        for (int64_t i = 0; i < count; i++)
            memcpy(rows[i], wide[i], sizeof rows[i]);
        block->ne->run->loops->widen_operands(panel + first * LANES, (const uint8_t *)rows,
                                              count * LANES, WEIGHT_SCALE, OPERAND_CEILING);
    }
}

/* Computes and stores `count` pixels of the block, from `first`, for one panel. */
static void convolve_batch(const struct block *block, const float *panel, int64_t channel,
                           int64_t channels, int64_t first, int64_t count)
{
    const struct neural *ne = block->ne;
    const struct task *task = ne->task;
    const float *pixels[BATCH_PIXELS];
    int64_t places[BATCH_PIXELS] = {0};
    int64_t y = first / block->width;
    int64_t x = first % block->width;
    for (int64_t i = 0; i < align_up(count, TILE_PIXELS); i++) {
        pixels[i] = block->image + (y * task->stride_y * block->in_width + x * task->stride_x) *
                                       block->pixel_floats;
        places[i] = grid_offset(ne->result, GRID_ROW, block->top + y) +
                    grid_offset(ne->result, GRID_COLUMN, block->left + x);
        if (i + 1 < count && ++x == block->width) {
            x = 0;
            y++;
        }
    }

    float sums[BATCH_PIXELS * LANES];
    for (int64_t i = 0; i < count; i += TILE_PIXELS)
        ne->run->loops->tile(sums + i * LANES, panel, block->offsets, block->depth, pixels + i);
    for (int64_t i = 0; i < count; i++) {
        neural_add_biases(sums + i * LANES, ne->filters.biases + channel, 1, LANES);
        for (int64_t lane = channels; lane < LANES; lane++)
            sums[i * LANES + lane] = sums[i * LANES];
    }
    neural_finish_sums(ne, sums, count * LANES);

    uint8_t halves[2 * BATCH_PIXELS * LANES];
    ne->run->loops->narrow(halves, sums, count * LANES);
    for (int64_t lane = 0; lane < channels; lane++) {
        uint8_t *plane =
            grid_address(ne->result, (const int64_t[]){ne->group, channel + lane, 0, 0});
        for (int64_t i = 0; i < count; i++)
            memcpy(plane + places[i], halves + 2 * (i * LANES + lane), 2);
    }
}

static void convolve_panel(void *context, int64_t item, int thread)
{
    const struct block *block = context;
    int64_t channel = item / block->parts * LANES;
    int64_t channels = min64(block->ne->task->out_channels - channel, LANES);
    float *panel = block->panels + thread * block->depth * LANES;
    widen_panel(block, channel, channels, panel);

    int64_t pixels = block->height * block->width;
    int64_t share = align_up(ceil_div(pixels, block->parts), TILE_PIXELS);
    int64_t start = item % block->parts * share;
    int64_t end = min64(start + share, pixels);
    for (int64_t first = start; first < end; first += BATCH_PIXELS)
        convolve_batch(block, panel, channel, channels, first, min64(end - first, BATCH_PIXELS));
}

static int64_t block_floats(struct block *block)
{
    const struct task *task = block->ne->task;
    block->in_height = (block->height - 1) * task->stride_y + task->kernel_height;
    block->in_width = (block->width - 1) * task->stride_x + task->kernel_width;
    return block->in_height * block->in_width * block->pixel_floats;
}

static void convolve_block(struct block *block)
{
    const struct neural *ne = block->ne;
    const struct filters *filters = &ne->filters;
    struct machine *machine = ne->run->machine;
    int64_t floats = block_floats(block);
    block->image = machine_workspace(machine, WORK_INPUTS, float_bytes(floats));
    machine_share(machine, ceil_div(block->in_height * block->in_width, LANES), floats,
                  widen_pixels, block);

    int32_t *offset = block->offsets;
    for (int64_t input = 0; input < filters->inputs; input++)
        for (const struct tap *tap = filters->taps; tap < filters->taps + filters->tap_count; tap++)
            *offset++ =
                (int32_t)((tap->y * block->in_width + tap->x) * block->pixel_floats + input);

    int64_t pixels = block->height * block->width;
    int64_t panels = ceil_div(ne->task->out_channels, LANES);
    block->parts = min64(ceil_div(4 * (int64_t)pool_threads(machine->pool), panels),
                         ceil_div(pixels, BATCH_PIXELS));
    machine_share(machine, panels * block->parts,
                  panels * LANES * pixels * block->depth / PRODUCTS_PER_NANOSECOND, convolve_panel,
                  block);
}

static void convolve_dense(const struct neural *ne)
{
    const struct task *task = ne->task;
    struct machine *machine = ne->run->machine;
    struct block block = {.ne = ne, .height = task->out_height, .width = task->out_width};
    /* Pixels a multiple of 1 KiB apart would compete for the same few sets of the cache. */
    block.pixel_floats = task->in_channels + (task->in_channels % 256 ? 0 : LANES);
    block.depth = ne->filters.inputs * ne->filters.tap_count;
    block.offsets =
        machine_workspace(machine, WORK_OFFSETS, block.depth * (int64_t)sizeof(int32_t));
    block.panels = machine_workspace(
        machine, WORK_PANELS, float_bytes(pool_threads(machine->pool) * block.depth * LANES));
    while (block_floats(&block) > BLOCK_FLOATS && block.height * block.width > TILE_PIXELS) {
        int64_t *longer = block.height >= block.width ? &block.height : &block.width;
        *longer = ceil_div(*longer, 2);
    }

    int64_t height = block.height;
    int64_t width = block.width;
    for (block.top = 0; block.top < task->out_height; block.top += height) {
        for (block.left = 0; block.left < task->out_width; block.left += width) {
            block.height = min64(task->out_height - block.top, height);
            block.width = min64(task->out_width - block.left, width);
            convolve_block(&block);
        }
    }
}

/* Unicast: each output channel has its own inputs and a batch to itself. */

enum { SPAN_OUTPUTS = 128 };

/* Adds one tap to the sums of the steps from `left` of output row `y`. */
static void add_tap(const struct neural *ne, int64_t channel, int64_t y, int64_t left,
                    int64_t count, const struct tap *tap, const float *weights, float *sums)
{
    const struct task *task = ne->task;
    int64_t stride = task->stride_x;
    int64_t outputs = task->outputs_x;
    int64_t row = y * task->stride_y - task->pad_top + tap->y;
    int64_t column = left * stride - task->pad_left + tap->x;
    int64_t first = column < 0 ? ceil_div(-column, stride) : 0;
    int64_t end = min64(count, ceil_div(max64(task->in_width - column, 0), stride));
    if (row < 0 || row >= task->in_height || first >= end)
        return;

    struct line line = {{ne->group, channel, row, column + first * stride}, GRID_COLUMN, 0};
    line.count = (end - first - 1) * stride + 1;
    float inputs[2 * SPAN_OUTPUTS] = {0};
    load_inputs(ne, line, inputs, INPUT_SCALE, OPERAND_CEILING);
    for (int64_t output = 0; output < outputs; output++) {
        for (int64_t i = first; i < end; i++) {
            float *sum = &sums[i * outputs + output];
            *sum = multiply_add(inputs[(i - first) * stride], weights[output], *sum);
        }
    }
}

static void convolve_span(const struct neural *ne, int64_t channel, int64_t y, int64_t left)
{
    const struct filters *filters = &ne->filters;
    const struct core_batch *batch = &filters->batches[channel];
    int64_t count = min64(ne->task->out_width - left, SPAN_OUTPUTS);
    float sums[2 * SPAN_OUTPUTS] = {0};
    for (int64_t input = 0; input < filters->inputs; input++) {
        for (const struct tap *tap = filters->taps; tap < filters->taps + filters->tap_count;
             tap++) {
            const uint8_t *row =
                batch->rows + 2 * batch->lanes * (input * filters->stored_taps + tap->stored);
            float weights[2] = {0};
            ne->run->loops->widen_operands(weights, row, batch->lanes, WEIGHT_SCALE,
                                           OPERAND_CEILING);
            if (weights[0] != 0 || weights[1] != 0)
                add_tap(ne, channel * filters->inputs + input, y, left, count, tap, weights, sums);
        }
    }

    struct line line = {
        {ne->group, channel, y, left * batch->lanes}, GRID_COLUMN, count * batch->lanes};
    float biases[2 * SPAN_OUTPUTS];
    for (int64_t i = 0; i < line.count; i++)
        biases[i] = filters->biases[channel * batch->lanes + (i & (batch->lanes - 1))];
    store_sums(ne, line, sums, biases, 1);
}

static void convolve_channel(void *context, int64_t channel, int thread)
{
    (void)thread;
    const struct neural *ne = context;
    for (int64_t y = 0; y < ne->task->out_height; y++)
        for (int64_t left = 0; left < ne->task->out_width; left += SPAN_OUTPUTS)
            convolve_span(ne, channel, y, left);
}

void neural_convolve(struct neural *ne)
{
    const struct task *task = ne->task;
    int64_t pixels = (int64_t)task->out_height * task->out_width;
    if (task->ne.unicast) {
        machine_share(ne->run->machine, task->out_channels,
                      pixels * task->in_channels * ne->filters.tap_count, convolve_channel, ne);
        return;
    }
    bool pointwise = ne->filters.stored_taps == 1 && task->pad_left == 0 && task->pad_top == 0 &&
                     task->out_width <= task->in_width && task->out_height <= task->in_height;
    if (pointwise && pixels <= FEW_PIXELS) {
        if (convolve_few_pixels(ne))
            return;
    } else if (pointwise && task->out_channels <= FEW_CHANNELS &&
               pixels * task->out_channels <= MOST_STRIP_SUMS &&
               grid_is_contiguous(ne->source, GRID_COLUMN)) {
        if (convolve_few_channels(ne))
            return;
    }
    convolve_dense(ne);
}
