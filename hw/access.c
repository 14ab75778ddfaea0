/* The bytes that a task's ports touch, in L2 and in memory. A task may hold any values here. */
#include "hw/access.h"

/* Far beyond any buffer, yet a few of them can be added. */
#define HUGE_BYTES (INT64_C(1) << 56)

enum {
    UNBUFFERED_RESERVE_BYTES = 256 * 1024,
    UNBUFFERED_CHANNEL_BYTES = 512,
    OVERLAP_STEPS = 4096,
};

static int64_t product(int64_t a, int64_t b)
{
    int64_t result;
    return __builtin_mul_overflow(a, b, &result) ? HUGE_BYTES : min64(result, HUGE_BYTES);
}

static int64_t power_of_two(uint32_t exponent)
{
    return INT64_C(1) << min64(exponent, 32);
}

static struct port_shape result_shape(const struct task *task)
{
    struct port_shape shape = {port_outer_count(task, PORT_RESULT), task->out_channels, 1, 1};
    if (!task_reduces(task)) {
        shape.height = product(task->out_height, task->outputs_y);
        shape.width = product(task->out_width, task->outputs_x);
    }
    return shape;
}

static struct port_shape source_shape(const struct task *task, enum port_index port)
{
    uint32_t broadcast = task->ports[port].broadcast;
    struct port_shape shape = {
        .groups = port_outer_count(task, port),
        .channels = broadcast & BROADCAST_C ? 1 : task->in_channels,
        .height = broadcast & BROADCAST_H ? 1 : task->in_height,
        .width = broadcast & BROADCAST_W ? 1 : task->in_width,
    };
    if (port == PORT_SOURCE2 && task->type == TASK_PE_GAIN_OFFSET) {
        shape.height = 2;
        shape.width = 1;
    }
    return shape;
}

struct port_shape port_shape(const struct task *task, enum port_index port)
{
    struct port_shape shape = port == PORT_RESULT ? result_shape(task) : source_shape(task, port);
    if (task->ports[port].transposed)
        return (struct port_shape){shape.groups, shape.width, shape.height, shape.channels};
    return shape;
}

bool port_passes_through(const struct task *task, enum port_index port)
{
    const struct port *p = &task->ports[port];
    if (p->l2.type == L2_KEPT)
        return port == PORT_RESULT && task->groups > 1 && p->l2.strides.group == 0;
    return p->l2.type == L2_STREAMED || p->l2.type == L2_QUEUED;
}

struct region region_of_range(int64_t base, int64_t bytes)
{
    return (struct region){.base = base, .run = bytes, .counts = {1, 1, 1}};
}

static void add_axis(struct region *region, int64_t count, int64_t stride)
{
    if (count <= 1)
        return;
    int at = REGION_AXES - 1;
    for (; at > 0 && (region->counts[at - 1] == 1 || region->strides[at - 1] < stride); at--) {
        region->counts[at] = region->counts[at - 1];
        region->strides[at] = region->strides[at - 1];
    }
    region->counts[at] = count;
    region->strides[at] = stride;
}

static struct region strided_region(const struct task *task, int64_t base, int64_t run,
                                    struct port_shape shape, const struct strides *strides)
{
    struct region region = region_of_range(base, run);
    add_axis(&region, shape.groups, *outer_stride(task, strides));
    add_axis(&region, shape.channels, strides->channel);
    add_axis(&region, shape.height, strides->row);
    /* Runs that follow each other with no gap are one longer run. */
    for (int i = REGION_AXES - 1; i >= 0; i--) {
        if (region.counts[i] == 1)
            continue;
        if (region.strides[i] != region.run)
            break;
        region.run = product(region.run, region.counts[i]);
        region.counts[i] = 1;
        region.strides[i] = 0;
    }
    return region;
}

int64_t region_end(const struct region *region)
{
    int64_t end = region->base + region->run;
    for (int i = 0; i < REGION_AXES; i++)
        end += product(region->counts[i] - 1, region->strides[i]);
    return end;
}

/* The first step along the outermost axis. */
static struct region first_slice(const struct region *region)
{
    return (struct region){
        .base = region->base,
        .run = region->run,
        .counts = {region->counts[1], region->counts[2], 1},
        .strides = {region->strides[1], region->strides[2], 0},
    };
}

/* Steps along the outermost axis of one region, over the slices that reach the other's span. */
static bool search_overlap(const struct region *a, const struct region *b, int64_t *steps)
{
    if (a->base >= region_end(b) || b->base >= region_end(a))
        return false;
    if (a->counts[0] == 1 && b->counts[0] == 1)
        return true;
    if (a->counts[0] == 1 || (b->counts[0] > 1 && b->strides[0] > a->strides[0]))
        return search_overlap(b, a, steps);

    struct region slice = first_slice(a);
    int64_t stride = a->strides[0];
    if (stride == 0)
        return search_overlap(&slice, b, steps);
    int64_t count = a->counts[0];
    struct region other = *b;
    if (b->counts[0] > 1 && b->strides[0] == stride) {
        /* With equal strides only the difference of the two indices matters. */
        other = first_slice(b);
        slice.base -= product(b->counts[0] - 1, stride);
        count += b->counts[0] - 1;
    }
    int64_t skipped = max64(0, (other.base - region_end(&slice)) / stride);
    slice.base += skipped * stride;
    for (int64_t i = skipped; i < count && slice.base < region_end(&other); i++) {
        if (--*steps < 0 || search_overlap(&slice, &other, steps))
            return true;
        slice.base += stride;
    }
    return false;
}

