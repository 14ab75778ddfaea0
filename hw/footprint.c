/* From a task's sizes, its work units, patches and strides in L2.
 *
 * The rules here are readings of what Apple's compiler emits. Work units and row padding look
 * like tuning; patch sizes and channel strides are not, since wrong ones hang an M1. */
#include "hw/footprint.h"

enum {
    SMALL_SIDE = 8,         /* of an output that the cores take in their small-source mode */
    NE_PATCH_BYTES = 256,   /* of one channel */
    BANK_SPAN_BYTES = 1024, /* 64 banks of 16 bytes */

    ALL_CORES_LOG2 = 4,
    HALF_CORES_LOG2 = 3,
    WIDEST_BATCH_LOG2 = 4,       /* 16 output channels a core */
    WIDEST_SMALL_BATCH_LOG2 = 5, /* twice that where a small image leaves accumulators free */
    WIDEST_COPY_BATCH_LOG2 = 3,

    /* A work unit is BATCH_PIXELS pixels, and its shape is given as the logarithm of its rows. */
    UNIT_PIXELS_LOG2 = 7,
    UNIT_2_BY_64 = 1,
    UNIT_4_BY_32 = 2,
    UNIT_8_BY_16 = 3,
    UNIT_16_BY_8 = 4, /* the tallest */
    NARROWEST_UNIT = 8,
    LINE_PIXELS = DMA_ALIGNMENT / 2,

    /* The planar engine's patch, in elements. */
    NARROWEST_PATCH_LOG2 = 4,
    NARROWEST_POOL_LOG2 = 5, /* as aurora-silicon/vane has it */
    USUAL_PATCH_AREA_LOG2 = 8,
    DIRECT_PE_CHANNELS = 4, /* of a tile, which aurora-silicon/vane leaves free for a result */
    WIDEST_PADDED_PATCH_LOG2 = 5, /* rows in L2 are padded only for patches up to a line wide */

    /* What is read from L2 together, and so should lie in different banks. These three sizes are
     * not published: they are the ones that give Apple's row strides. */
    PE_ROWS_AT_ONCE = 8,
    PE_RUN_BYTES = 2 * L2_ALIGNMENT,
    WINDOW_RUN_BYTES = 3 * L2_ALIGNMENT, /* of each row, for the cores under a window */
};

static bool is_small(int64_t height, int64_t width)
{
    return height <= SMALL_SIDE && width <= SMALL_SIDE;
}

struct convolution convolution_of_weight(const int64_t *dim, int rank, int64_t groups,
                                         int64_t stride)
{
    bool depthwise = groups > 1 && groups == dim[0];
    return (struct convolution){
        .out_channels = dim[0],
        .in_channels = dim[1],
        .groups = depthwise ? 1 : groups,
        .kernel_height = rank > 2 ? dim[2] : 1,
        .kernel_width = rank > 2 ? dim[3] : 1,
        .stride = stride,
        .depthwise = depthwise,
    };
}

struct kernel_layout convolution_layout(const struct chip *target, const struct convolution *c)
{
    int most_log2 = is_small(c->out_height, c->out_width) && !c->transposed && !c->shared
                        ? WIDEST_SMALL_BATCH_LOG2
                        : WIDEST_BATCH_LOG2;
    int64_t channels = c->out_channels / max64(c->groups, 1);
    int64_t each_core = ceil_div(channels, CORE_COUNT);
    int group_log2 = (int)min64(ceil_log2(each_core), most_log2); /* 14 a core is one batch of 16 */
    if (c->depthwise)
        group_log2 = 0;
    /* No record shows a short last batch in the sparse form. */
    while (c->stride == 2 && group_log2 > 0 && channels % (CORE_COUNT << group_log2))
        group_log2--;
    return (struct kernel_layout){
        .out_channels = c->out_channels,
        .in_channels = c->in_channels,
        .groups = c->groups,
        .kernel_height = (int)c->kernel_height,
        .kernel_width = (int)c->kernel_width,
        .cores_log2 = (int)min64(ceil_log2(channels), ALL_CORES_LOG2),
        .group_log2 = group_log2,
        .bias = c->bias,
        .table = c->table,
        .sparse_mask_bits = c->stride == 2 ? target->sparse_mask_bits : 0,
        .format = c->format,
        .scales = c->format != WEIGHT_FP16,
        .small_source = c->stride == 2 && is_small(c->out_height, c->out_width),
    };
}

