/* The multiply-accumulate array: takes a task's source and its filters, and stores its result.
 * There are three ways through it, for speed alone. Each starts a sum at its bias and adds the
 * products in the order of the stream, so all give the same bits. */
#include <string.h>

#include "runtime/emulator/neural.h"

enum {
    FEW_PIXELS = 6,     /* up to here, weights are used where they lie */
    SPAN_PANELS = 8,    /* of pixels, that meet a panel of weights while it is at hand */
    BLOCK_PANELS = 512, /* of the image, opened at a time */
    PRODUCTS_PER_NANOSECOND = 8,
};

typedef uint16_t panel_halves[PANEL_ROWS][LANES];

static void open_halves(const struct neural *ne, struct panel *panel, panel_halves halves,
                        int64_t rows, enum panel_role role)
{
    struct strip strip = {(const uint8_t *)halves, sizeof halves[0]};
    ne->run->loops->open_panel(panel, strip, rows, role);
}

/* `count` factors, at most a panel's worth, that run on from one row to the next. */
static void open_factors(const struct neural *ne, struct panel *panel, const void *from,
                         int64_t count)
{
    panel_halves halves;
    memset(halves[(count - 1) / LANES], 0, sizeof halves[0]);
    memcpy(halves, from, 2 * (size_t)count);
    open_halves(ne, panel, halves, ceil_div(count, LANES), PANEL_OF_FACTORS);
}

/* A 1x1 kernel with few pixels. The lanes are output channels. */

struct channel_strip {
    struct strip strip;
    int64_t first, lanes; /* its channels */
};

struct product {
    const struct neural *ne;
    struct channel_strip *strips;
    int64_t strip_count;
    struct panel *inputs; /* for each PANEL_ROWS input channels, for each pixel */
    int64_t pixels;
    float *sums; /* for each pixel, for each output channel */
};

static void multiply_strips(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct product *product = context;
    const struct neural *ne = product->ne;
    const struct channel_strip *own = product->strips + item * STRIP_COUNT;
    int64_t count = min64(product->strip_count - item * STRIP_COUNT, STRIP_COUNT);
    struct sums sums[FEW_PIXELS][STRIP_COUNT];
    memset(sums[0], 0, sizeof sums[0]);
    for (int64_t s = 0; ne->task->ne.has_bias_rows && s < count; s++)
        for (int64_t lane = 0; lane < own[s].lanes; lane++)
            sums_add(&sums[0][s], lane, ne->filters.biases[own[s].first + lane], 1);
    for (int64_t pixel = 1; pixel < product->pixels; pixel++)
        memcpy(sums[pixel], sums[0], sizeof sums[0]);

    const struct panel *inputs = product->inputs;
    for (int64_t row = 0; row < ne->filters.inputs; row += PANEL_ROWS) {
        struct strip strips[STRIP_COUNT];
        for (int64_t s = 0; s < STRIP_COUNT; s++) {
            strips[s] = own[min64(s, count - 1)].strip;
            strips[s].first_row += row * strips[s].row_bytes;
        }
        for (int64_t pixel = 0; pixel < product->pixels; pixel++)
            ne->run->loops->strips(sums[pixel], strips, inputs++,
                                   min64(ne->filters.inputs - row, PANEL_ROWS));
    }
    for (int64_t pixel = 0; pixel < product->pixels; pixel++) {
        for (int64_t s = 0; s < count; s++) {
            float values[LANES];
            ne->run->loops->read_sums(values, &sums[pixel][s]);
            memcpy(product->sums + pixel * ne->task->out_channels + own[s].first, values,
                   sizeof(float) * (size_t)own[s].lanes);
        }
    }
}

static struct line channels_at(const struct neural *ne, int64_t pixel, int64_t first, int64_t count)
{
    int64_t width = ne->task->out_width;
    return (struct line){{ne->group, first, pixel / width, pixel % width}, GRID_CHANNEL, count};
}

