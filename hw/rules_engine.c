/* The rules for what a task computes: its sizes, the engines' modes, and the weights it reads. */
#include "hw/rule.h"
#include "hw/weight_format.h"

enum {
    MAX_STRIDE = 2,
    MAX_PADDING = 31,
    MAX_DOUBLED_KERNEL_WIDTH = 15,
    MAX_CORES_LOG2 = 4,
    MAX_GROUP_LOG2 = 5,
    MIN_PATCH_WIDTH_LOG2 = 4,
    MAX_PATCH_WIDTH_LOG2 = 9,
    MAX_PATCH_HEIGHT_LOG2 = 5,
};

static const uint32_t *check_type(const struct rule_subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->type <= TASK_PE_BINARY_REDUCE, t->type);
    return NULL;
}

static const uint32_t *check_extents(const struct rule_subject *s)
{
    const struct task *t = s->task;
    return OUTSIDE({&t->in_width, 1, MAX_EXTENT}, {&t->in_height, 1, MAX_EXTENT},
                   {&t->out_width, 1, MAX_EXTENT}, {&t->out_height, 1, MAX_EXTENT},
                   {&t->in_channels, 1, MAX_CHANNELS}, {&t->out_channels, 1, MAX_CHANNELS},
                   {&t->groups, 1, MAX_GROUPS});
}

static const uint32_t *check_depth(const struct rule_subject *s)
{
    const struct task *t = s->task;
    bool may_be_deep = t->groups == 1 && (t->type != TASK_NE || t->ne.implicit_kernel);
    return OUTSIDE({&t->in_depth, 1, may_be_deep ? MAX_EXTENT : 1},
                   {&t->out_depth, t->in_depth, t->in_depth},
                   {&t->depth_kernel, DEPTH_KERNEL_PLAIN, DEPTH_KERNEL_PLAIN});
}

static const uint32_t *check_tile_height(const struct rule_subject *s)
{
    return OUTSIDE({&s->task->tile_height, 1, s->task->out_height});
}

static const uint32_t *check_formats(const struct rule_subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->in_format == FORMAT_FP16 || (t->in_format == FORMAT_UINT8 && t->type == TASK_NE),
            t->in_format);
    REQUIRE(t->out_format == FORMAT_FP16 || (t->out_format == FORMAT_UINT8 && t->type == TASK_NE),
            t->out_format);
    REQUIRE(t->second_format == FORMAT_FP16 || !task_uses_port(t, PORT_SOURCE2), t->second_format);
    return NULL;
}

static const uint32_t *check_window(const struct rule_subject *s)
{
    const struct task *t = s->task;
    uint32_t widest = t->outputs_x > t->outputs_y ? MAX_DOUBLED_KERNEL_WIDTH : MAX_KERNEL_EXTENT;
    uint32_t upsampling = t->type == TASK_NE && t->ne.unicast && t->stride_y == 1 ? 2 : 1;
    return OUTSIDE({&t->stride_x, 1, MAX_STRIDE}, {&t->stride_y, 1, MAX_STRIDE},
                   {&t->outputs_y, 1, upsampling},
                   {&t->outputs_x, t->outputs_y, t->outputs_y > 1 ? t->outputs_y : t->stride_x},
                   {&t->kernel_width, 1, widest}, {&t->kernel_height, 1, MAX_PADDING},
                   {&t->pad_left, 0, MAX_PADDING}, {&t->pad_top, 0, MAX_PADDING});
}

static const uint32_t *check_output_size(const struct rule_subject *s)
{
    const struct task *t = s->task;
    REQUIRE((t->out_width - 1) * t->stride_x + t->kernel_width <=
                t->pad_left + t->in_width + MAX_PADDING,
            t->out_width);
    REQUIRE((t->out_height - 1) * t->stride_y + t->kernel_height <=
                t->pad_top + t->in_height + MAX_PADDING,
            t->out_height);
    return NULL;
}