static void set_unit(struct ne_config *ne, int64_t preferred, int64_t least, int64_t most)
{
    ne->unit_preferred = (uint32_t)preferred;
    ne->unit_min = (uint32_t)least;
    ne->unit_max = (uint32_t)most;
}

/* The shape of unit that the output's rows fill. A wide row is taken in
 * parts that divide it, if whole lines do. */
static int64_t unit_rows_log2(const struct task *task)
{
    int64_t width = task->out_width;
    if (width > BATCH_PIXELS && 2 * width % DMA_ALIGNMENT == 0)
        width &= -width;
    return task->out_height == 1
               ? 0
               : min64(max64(UNIT_PIXELS_LOG2 - ceil_log2(width), 0), UNIT_16_BY_8);
}

int64_t last_unit_rows_log2(const struct task *task)
{
    int64_t width = align_up(task->out_width, NARROWEST_UNIT);
    return task->out_height == 1 ? 0 : max64(UNIT_PIXELS_LOG2 - ceil_log2(width & -width), 0);
}

bool image_is_one_unit(int64_t height, int64_t width)
{
    return ceil_log2(height) + ceil_log2(max64(width, NARROWEST_UNIT)) <= UNIT_PIXELS_LOG2;
}

/* A row may be rounded up to as many as 64 pixels, which every unit but the widest divides. */
uint32_t least_unit_max(const struct task *task)
{
    return task->out_height > 1 && align_up(task->out_width, BATCH_PIXELS / 2) % BATCH_PIXELS;
}

static int64_t reach(int64_t outputs, int64_t stride, int64_t kernel, int64_t padding)
{
    return max64((outputs - 1) * stride + align_up(kernel, stride) - padding, 1);
}

int64_t columns_reached(const struct task *task)
{
    return reach(task->out_width, task->stride_x, task->kernel_width, task->pad_left);
}

int64_t rows_reached(const struct task *task)
{
    return reach(task->out_height, task->stride_y, task->kernel_height, task->pad_top);
}

static void divide_copy(const struct chip *target, struct task *task)
{
    struct ne_config *ne = &task->ne;
    bool transposed = task->ports[PORT_RESULT].transposed;
    bool transposes_row = transposed && task->out_height == 1;
    int64_t channels = max64(task->out_channels, transposed ? task->out_width : 1);
    ne->cores_log2 =
        transposes_row ? ALL_CORES_LOG2 : (uint32_t)min64(ceil_log2(channels), ALL_CORES_LOG2);
    if (transposed && !target->choices.deals_copies_in_groups && task->out_width <= SMALL_SIDE)
        ne->cores_log2 = (uint32_t)min64(ne->cores_log2, HALF_CORES_LOG2);
    bool is_plain = !transposed && ne->nonlinearity != NONLINEAR_TABLE;
    set_unit(ne, 0, 0, is_plain ? last_unit_rows_log2(task) : unit_rows_log2(task));
    if (transposed && !target->choices.deals_copies_in_groups && task->out_channels <= SMALL_SIDE &&
        task->out_width >= BATCH_PIXELS)
        set_unit(ne, UNIT_8_BY_16, min64(ceil_log2(task->out_height), UNIT_8_BY_16), UNIT_8_BY_16);
    if (!transposes_row || !target->choices.deals_copies_in_groups || task->out_channels == 1)
        return;

    int64_t group_log2 = min64(floor_log2(task->out_channels / CORE_COUNT), WIDEST_COPY_BATCH_LOG2);
    /* The more channels in a batch, the fewer rows in a unit. */
    int64_t unit = min64(UNIT_16_BY_8 - group_log2, UNIT_8_BY_16);
    ne->group_log2 = (uint32_t)group_log2;
    ne->unicast_channels = 1U << group_log2;
    ne->fill_low_cores_first = group_log2 > 0;
    set_unit(ne, unit, task->out_width == 1 ? unit : 0, unit);
}