static void convolve_few_pixels(const struct neural *ne, int64_t pixels)
{
    const struct filters *filters = &ne->filters;
    struct machine *machine = ne->run->machine;
    int64_t depth = filters->inputs;
    int64_t outputs = ne->task->out_channels;
    struct product product = {
        .ne = ne,
        .strips = machine_workspace(machine, WORK_STRIPS,
                                    (filters->batch_count + outputs / LANES) *
                                        (int64_t)sizeof(struct channel_strip)),
        .inputs =
            machine_workspace(machine, WORK_PANELS,
                              pixels * ceil_div(depth, PANEL_ROWS) * (int64_t)sizeof(struct panel)),
        .pixels = pixels,
        .sums = machine_workspace(machine, WORK_SUMS, pixels * outputs * (int64_t)sizeof(float)),
    };
    for (int64_t i = 0; i < filters->batch_count; i++) {
        const struct core_batch *batch = &filters->batches[i];
        for (int64_t lane = 0; lane < batch->lanes; lane += LANES)
            product.strips[product.strip_count++] =
                (struct channel_strip){{batch->rows + 2 * lane, 2 * batch->lanes},
                                       batch->first_channel + lane,
                                       min64(batch->lanes - lane, LANES)};
    }
    struct panel *inputs = product.inputs;
    for (int64_t first = 0; first < depth; first += PANEL_ROWS) {
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            uint8_t spare[2 * MAX_LINE_LENGTH];
            struct line line = channels_at(ne, pixel, first, min64(depth - first, PANEL_ROWS));
            open_factors(ne, inputs++, grid_gather(ne->source, &line, spare), line.count);
        }
    }

    machine_share(machine, ceil_div(product.strip_count, STRIP_COUNT),
                  product.strip_count * LANES * depth * pixels / PRODUCTS_PER_NANOSECOND,
                  multiply_strips, &product);
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        for (int64_t first = 0; first < outputs; first += MAX_LINE_LENGTH) {
            struct line line =
                channels_at(ne, pixel, first, min64(outputs - first, MAX_LINE_LENGTH));
            float *values = product.sums + pixel * outputs + first;
            for (int64_t i = 0; filters->scales && i < line.count; i++)
                values[i] = no_nan(values[i] * filters->scales[first + i]);
            neural_finish_sums(ne, values, line.count);
            grid_store(ne->run->loops, ne->result, &line, values);
        }
    }
}

/* Any other convolution, as a product of matrices. The lanes are output pixels, counted along the
 * rows, and a column of the image's panel holds the inputs of one. */

/* Where the lanes of a panel lie within a channel. */
struct places {
    int64_t offsets[LANES];
    uint16_t masks[LANES]; /* zero for padding, and past the last pixel */
    bool contiguous;       /* all are present, side by side */
};

struct block {
    const struct neural *ne;
    int64_t depth; /* products in a sum */
    int64_t first_pixel, pixels, panels;
    /* For each panel: those of each tap in the source, then of each output of a step. */
    struct places *places;
    int64_t places_per_panel;
    struct panel *image; /* for each PANEL_ROWS of the depth, for each panel */
};

static void find_places(void *context, int64_t panel, int thread)
{
    (void)thread;
    const struct block *block = context;
    const struct neural *ne = block->ne;
    const struct task *task = ne->task;
    int64_t first = block->first_pixel + panel * LANES;
    int64_t count = block->pixels - panel * LANES;
    for (int64_t i = 0; i < block->places_per_panel; i++) {
        struct places *places = &block->places[panel * block->places_per_panel + i];
        int64_t output = i - ne->filters.tap_count;
        const struct grid *grid = output < 0 ? ne->source : ne->result;
        int64_t y = first / task->out_width;
        int64_t x = first % task->out_width;
        places->contiguous = true;
        for (int64_t lane = 0; lane < LANES; lane++) {
            int64_t row = y;
            int64_t column = x * task->outputs_x + output;
            bool present = lane < count;
            if (output < 0) {
                row = y * task->stride_y - task->pad_top + ne->filters.taps[i].y;
                column = x * task->stride_x - task->pad_left + ne->filters.taps[i].x;
                present &=
                    row >= 0 && row < task->in_height && column >= 0 && column < task->in_width;
            }
            places->masks[lane] = present ? UINT16_MAX : 0;
            places->offsets[lane] =
                present ? grid_offset(grid, GRID_ROW, row) + grid_offset(grid, GRID_COLUMN, column)
                        : 0;
            places->contiguous &= present && places->offsets[lane] == places->offsets[0] + 2 * lane;
            if (++x == task->out_width) {
                x = 0;
                y++;
            }
        }
    }
}