bool regions_overlap(const struct region *a, const struct region *b)
{
    int64_t steps = OVERLAP_STEPS;
    return a->run > 0 && b->run > 0 && search_overlap(a, b, &steps);
}

static int64_t row_bytes(const struct task *task, enum port_index port, int64_t width)
{
    return product(width, port_holds_bytes(task, port) ? 1 : 2);
}

/* The sizes that explain the waits in Apple's programs: a column of patches for the PE, and a
 * work unit for each channel of a batch for the NE. */
static struct region unbuffered_region(const struct task *task)
{
    const struct port *port = &task->ports[PORT_RESULT];
    int64_t bytes;
    if (task->type == TASK_NE) {
        int64_t batch =
            product(power_of_two(task->ne.cores_log2), power_of_two(task->ne.group_log2));
        bytes = product(batch, UNBUFFERED_CHANNEL_BYTES);
    } else {
        bytes = product(2 * power_of_two(task->pe.patch_width_log2), task->tile_height);
        bytes = product(bytes, max64(port->dma.interleave, 1));
    }
    int64_t room = max64(L2_BYTES - (int64_t)port->l2.base, UNBUFFERED_RESERVE_BYTES);
    return region_of_range(port->l2.base, align_up(min64(bytes, room), L2_ALIGNMENT));
}

/* The most input rows under one tile. Padding takes no room: for an image of two tiles, Apple puts
 * the result right after rows that leave it out. */
static int64_t tile_source_rows(const struct task *task)
{
    int64_t height = task->tile_height;
    if (height == 0)
        return 0;
    int64_t window = product(height - 1, task->stride_y) + task->kernel_height;
    int64_t most = 0;
    /* Once a tile starts inside the image, no later one has more. */
    for (int64_t tile = 0; tile <= task->pad_top && tile * height < task->out_height; tile++) {
        int64_t top = product(tile * height, task->stride_y) - task->pad_top;
        most = max64(most, min64(top + window, task->in_height) - max64(top, 0));
    }
    return most;
}

struct region port_l2_region(const struct task *task, enum port_index port)
{
    const struct port *p = &task->ports[port];
    if (port == PORT_RESULT && p->l2.unbuffered)
        return unbuffered_region(task);

    struct port_shape shape = port_shape(task, port);
    int64_t run = align_up(row_bytes(task, port, shape.width), L2_ALIGNMENT);
    if (port_passes_through(task, port)) {
        /* One group at a time, a tile high, and as wide as the channel stride allows. */
        if (!task_has_depth(task))
            shape.groups = 1;
        run = min64(run, max64(p->l2.strides.channel, L2_ALIGNMENT));
        int64_t rows = port == PORT_RESULT ? task->tile_height : tile_source_rows(task);
        bool is_gain_offset = port == PORT_SOURCE2 && task->type == TASK_PE_GAIN_OFFSET;
        if (task->tile_height < task->out_height && !is_gain_offset)
            shape.height = min64(shape.height, rows);
    }
    return strided_region(task, p->l2.base, run, shape, &p->l2.strides);
}

/* github.com/aurora-silicon/vane, Vane/Pe.lean, reserves a tile of up to four channels, with rows
 * of a patch or a line, and at least 2 KiB. On older chips that much would call for waits that
 * Apple's programs lack. */
int64_t direct_result_room(const struct chip *target, const struct task *task)
{
    enum { CHANNELS = 4, LEAST_BYTES = 2048 };
    if (!target->ordering.needs_finished_tasks || task->type == TASK_NE)
        return 0;
    int64_t width = task_reduces(task) ? 1 : task->out_width;
    int64_t row = min64(align_up(2 * width, L2_ALIGNMENT),
                        max64(2 * power_of_two(task->pe.patch_width_log2), DMA_ALIGNMENT));
    int64_t bytes = min64(task->out_channels, CHANNELS) * product(row, task->tile_height);
    return align_up(max64(bytes, LEAST_BYTES), DMA_ALIGNMENT);
}

struct region port_l2_room(const struct chip *target, const struct task *task, enum port_index port)
{
    struct region region = port_l2_region(task, port);
    if (port == PORT_RESULT && task->ports[port].l2.unbuffered)
        region.run = max64(region.run, direct_result_room(target, task));
    return region;
}

struct region port_memory_region(const struct task *task, enum port_index port)
{
    const struct port *p = &task->ports[port];
    struct port_shape shape = port_shape(task, port);
    int64_t interleave = max64(p->dma.interleave, 1);
    int64_t run = product(row_bytes(task, port, shape.width), interleave);
    shape.channels = ceil_div(shape.channels, interleave);
    return strided_region(task, p->dma.offset, align_up(run, DMA_ALIGNMENT), shape,
                          &p->dma.strides);
}

struct region kernel_region(const struct task *task)
{
    int64_t first = HUGE_BYTES;
    int64_t end = 0;
    for (size_t i = 0; i < CORE_COUNT; i++) {
        const struct core_stream *core = &task->kernel.cores[i];
        if (core->enabled) {
            first = min64(first, core->offset);
            end = max64(end, (int64_t)core->offset + core->size);
        }
    }
    first = min64(first, end);
    if (end > 0)
        end += (task_stream_rounds(task) - 1) * task->kernel.round_stride;
    return region_of_range(first, end - first);
}