/* Whether L2 has no room for a whole patch of every channel of a long row. */
static bool needs_half_patches(const struct task *task)
{
    return task->out_height == 1 && task->in_width > BATCH_PIXELS && !task->ne.unicast &&
           task_is_pointwise_in_width(task) &&
           (int64_t)task->in_channels * NE_PATCH_BYTES > SOURCE_BUDGET_BYTES;
}

static void divide_convolution(const struct chip *target, struct task *task)
{
    struct ne_config *ne = &task->ne;
    bool transposed = task->ports[PORT_RESULT].transposed;
    bool fits_kernel_memory = task->kernel.cores[0].size <= KERNEL_MEMORY_BYTES;
    bool constant = task->kernel.slot == SLOT_CONSTANTS;
    int64_t rows_log2 = unit_rows_log2(task);
    /* Sparse weights are laid out for one mode, which all tiles of their layer then have. */
    bool small = ne->sparse ? ne->small_source : is_small(task->out_height, task->out_width);

    if (constant && fits_kernel_memory && needs_half_patches(task)) {
        set_unit(ne, UNIT_2_BY_64, UNIT_2_BY_64, UNIT_2_BY_64);
    } else if (transposed && task->out_height == 1 && target->choices.marks_small_kernels) {
        ne->small_source = constant && fits_kernel_memory && task->out_width <= BATCH_PIXELS / 2;
    } else if (constant && small && (fits_kernel_memory || !transposed)) {
        ne->small_source = 1;
        set_unit(ne, UNIT_16_BY_8, UNIT_16_BY_8, UNIT_16_BY_8);
    } else if (transposed) {
        rows_log2 = min64(rows_log2, ceil_log2(task->out_height));
        set_unit(ne, rows_log2, rows_log2, rows_log2);
    } else if (ne->unicast) {
        set_unit(ne, 0, 0, rows_log2);
    } else if (task->kernel_width == 1 || task->in_channels == 1) {
        set_unit(ne, 0, 0, last_unit_rows_log2(task));
    } else {
        set_unit(ne, rows_log2, rows_log2, last_unit_rows_log2(task));
    }
}

/* A row that ends in part of a line, after several patches, as its neighbours do. */
static bool has_ragged_rows(const struct task *task)
{
    return task->out_height > 1 && task->out_width > NE_PATCH_BYTES / 2 &&
           2 * task->out_width % DMA_ALIGNMENT;
}

/* The planar engine takes such rows a line at a time, and gathers its results in L2. */
static bool takes_single_lines(const struct task *task)
{
    for (int port = 0; port < PORT_COUNT; port++)
        if (task->ports[port].transposed)
            return false;
    return !task_reduces(task) && task->type != TASK_PE_POOL && has_ragged_rows(task);
}

static void divide_planar(const struct chip *target, struct task *task)
{
    int64_t least_log2 = task->type == TASK_PE_POOL ? NARROWEST_POOL_LOG2 : NARROWEST_PATCH_LOG2;
    int64_t width_log2 =
        min64(max64(ceil_log2(task->out_width), least_log2), target->choices.patch_area_log2);
    if (takes_single_lines(task))
        width_log2 = ceil_log2(DMA_ALIGNMENT / 2);
    /* A patch goes beyond 256 elements only as one row, or where it is narrowest. */
    int64_t area_log2 = width_log2 == NARROWEST_PATCH_LOG2 ? target->choices.patch_area_log2
                                                           : USUAL_PATCH_AREA_LOG2;
    int64_t height_log2 = min64(max64(area_log2 - width_log2, 0), ceil_log2(task->out_height));
    task->pe.patch_width_log2 = (uint32_t)width_log2;
    task->pe.patch_height_log2 = (uint32_t)height_log2;
}

/* Whether the sources, in rows of `row` bytes, and the result can pass through L2 as one tile. */
static bool fits_as_one_tile(const struct task *task, int64_t row)
{
    struct extent out = {task->out_channels, task->out_height, task->out_width};
    int64_t result = result_is_buffered(task) ? out.height * buffered_strides(task, out).row
                                              : unbuffered_result_bytes(task);
    return task->in_height * row + max64(result, RESULT_RESERVE_BYTES) <= L2_BYTES;
}