static const uint32_t *check_unused_features(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct ne_config *ne = &t->ne;
    for (size_t i = 0; i < SPARE_STREAM_COUNT; i++)
        REQUIRE(!t->kernel.spares[i].enabled, t->kernel.spares[i].enabled);
    REQUIRE(task_stream_rounds(t) == 1 || (t->groups == 1 && t->kernel.slot != SLOT_CONSTANTS &&
                                           t->kernel.round_stride % DMA_ALIGNMENT == 0),
            t->kernel.round_stride);
    return OUTSIDE({&t->input_relu, 0, t->type != TASK_NE},
                   {&t->second_relu, 0, task_uses_port(t, PORT_SOURCE2)},
                   {&t->padding_mode, 0, t->outputs_y > 1 ? PADDING_EDGE : PADDING_LOWEST},
                   {&t->header.exceptions, 0, 0}, {&t->header.debug_exceptions, 0, 0},
                   {&ne->palette, 0, !ne->implicit_kernel}, {&ne->mode_bit_18, 0, t->outputs_y > 1},
                   {&ne->feeds_queue, 0, t->ports[PORT_RESULT].l2.type == L2_QUEUED},
                   {&ne->kernel_reuse, 0, 0}, {&ne->has_matrix_bias, 0, 0},
                   {&ne->has_scale_rows, 0,
                    !ne->implicit_kernel && (ne->palette || ne->kernel_format == FORMAT_INT8)},
                   {&ne->matrix_bias, 0, 0}, {&ne->bias_shift, 0, 0}, {&ne->scale_shift, 0, 0});
}

static const uint32_t *check_chip_features(const struct rule_subject *s)
{
    return s->target->rules.check_features(s->task);
}

static const uint32_t *check_pe_shape(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if (t->type == TASK_NE || t->type == TASK_PE_POOL)
        return NULL;
    return OUTSIDE({&t->out_width, t->in_width, t->in_width},
                   {&t->out_height, t->in_height, t->in_height},
                   {&t->out_channels, t->in_channels, t->in_channels}, {&t->kernel_width, 1, 1},
                   {&t->kernel_height, 1, 1}, {&t->stride_x, 1, 1}, {&t->stride_y, 1, 1},
                   {&t->pad_left, 0, 0}, {&t->pad_top, 0, 0});
}

/* The limits are those of aurora-silicon/vane, which runs pools on later chips. */
static const uint32_t *check_pool(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct port *source = &t->ports[PORT_SOURCE1];
    if (t->type != TASK_PE_POOL)
        return NULL;
    REQUIRE((t->out_width - 1) * t->stride_x < t->pad_left + t->in_width, t->out_width);
    REQUIRE((t->out_height - 1) * t->stride_y < t->pad_top + t->in_height, t->out_height);
    return OUTSIDE({&t->kernel_width, 1, MAX_POOL_EXTENT}, {&t->kernel_height, 1, MAX_POOL_EXTENT},
                   {&t->pad_left, 0, t->kernel_width - 1}, {&t->pad_top, 0, t->kernel_height - 1},
                   {&t->out_channels, t->in_channels, t->in_channels}, {&t->outputs_x, 1, 1},
                   {&t->pe.reduction, PE_REDUCE_MAX, PE_REDUCE_MAX}, {&source->broadcast, 0, 0},
                   {&source->transposed, 0, 0}, {&t->ports[PORT_RESULT].transposed, 0, 0});
}

static const uint32_t *check_pe_mode(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct pe_config *pe = &t->pe;
    if (t->type == TASK_NE)
        return NULL;
    bool has_second = pe->second == PE_SECOND_PLAIN || pe->second == PE_SECOND_NEGATED;
    REQUIRE(task_uses_port(t, PORT_SOURCE2) ? has_second : pe->second == PE_SECOND_NONE,
            pe->second);
    REQUIRE(pe->reduction == PE_REDUCE_SUM ||
                (pe->reduction == PE_REDUCE_MAX && (task_reduces(t) || t->type == TASK_PE_POOL)),
            pe->reduction);
    REQUIRE(pe->absolute_bits == 0 || (pe->absolute_bits == 3 && pe->absolute), pe->absolute_bits);
    return OUTSIDE({&pe->operation, 0, PE_SQUARED_SUM},
                   {&pe->finish, 0, task_reduces(t) ? PE_FINISH_SQRT : PE_FINISH_NONE});
}

static const uint32_t *check_patch(const struct rule_subject *s)
{
    const struct pe_config *pe = &s->task->pe;
    if (s->task->type == TASK_NE)
        return OUTSIDE({&pe->patch_width_log2, 0, 0}, {&pe->patch_height_log2, 0, 0});
    return OUTSIDE({&pe->patch_width_log2, MIN_PATCH_WIDTH_LOG2, MAX_PATCH_WIDTH_LOG2},
                   {&pe->patch_height_log2, 0, MAX_PATCH_HEIGHT_LOG2});
}