/* The inputs of products `first` onwards, in sums that begin at input `channel`. */
static void open_image(const struct block *block, struct panel *to, int64_t panel, int64_t channel,
                       int64_t first)
{
    const struct neural *ne = block->ne;
    const uint8_t *group = ne->source->base + grid_offset(ne->source, GRID_GROUP, ne->group);
    int64_t rows = min64(block->depth - first, PANEL_ROWS);
    int64_t input = channel + first / ne->filters.tap_count;
    int64_t tap = first % ne->filters.tap_count;
    panel_halves halves;
    for (int64_t k = 0; k < rows; k++) {
        const uint8_t *plane = group + grid_offset(ne->source, GRID_CHANNEL, input);
        const struct places *places = &block->places[panel * block->places_per_panel + tap];
        if (places->contiguous) {
            memcpy(halves[k], plane + places->offsets[0], sizeof halves[k]);
        } else {
            for (int lane = 0; lane < LANES; lane++) {
                memcpy(&halves[k][lane], plane + places->offsets[lane], 2);
                halves[k][lane] &= places->masks[lane];
            }
        }
        if (++tap == ne->filters.tap_count) {
            tap = 0;
            input++;
        }
    }
    open_halves(ne, to, halves, rows, PANEL_OF_LANES);
}

static void open_image_panel(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct block *block = context;
    open_image(block, &block->image[item], item % block->panels, 0,
               item / block->panels * PANEL_ROWS);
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

/* The weights of products `first` onwards, for `columns` lanes of the batches from `channel` on. */
static void open_weights(const struct block *block, struct panel *to, int64_t channel,
                         int64_t columns, int64_t first)
{
    const struct filters *filters = &block->ne->filters;
    const struct loops *loops = block->ne->run->loops;
    const struct core_batch *batch = batch_holding(filters, channel);
    int64_t rows = min64(block->depth - first, PANEL_ROWS);
    int64_t skipped = channel - batch->first_channel;
    if (batch->lanes - skipped >= LANES && filters->tap_count == filters->stored_taps) {
        struct strip strip = {batch->rows + 2 * (first * batch->lanes + skipped), 2 * batch->lanes};
        loops->open_panel(to, strip, rows, PANEL_OF_FACTORS);
        return;
    }
    /* What is copied past a batch's last lane is replaced by the next batch, or by zeros. */
    uint16_t wide[PANEL_ROWS][2 * LANES];
    for (int64_t lane = 0; lane < columns; lane += batch->lanes - skipped, batch++, skipped = 0) {
        int64_t input = first / filters->tap_count;
        int64_t tap = first % filters->tap_count;
        for (int64_t k = 0; k < rows; k++) {
            int64_t row = input * filters->stored_taps + filters->taps[tap].stored;
            memcpy(wide[k] + lane, batch->rows + 2 * (row * batch->lanes + skipped), 2 * LANES);
            if (++tap == filters->tap_count) {
                tap = 0;
                input++;
            }
        }
    }
    for (int64_t k = 0; k < rows; k++)
        memset(wide[k] + columns, 0, 2 * LANES);
    loops->open_panel(to, (struct strip){(const uint8_t *)wide, sizeof wide[0]}, rows,
                      PANEL_OF_FACTORS);
}

/* Some panels of a block's pixels, and their sums for some columns of weights. */
struct span {
    int64_t first_panel, panels;
    struct sums sums[SPAN_PANELS][LANES];
};

static void start_column(struct span *span, int64_t column, float bias)
{
    struct sums first = {0};
    sums_add(&first, 0, bias, 1);
    for (int lane = 1; lane < LANES; lane++) {
        first.steps[lane] = first.steps[0];
        first.infinities[lane] = first.infinities[0];
    }
    for (int64_t panel = 0; panel < span->panels; panel++)
        span->sums[panel][column] = first;
}

static void store_column(const struct block *block, const struct span *span, int64_t column,
                         int64_t channel, int64_t output)
{
    const struct neural *ne = block->ne;
    int64_t count = min64(block->pixels - span->first_panel * LANES, span->panels * LANES);
    float values[SPAN_PANELS * LANES];
    uint8_t halves[2 * SPAN_PANELS * LANES];
    for (int64_t panel = 0; panel < span->panels; panel++)
        ne->run->loops->read_sums(values + panel * LANES, &span->sums[panel][column]);
    for (int64_t i = 0; ne->filters.scales && i < count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): panels hold `count` */
        values[i] = no_nan(values[i] * ne->filters.scales[channel]);
    neural_finish_sums(ne, values, count);
    ne->run->loops->narrow(halves, values, span->panels * LANES);

    uint8_t *plane = grid_address(ne->result, (const int64_t[]){ne->group, channel, 0, 0});
    const struct places *places =
        &block
             ->places[span->first_panel * block->places_per_panel + ne->filters.tap_count + output];
    for (int64_t first = 0; first < count; first += LANES) {
        const struct places *own = places + first / LANES * block->places_per_panel;
        if (own->contiguous)
            memcpy(plane + own->offsets[0], halves + 2 * first, 2 * LANES);
        else
            for (int64_t lane = 0; lane < min64(count - first, LANES); lane++)
                memcpy(plane + own->offsets[lane], halves + 2 * (first + lane), 2);
    }
}

/* An item is one span for up to LANES output channels. With unicast it is for one, which has its
 * own inputs, and a column for each output of a step. */
static void convolve_span(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct block *block = context;
    const struct neural *ne = block->ne;
    const struct task *task = ne->task;
    bool unicast = task->ne.unicast;
    int64_t width = unicast ? 1 : LANES;
    int64_t items_per_span = ceil_div(task->out_channels, width);
    int64_t channel = item % items_per_span * width;
    int64_t columns = unicast ? task->outputs_x : min64(task->out_channels - channel, LANES);
    struct span span;
    span.first_panel = item / items_per_span * SPAN_PANELS;
    span.panels = min64(block->panels - span.first_panel, SPAN_PANELS);
    for (int64_t c = 0; c < columns; c++)
        start_column(&span, c, ne->filters.biases[channel * task->outputs_x + c]);

    for (int64_t first = 0; first < block->depth; first += PANEL_ROWS) {
        struct panel weights;
        struct panel own;
        open_weights(block, &weights, channel, columns, first);
        for (int64_t i = 0; i < span.panels; i++) {
            int64_t panel = span.first_panel + i;
            if (unicast)
                open_image(block, &own, panel, channel * ne->filters.inputs, first);
            const struct panel *image =
                unicast ? &own : &block->image[first / PANEL_ROWS * block->panels + panel];
            ne->run->loops->tile(span.sums[i], image, &weights, LANES, columns);
        }
    }
    for (int64_t c = 0; c < columns; c++)
        store_column(block, &span, c, unicast ? channel : channel + c, unicast ? c : 0);
}

static void convolve_in_blocks(const struct neural *ne, int64_t pixels)
{
    const struct task *task = ne->task;
    struct machine *machine = ne->run->machine;
    struct block block = {.ne = ne,
                          .depth = ne->filters.inputs * ne->filters.tap_count,
                          .places_per_panel = ne->filters.tap_count + task->outputs_x};
    int64_t layers = ceil_div(block.depth, PANEL_ROWS);
    int64_t most = max64(BLOCK_PANELS / layers, 1);
    most = min64(most < SPAN_PANELS ? most : most - most % SPAN_PANELS, ceil_div(pixels, LANES));
    block.places = machine_workspace(
        machine, WORK_PLACES, most * block.places_per_panel * (int64_t)sizeof(struct places));
    if (!task->ne.unicast)
        block.image =
            machine_workspace(machine, WORK_PANELS, most * layers * (int64_t)sizeof(struct panel));

    for (; block.first_pixel < pixels; block.first_pixel += block.pixels) {
        block.pixels = min64(pixels - block.first_pixel, most * LANES);
        block.panels = ceil_div(block.pixels, LANES);
        int64_t inputs = block.panels * LANES * block.depth;
        machine_share(machine, block.panels, block.pixels * block.places_per_panel, find_places,
                      &block);
        if (block.image)
            machine_share(machine, block.panels * layers, inputs / 4, open_image_panel, &block);
        machine_share(machine,
                      ceil_div(block.panels, SPAN_PANELS) *
                          ceil_div(task->out_channels, block.image ? LANES : 1),
                      inputs * task->out_channels / (block.image ? PRODUCTS_PER_NANOSECOND : 1),
                      convolve_span, &block);
    }
}

void neural_convolve(struct neural *ne)
{
    const struct task *task = ne->task;
    int64_t pixels = (int64_t)task->out_height * task->out_width;
    bool pointwise = !task->ne.unicast && ne->filters.stored_taps == 1 && task->pad_left == 0 &&
                     task->pad_top == 0 && task->out_width <= task->in_width &&
                     task->out_height <= task->in_height;
    if (pointwise && pixels <= FEW_PIXELS)
        convolve_few_pixels(ne, pixels);
    else
        convolve_in_blocks(ne, pixels);
}