/* When they do not all fit, rows that no two windows share pass through L2 a work unit at a time,
 * as in Apple's programs. Shared rows may be fetched again, so such an image has only two tiles. */
static void tile_rows(struct task *task)
{
    struct extent source = {task->in_channels, task->in_height, task->in_width};
    int64_t row = streamed_strides(task, source, false).depth + MOST_ROW_PADDING_BYTES;
    if (task->ports[PORT_RESULT].transposed || fits_as_one_tile(task, row))
        return;
    int64_t least = task->kernel_height == 1 ? 1 : ceil_div(task->out_height, 2);
    task->tile_height = (uint32_t)min64(align_up(least, 1 << task->ne.unit_max), task->out_height);
}

/* Likewise two sources of one shape pass a patch at a time. A sum in Apple's ResNet-50 has tiles of
 * whole patches, and github.com/aurora-silicon/vane, Vane/Pe.lean, allows tiles of any height. */
static void tile_planar_rows(struct task *task)
{
    for (int port = 0; port < PORT_COUNT; port++)
        if (task->ports[port].transposed || task->ports[port].broadcast)
            return;
    struct extent source = {task->in_channels, task->in_height, task->in_width};
    if (!fits_as_one_tile(task, 2 * (int64_t)streamed_strides(task, source, false).row))
        task->tile_height = (uint32_t)min64(1 << task->pe.patch_height_log2, task->out_height);
}

void task_divide_work(const struct chip *target, struct task *task)
{
    task->tile_height = task->out_height;
    if (task->type != TASK_NE) {
        divide_planar(target, task);
        if (task->type == TASK_PE_BINARY)
            tile_planar_rows(task);
        return;
    }
    (task->ne.implicit_kernel ? divide_copy : divide_convolution)(target, task);
    task->ne.unit_max = (uint32_t)max64(task->ne.unit_max, least_unit_max(task));
    if (!task->ne.implicit_kernel)
        tile_rows(task);
}

int64_t streamed_rows(const struct task *task, int64_t height)
{
    if (task->tile_height >= task->out_height)
        return height;
    int64_t shared = max64((int64_t)task->kernel_height - task->stride_y, 0);
    return (int64_t)task->tile_height * task->stride_y + shared;
}

bool task_is_pointwise_in_width(const struct task *task)
{
    return task->kernel_width == 1 && task->stride_x == 1;
}

/* The least stride from `bytes` up at which the first `run` bytes of that many successive rows
 * are all in different banks. */
static int64_t bank_free_stride(int64_t bytes, int64_t rows, int64_t run)
{
    for (int64_t stride = bytes;; stride += L2_ALIGNMENT) {
        bool collides = false;
        for (int64_t row = 1; row < rows; row++) {
            int64_t apart = row * stride % BANK_SPAN_BYTES;
            collides |= apart < run || apart > BANK_SPAN_BYTES - run;
        }
        if (!collides)
            return stride;
    }
}

int64_t padded_row_stride(const struct task *task, int64_t bytes)
{
    const struct ne_config *ne = &task->ne;
    if (task->type != TASK_NE)
        return bank_free_stride(bytes, PE_ROWS_AT_ONCE, PE_RUN_BYTES);

    /* The cores read a unit's rows together, and a bank more of each than it is wide. */
    int64_t rows_log2 = ne->unit_min || task->in_height == 1 ? ne->unit_min : ne->unit_max;
    if (rows_log2 < UNIT_4_BY_32)
        return bytes;
    int64_t run = (NE_PATCH_BYTES >> rows_log2) + L2_ALIGNMENT;
    if (ne->small_source ? task->stride_x == 1 : !task_is_pointwise_in_width(task))
        run = WINDOW_RUN_BYTES;
    return bank_free_stride(bytes, INT64_C(1) << rows_log2, run);
}

int64_t staged_stride(int64_t width)
{
    return L2_ALIGNMENT * (ceil_div(2 * width, L2_ALIGNMENT) | 1);
}