static const uint32_t *check_ne_mode(const struct rule_subject *s)
{
    const struct ne_config *ne = &s->task->ne;
    if (s->task->type != TASK_NE)
        return NULL;
    REQUIRE(ne->operation == NE_MAC || (ne->operation >= NE_MULTIPLY && ne->operation <= NE_BYPASS),
            ne->operation);
    REQUIRE(ne->operation == NE_MAC || ne->implicit_kernel, ne->implicit_kernel);
    REQUIRE(ne->multiplies == (ne->operation == NE_MULTIPLY), ne->multiplies);
    enum weight_format format;
    REQUIRE(ne->implicit_kernel || task_weight_format(s->task, &format), ne->kernel_format);
    uint32_t point =
        ne->implicit_kernel || ne->kernel_format == FORMAT_FP16 ? FP16_BINARY_POINT : 0;
    REQUIRE(ne->binary_point == point || (ne->binary_point == 0 && ne->implicit_kernel),
            ne->binary_point);
    REQUIRE(s->task->kernel.sparse == ne->sparse, s->task->kernel.sparse);
    return OUTSIDE({&ne->nonlinearity, 0, NONLINEAR_TABLE}, {&ne->mode_bit_20, 1, 1});
}

static const uint32_t *check_cores(const struct rule_subject *s)
{
    const struct ne_config *ne = &s->task->ne;
    return OUTSIDE({&ne->cores_log2, 0, MAX_CORES_LOG2}, {&ne->group_log2, 0, MAX_GROUP_LOG2});
}

static const uint32_t *check_unicast(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if (t->type != TASK_NE)
        return NULL;
    bool sums_all = t->ne.operation == NE_MAC && t->out_channels == 1;
    REQUIRE(t->ne.unicast || !t->ne.implicit_kernel || sums_all, t->ne.unicast);
    /* A copy that deals several channels to a core in each batch counts those of the batch. */
    int64_t per_output = t->ne.unicast_channels;
    if (t->ne.implicit_kernel && per_output == 1 << t->ne.group_log2 &&
        t->in_channels == t->out_channels)
        per_output = 1;
    REQUIRE(!t->ne.unicast || t->in_channels == t->out_channels * per_output,
            t->ne.unicast_channels);
    return NULL;
}

/* A lower bound: a short last batch may be spread over more. */
static int64_t working_cores(const struct task *t)
{
    return min64(1 << t->ne.cores_log2, ceil_div(t->out_channels, 1 << t->ne.group_log2));
}

static bool reads_weights(const struct task *t)
{
    return t->type == TASK_NE && (!t->ne.implicit_kernel || t->ne.has_bias_rows);
}

static bool reads_table(const struct task *t)
{
    return t->type == TASK_NE && t->ne.nonlinearity == NONLINEAR_TABLE;
}

static bool table_heads_streams(const struct rule_subject *s)
{
    return reads_table(s->task) && !s->task->kernel.table_enabled;
}

static const uint32_t *check_kernel_dma(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct kernel_dma *k = &t->kernel;
    bool needs_streams = reads_weights(t) || table_heads_streams(s);
    REQUIRE(k->enabled == (reads_weights(t) || reads_table(t)), k->enabled);
    REQUIRE(k->bound == needs_streams, k->bound);
    bool is_lone = reads_table(t) && !reads_weights(t);
    REQUIRE(k->table_enabled ? reads_table(t) : !is_lone || !s->target->has_table_channel,
            k->table_enabled);
    REQUIRE(k->table_bound == k->table_enabled, k->table_bound);
    for (int i = 0; i < CORE_COUNT; i++) {
        if (!needs_streams || i >= 1 << t->ne.cores_log2)
            REQUIRE(!k->cores[i].enabled, k->cores[i].enabled);
        else if (i < working_cores(t))
            REQUIRE(k->cores[i].enabled, k->cores[i].enabled);
    }
    return NULL;
}

