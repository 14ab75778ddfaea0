/* The layout of a core's weight stream: [table] [palette] then for each batch [scales] [biases]
 * weights, with the weights as [input][y][x][output]. The compiler's passes, the packer and the
 * checks all take it from here.
 *
 * Whole rounds, and a last round of half the width, reproduce the hashes of Apple's constants.
 * Other widths follow allbilly/ane, whose whisper programs have batches of 14 and 10 channels.
 * An uneven last round gives the sizes that Apple has for 24 and for 1000 outputs. */
#include "hw/stream.h"

enum { NOTCH_HALF_WIDTH_BYTES = 16 * 1024, LEAST_SLOTS = 2, LEAST_SMALL_SOURCE_SLOTS = 4 };

struct kernel_layout task_kernel_layout(const struct chip *target, const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    enum weight_format format;
    return (struct kernel_layout){
        .out_channels = (int64_t)task->out_channels * task->groups,
        .in_channels = ne->unicast ? ne->unicast_channels : task->in_channels,
        .groups = task->groups,
        .kernel_height = (int)task->kernel_height,
        .kernel_width = (int)task->kernel_width,
        .cores_log2 = (int)ne->cores_log2,
        .group_log2 = (int)ne->group_log2,
        .bias = ne->has_bias_rows,
        .table = ne->nonlinearity == NONLINEAR_TABLE && !task->kernel.table_enabled,
        .sparse_mask_bits = ne->sparse ? target->sparse_mask_bits : 0,
        .format = task_weight_format(task, &format) ? format : WEIGHT_FP16,
        .small_source = ne->sparse && ne->small_source,
        .scales = ne->has_scale_rows,
    };
}

int sparse_tap_count(const struct kernel_layout *layout)
{
    return (int)(align_up(layout->kernel_height, 2) * align_up(layout->kernel_width, 2));
}

int64_t sparse_slots_per_tap(const struct kernel_layout *layout, int64_t channels)
{
    return max64(channels, layout->small_source ? LEAST_SMALL_SOURCE_SLOTS : LEAST_SLOTS);
}

/* Taps are ordered by phase (y % 2, x % 2), then by (y / 2, x / 2). */
int sparse_tap(const struct kernel_layout *layout, int index)
{
    int phase_taps = sparse_tap_count(layout) / 4;
    int phase_width = (layout->kernel_width + 1) / 2;
    int phase = index / phase_taps;
    int y = index % phase_taps / phase_width * 2 + phase / 2;
    int x = index % phase_width * 2 + phase % 2;
    return y < layout->kernel_height && x < layout->kernel_width ? y * layout->kernel_width + x
                                                                 : -1;
}

int64_t batch_head_bytes(const struct kernel_layout *layout, int64_t channels)
{
    return (layout->scales ? SCALE_BYTES * channels : 0) +
           (layout->bias ? BIAS_BYTES * channels : 0) +
           (layout->sparse_mask_bits ? SPARSE_COUNT_BYTES : 0);
}

int64_t batch_weight_bytes(const struct kernel_layout *layout, int64_t channels, int64_t inputs)
{
    int64_t taps = (int64_t)layout->kernel_height * layout->kernel_width;
    int64_t bytes = weight_format_bytes(layout->format, channels * inputs * taps);
    if (!layout->sparse_mask_bits)
        return bytes;
    int64_t slots = inputs * sparse_tap_count(layout) * sparse_slots_per_tap(layout, channels);
    return bytes + align_up(slots, layout->sparse_mask_bits) / 8;
}

static int64_t batch_bytes(const struct kernel_layout *layout, int64_t channels)
{
    return batch_head_bytes(layout, channels) +
           batch_weight_bytes(layout, channels, layout->in_channels);
}

static int64_t group_channels(const struct kernel_layout *layout)
{
    return layout->out_channels / max64(layout->groups, 1);
}

static int64_t whole_rounds(const struct kernel_layout *layout)
{
    return group_channels(layout) >> (layout->cores_log2 + layout->group_log2);
}

static int64_t channels_left(const struct kernel_layout *layout)
{
    return group_channels(layout) % (INT64_C(1) << (layout->cores_log2 + layout->group_log2));
}

static int64_t group_batch_count(const struct kernel_layout *layout, int core)
{
    if (core >= 1 << layout->cores_log2)
        return 0;
    return whole_rounds(layout) + (core < channels_left(layout));
}

int64_t stream_batch_count(const struct kernel_layout *layout, int core)
{
    return max64(layout->groups, 1) * group_batch_count(layout, core);
}

/* As if the stream were that of one group, without a table. */
static struct stream_batch group_batch(const struct kernel_layout *layout, int core, int64_t index)
{
    int64_t cores = INT64_C(1) << layout->cores_log2;
    int64_t group = INT64_C(1) << layout->group_log2;
    int64_t round = index < whole_rounds(layout) ? cores * group : channels_left(layout);
    int64_t channels = round / cores + (core < round % cores);
    return (struct stream_batch){
        .first_channel =
            index * cores * group + core * (round / cores) + min64(core, round % cores),
        .channels = channels,
        .offset = index * batch_bytes(layout, group),
        .bytes = batch_bytes(layout, channels),
    };
}

struct stream_batch stream_batch(const struct kernel_layout *layout, int core, int64_t index)
{
    int64_t count = max64(group_batch_count(layout, core), 1);
    int64_t group = index / count;
    struct stream_batch batch = group_batch(layout, core, index % count);
    struct stream_batch last = group_batch(layout, core, count - 1);
    batch.first_channel += group * group_channels(layout);
    batch.offset += (layout->table ? TABLE_BYTES : 0) +
                    weight_format_palette_bytes(layout->format) +
                    group * align_up(last.offset + last.bytes, DMA_ALIGNMENT);
    return batch;
}

int64_t stream_bytes(const struct kernel_layout *layout, int core)
{
    int64_t count = stream_batch_count(layout, core);
    if (count == 0)
        return 0;
    struct stream_batch last = stream_batch(layout, core, count - 1);
    return align_up(last.offset + last.bytes, DMA_ALIGNMENT);
}

int64_t stream_notch_distance(int64_t bytes)
{
    int64_t nearest = max64((bytes + MIB / 2) / MIB, 1) * MIB;
    return max64(bytes - nearest, nearest - bytes);
}

bool stream_in_notch(int64_t bytes)
{
    return stream_notch_distance(bytes) < NOTCH_HALF_WIDTH_BYTES;
}