/* What a channel's row of the cores' work unit takes in L2. */
static int64_t unit_bytes(const struct task *task)
{
    return max64(NE_PATCH_BYTES >> task->ne.unit_min, DMA_ALIGNMENT);
}

static struct strides strides_of_channels(const struct task *task, int64_t channels,
                                          int64_t channel)
{
    int64_t depth = channels * channel;
    bool padded = task->type == TASK_NE || task->pe.patch_width_log2 <= WIDEST_PADDED_PATCH_LOG2;
    int64_t row = min64(padded ? padded_row_stride(task, depth) : depth, INT32_MAX);
    depth = min64(depth, INT32_MAX);
    return (struct strides){(uint32_t)channel, (uint32_t)row, (uint32_t)depth, (uint32_t)depth};
}

struct strides streamed_strides(const struct task *task, struct extent extent, bool whole)
{
    bool planar = task->type != TASK_NE;
    int64_t channel = align_up(2 * extent.width, L2_ALIGNMENT);
    /* A transposed source is stored whole: its width is not the patch's. So is a pool's. */
    bool in_patches = !whole && task->type != TASK_PE_POOL && extent.width == task->in_width;
    if (in_patches && planar)
        channel = min64(channel, 2 << task->pe.patch_width_log2);
    else if (in_patches && task_is_pointwise_in_width(task))
        channel = min64(channel, unit_bytes(task));
    return strides_of_channels(task, extent.channels, channel);
}

static bool ends_within_a_later_line(int64_t elements)
{
    return 2 * elements > DMA_ALIGNMENT && 2 * elements % DMA_ALIGNMENT;
}

bool unit_splits_line(const struct task *task, int64_t rows_log2)
{
    const struct port *result = &task->ports[PORT_RESULT];
    int64_t pixels = (BATCH_PIXELS >> rows_log2) * max64(result->dma.interleave, 1);
    return !result->transposed && pixels < min64(LINE_PIXELS, task->out_width);
}

bool patch_ends_in_three_quarters(const struct task *task)
{
    return !task_reduces(task) && 1 << task->pe.patch_width_log2 == LINE_PIXELS &&
           task->out_width > LINE_PIXELS &&
           align_up(task->out_width, NARROWEST_UNIT) % LINE_PIXELS == 3 * LINE_PIXELS / 4;
}

bool transposes_narrow_rows(const struct task *task)
{
    return task->ne.implicit_kernel && task->ports[PORT_RESULT].transposed &&
           task->out_channels > CORE_COUNT / 2 && task->out_channels <= CORE_COUNT &&
           task->out_width < LINE_PIXELS && task->ne.unit_min == 0;
}

bool result_is_buffered(const struct task *task)
{
    if (task->type != TASK_NE)
        return takes_single_lines(task) || patch_ends_in_three_quarters(task);
    if (task->ne.implicit_kernel && task->ports[PORT_RESULT].transposed)
        return ends_within_a_later_line(task->out_channels) ||
               ends_within_a_later_line(task->out_width) || transposes_narrow_rows(task);
    return unit_splits_line(task, task->ne.unit_max);
}

/* The cores gather whole lines of each channel, as many as their preferred unit is wide. */
struct strides buffered_strides(const struct task *task, struct extent extent)
{
    bool transposed = task->ports[PORT_RESULT].transposed;
    if (task->type != TASK_NE || transposed)
        return streamed_strides(task, extent, transposed);
    int64_t channel = min64(align_up(2 * extent.width, DMA_ALIGNMENT), unit_bytes(task));
    return strides_of_channels(task, extent.channels, channel);
}

int64_t unbuffered_result_bytes(const struct task *task)
{
    if (task->type == TASK_NE)
        return RESULT_RESERVE_BYTES;
    const struct port *result = &task->ports[PORT_RESULT];
    int64_t channels = task_reduces(task) || result->transposed
                           ? 1
                           : min64(task->out_channels, DIRECT_PE_CHANNELS);
    return max64(RESULT_RESERVE_BYTES, task->tile_height * max64(channels, result->dma.interleave) *
                                           (2 << task->pe.patch_width_log2));
}