static const uint32_t *check_stream_sizes(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct kernel_dma *k = &t->kernel;
    REQUIRE(!k->table_enabled || k->table_size == TABLE_BYTES, k->table_size);
    int64_t table_bytes = table_heads_streams(s) ? TABLE_BYTES : 0;
    int64_t total = 0;
    for (const struct core_stream *core = k->cores; core < k->cores + CORE_COUNT; core++) {
        if (!core->enabled)
            continue;
        REQUIRE(core->size > 0 && core->size >= table_bytes, core->size);
        total += core->size - table_bytes;
    }
    if (!reads_weights(t))
        return NULL;
    int64_t needed = t->ne.has_bias_rows ? BIAS_BYTES * (int64_t)t->out_channels : 0;
    needed += t->ne.has_scale_rows ? SCALE_BYTES * (int64_t)t->out_channels : 0;
    enum weight_format format;
    if (!t->ne.implicit_kernel && !t->ne.sparse && task_weight_format(t, &format)) {
        int64_t inputs = t->ne.unicast ? t->ne.unicast_channels : t->in_channels;
        int64_t lanes = t->outputs_y > 1 ? t->outputs_x * t->outputs_y : 1; /* of upsampling */
        needed += working_cores(t) * weight_format_palette_bytes(format) +
                  weight_format_bytes(format, inputs * t->kernel_width * t->kernel_height * lanes *
                                                  t->out_channels);
    }
    REQUIRE(total * task_stream_rounds(t) >= needed, k->cores[0].size);
    return NULL;
}

static const uint32_t *check_kernel_bounds(const struct rule_subject *s)
{
    const struct kernel_dma *k = &s->task->kernel;
    for (const struct core_stream *core = k->cores; core < k->cores + CORE_COUNT; core++) {
        if (!core->enabled)
            continue;
        int64_t size = slot_size(s, k->slot);
        REQUIRE(size > 0, k->slot);
        REQUIRE(core->offset % DMA_ALIGNMENT == 0 && core->offset < size, core->offset);
        REQUIRE(core->size % DMA_ALIGNMENT == 0 && core->size <= size - core->offset, core->size);
        REQUIRE((task_stream_rounds(s->task) - 1) * k->round_stride <=
                    size - core->offset - core->size,
                k->round_stride);
    }
    if (!k->table_enabled)
        return NULL;
    REQUIRE(k->table_slot == SLOT_CONSTANTS, k->table_slot);
    REQUIRE(k->table_offset % DMA_ALIGNMENT == 0 &&
                (int64_t)k->table_offset + TABLE_BYTES <= slot_size(s, k->table_slot),
            k->table_offset);
    return NULL;
}

static const struct rule rules[] = {
    {"task-type", check_type, "unknown task type"},
    {"extents", check_extents,
     "width and height must be 1 to 16384, channels 1 to 65536 and groups 1 to 8191"},
    {"depth", check_depth,
     "depth must be the same in and out, and 1 with groups or weights; 0 hangs the engine"},
    {"tile-height", check_tile_height,
     "a tile must be 1 to the output's height, and 0 hangs the engine"},
    {"formats", check_formats, "elements must be fp16, or bytes going into or out of the NE"},
    {"window", check_window,
     "strides must be 1 or 2, padding at most 31, and a kernel at most 8 wide unless outputs are "
     "doubled"},
    {"output-size", check_output_size, "the last window must end within 31 elements of the input"},
    {"unknown-feature", check_unused_features,
     "unknown mode: no program on record has this setting"},
    {"chip-feature", check_chip_features, "this chip does not have this setting"},
    {"pe-shape", check_pe_shape, "outside a pool, the PE keeps its input's size and has no window"},
    {"pool", check_pool,
     "a pool must take the maximum under windows of at most 5 by 5, none of them all padding, and "
     "keep its channels and axes"},
    {"pe-mode", check_pe_mode, "unknown mode of the PE for this type of task"},
    {"patch", check_patch,
     "a PE patch must be 16 to 512 wide and at most 32 high, and one in an NE task hangs the "
     "engine"},
    {"ne-mode", check_ne_mode, "unknown mode of the NE"},
    {"cores", check_cores, "a batch has at most 16 cores of 32 channels each"},
    {"unicast", check_unicast,
     "an implicit kernel must sum all channels into one, or deal exactly them out by unicast"},
    {"kernel-dma", check_kernel_dma,
     "kernel DMA must feed exactly the cores that need weights or a table, and a table without it "
     "hangs the engine"},
    {"stream-size", check_stream_sizes,
     "the cores' streams must hold the table and all the weights"},
    {"kernel-bounds", check_kernel_bounds,
     "kernel DMA is out of bounds: it must read whole 64-byte lines inside a bound buffer"},
};

const struct rule_list engine_rules = {rules, COUNT_OF(rules), .for_each_port = false};
