/* The rules that a task must keep to. The Linux driver checks nothing, and a wrong address reaches
 * whatever is mapped there, so a setting that no program on record has is refused.
 *
 * A check returns the member at fault, or NULL. It may rely on the checks before it. The hangs
 * were reported from an M1 in allbilly/ane. */
#include "hw/rules.h"

#include "hw/codec.h"
#include "hw/stream.h"

enum {
    MAX_STRIDE = 2,
    MAX_PADDING = 31,
    MAX_DOUBLED_KERNEL_WIDTH = 15,
    MAX_CORES_LOG2 = 4,
    MAX_GROUP_LOG2 = 5,
    MIN_PATCH_WIDTH_LOG2 = 4,
    MAX_PATCH_WIDTH_LOG2 = 9,
    MAX_PATCH_HEIGHT_LOG2 = 5,
    MAX_INTERLEAVE = 8,
    MIN_PATCH_BYTES = 32,
    MIN_WORK_UNIT_BYTES = 64,
};

struct subject {
    const struct chip *target;
    const int64_t *slot_bytes;
    const struct task *tasks, *task;
    size_t index, count;
    /* For the rules about one port. */
    enum port_index port_index;
    const struct port *port;
};

#define REQUIRE(condition, member)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return &(member);                                                                      \
    } while (0)

/* The first of a list of members that lies outside its range. */
struct range {
    const uint32_t *member;
    uint32_t low, high;
};

static const uint32_t *outside(const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*ranges[i].member < ranges[i].low || *ranges[i].member > ranges[i].high)
            return ranges[i].member;
    return NULL;
}

#define OUTSIDE(...)                                                                               \
    outside((const struct range[]){__VA_ARGS__}, COUNT_OF(((const struct range[]){__VA_ARGS__})))

static bool is_h13(const struct subject *s)
{
    return s->target->generation == GENERATION_H13;
}

static const uint32_t *check_type(const struct subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->type == TASK_NE || (t->type >= TASK_PE_UNARY && t->type <= TASK_PE_BINARY_REDUCE),
            t->type);
    return NULL;
}

static const uint32_t *check_position(const struct subject *s)
{
    const struct task_header *h = &s->task->header;
    bool last = s->index + 1 == s->count;
    REQUIRE(h->index == s->index, h->index);
    REQUIRE(h->last == last, h->last);
    REQUIRE(!last || (h->log_events & EVENTS_LAST) == EVENTS_LAST, h->log_events);
    if (!is_h13(s))
        return NULL;
    REQUIRE(h->not_first == (s->index > 0), h->not_first);
    REQUIRE(h->next_bound == !last, h->next_bound);
    REQUIRE(h->next_slot == SLOT_TASKS, h->next_slot);
    return NULL;
}

static const uint32_t *check_header_agrees(const struct subject *s)
{
    const struct task *t = s->task;
    const struct port *p = t->ports;
    REQUIRE(t->header.cores_enabled == (t->type == TASK_NE ? t->ne.cores_log2 + 1 : 0),
            t->header.cores_enabled);
    if (!is_h13(s))
        return NULL;
    REQUIRE(t->header.reads_memory == (p[PORT_SOURCE1].dma.enabled || p[PORT_SOURCE2].dma.enabled),
            t->header.reads_memory);
    REQUIRE(t->header.writes_memory == p[PORT_RESULT].dma.enabled, t->header.writes_memory);
    return NULL;
}

static const uint32_t *check_extents(const struct subject *s)
{
    const struct task *t = s->task;
    return OUTSIDE({&t->in_width, 1, MAX_EXTENT}, {&t->in_height, 1, MAX_EXTENT},
                   {&t->out_width, 1, MAX_EXTENT}, {&t->out_height, 1, MAX_EXTENT},
                   {&t->in_channels, 1, MAX_CHANNELS}, {&t->out_channels, 1, MAX_CHANNELS},
                   {&t->groups, 1, MAX_GROUPS});
}

static const uint32_t *check_depth(const struct subject *s)
{
    const struct task *t = s->task;
    bool may_be_deep = t->groups == 1 && (t->type != TASK_NE || t->ne.implicit_kernel);
    return OUTSIDE({&t->in_depth, 1, may_be_deep ? MAX_EXTENT : 1},
                   {&t->out_depth, t->in_depth, t->in_depth},
                   {&t->depth_kernel, DEPTH_KERNEL_PLAIN, DEPTH_KERNEL_PLAIN});
}

static const uint32_t *check_tile_height(const struct subject *s)
{
    return OUTSIDE({&s->task->tile_height, 1, s->task->out_height});
}

static const uint32_t *check_formats(const struct subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->in_format == FORMAT_FP16 || (t->in_format == FORMAT_UINT8 && t->type == TASK_NE),
            t->in_format);
    REQUIRE(t->out_format == FORMAT_FP16, t->out_format);
    REQUIRE(t->second_format == FORMAT_FP16 || !task_uses_port(t, PORT_SOURCE2), t->second_format);
    return NULL;
}

static const uint32_t *check_window(const struct subject *s)
{
    const struct task *t = s->task;
    uint32_t widest = t->outputs_x == 2 ? MAX_DOUBLED_KERNEL_WIDTH : MAX_KERNEL_EXTENT;
    return OUTSIDE({&t->stride_x, 1, MAX_STRIDE}, {&t->stride_y, 1, MAX_STRIDE},
                   {&t->outputs_x, 1, t->stride_x}, {&t->outputs_y, 1, 1},
                   {&t->kernel_width, 1, widest}, {&t->kernel_height, 1, MAX_PADDING},
                   {&t->pad_left, 0, MAX_PADDING}, {&t->pad_top, 0, MAX_PADDING});
}

static const uint32_t *check_output_size(const struct subject *s)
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

static const uint32_t *check_unused_features(const struct subject *s)
{
    const struct task *t = s->task;
    const struct ne_config *ne = &t->ne;
    for (size_t i = 0; i < SPARE_STREAM_COUNT; i++)
        REQUIRE(!t->kernel.spares[i].enabled, t->kernel.spares[i].enabled);
    return OUTSIDE({&t->input_relu, 0, t->type != TASK_NE},
                   {&t->second_relu, 0, task_uses_port(t, PORT_SOURCE2)},
                   {&t->padding_mode, 0, PADDING_LOWEST}, {&t->header.exceptions, 0, 0},
                   {&t->header.debug_exceptions, 0, 0}, {&ne->palette, 0, 0},
                   {&ne->kernel_reuse, 0, 0}, {&ne->has_matrix_bias, 0, 0},
                   {&ne->has_scale_rows, 0, 0}, {&ne->matrix_bias, 0, 0}, {&ne->bias_shift, 0, 0},
                   {&ne->scale_shift, 0, 0});
}

static const uint32_t *check_chip_features(const struct subject *s)
{
    const struct task *t = s->task;
    const struct port *second = &t->ports[PORT_SOURCE2];
    if (is_h13(s)) {
        REQUIRE(second->l2.type != L2_KEPT, second->l2.type);
        return OUTSIDE({&t->kernel.table_enabled, 0, 0}, {&t->ne.fill_low_cores_first, 0, 0},
                       {&second->l2.dependent, 0, 0});
    }
    for (const struct port *port = t->ports; port < t->ports + PORT_COUNT; port++)
        REQUIRE(port->dma.bound == port->dma.enabled, port->dma.bound);
    return OUTSIDE({&t->ports[PORT_RESULT].dma.wait_reader, 0, 0});
}

static const uint32_t *check_pe_shape(const struct subject *s)
{
    const struct task *t = s->task;
    if (t->type == TASK_NE)
        return NULL;
    return OUTSIDE({&t->out_width, t->in_width, t->in_width},
                   {&t->out_height, t->in_height, t->in_height},
                   {&t->out_channels, t->in_channels, t->in_channels}, {&t->kernel_width, 1, 1},
                   {&t->kernel_height, 1, 1}, {&t->stride_x, 1, 1}, {&t->stride_y, 1, 1},
                   {&t->pad_left, 0, 0}, {&t->pad_top, 0, 0});
}

static const uint32_t *check_pe_mode(const struct subject *s)
{
    const struct task *t = s->task;
    const struct pe_config *pe = &t->pe;
    if (t->type == TASK_NE)
        return NULL;
    bool has_second = pe->second == PE_SECOND_PLAIN || pe->second == PE_SECOND_NEGATED;
    REQUIRE(task_uses_port(t, PORT_SOURCE2) ? has_second : pe->second == PE_SECOND_NONE,
            pe->second);
    REQUIRE(pe->reduction == PE_REDUCE_SUM || (pe->reduction == PE_REDUCE_MAX && task_reduces(t)),
            pe->reduction);
    REQUIRE(pe->absolute_bits == 0 || (pe->absolute_bits == 3 && pe->absolute), pe->absolute_bits);
    return OUTSIDE({&pe->operation, 0, PE_SQUARED_SUM},
                   {&pe->finish, 0, task_reduces(t) ? PE_FINISH_SQRT : PE_FINISH_NONE});
}

static const uint32_t *check_patch(const struct subject *s)
{
    const struct pe_config *pe = &s->task->pe;
    if (s->task->type == TASK_NE)
        return OUTSIDE({&pe->patch_width_log2, 0, 0}, {&pe->patch_height_log2, 0, 0});
    return OUTSIDE({&pe->patch_width_log2, MIN_PATCH_WIDTH_LOG2, MAX_PATCH_WIDTH_LOG2},
                   {&pe->patch_height_log2, 0, MAX_PATCH_HEIGHT_LOG2});
}

static const uint32_t *check_ne_mode(const struct subject *s)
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
    REQUIRE(ne->binary_point == FP16_BINARY_POINT || (ne->binary_point == 0 && ne->implicit_kernel),
            ne->binary_point);
    REQUIRE(s->task->kernel.sparse == ne->sparse, s->task->kernel.sparse);
    return OUTSIDE({&ne->nonlinearity, 0, NONLINEAR_TABLE}, {&ne->mode_bit_20, 1, 1});
}

static const uint32_t *check_cores(const struct subject *s)
{
    const struct ne_config *ne = &s->task->ne;
    return OUTSIDE({&ne->cores_log2, 0, MAX_CORES_LOG2}, {&ne->group_log2, 0, MAX_GROUP_LOG2});
}

static const uint32_t *check_unicast(const struct subject *s)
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

static const uint32_t *check_kernel_dma(const struct subject *s)
{
    const struct task *t = s->task;
    const struct kernel_dma *k = &t->kernel;
    bool needs_streams = reads_weights(t) || (reads_table(t) && is_h13(s));
    REQUIRE(k->enabled == (reads_weights(t) || reads_table(t)), k->enabled);
    REQUIRE(k->bound == needs_streams, k->bound);
    REQUIRE(is_h13(s) || k->table_enabled == reads_table(t), k->table_enabled);
    REQUIRE(k->table_bound == k->table_enabled, k->table_bound);
    for (int i = 0; i < CORE_COUNT; i++) {
        if (!needs_streams || i >= 1 << t->ne.cores_log2)
            REQUIRE(!k->cores[i].enabled, k->cores[i].enabled);
        else if (i < working_cores(t))
            REQUIRE(k->cores[i].enabled, k->cores[i].enabled);
    }
    return NULL;
}

static const uint32_t *check_stream_sizes(const struct subject *s)
{
    const struct task *t = s->task;
    const struct kernel_dma *k = &t->kernel;
    REQUIRE(!k->table_enabled || k->table_size == TABLE_BYTES, k->table_size);
    int64_t table_bytes = reads_table(t) && is_h13(s) ? TABLE_BYTES : 0;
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
    enum weight_format format;
    if (!t->ne.implicit_kernel && !t->ne.sparse && task_weight_format(t, &format)) {
        int64_t inputs = t->ne.unicast ? t->ne.unicast_channels : t->in_channels;
        needed += weight_format_bytes(format, inputs * t->kernel_width * t->kernel_height *
                                                  t->out_channels);
    }
    REQUIRE(total >= needed, k->cores[0].size);
    return NULL;
}

/* A buffer ends on a whole line: the driver rounds its size up to pages. */
static int64_t slot_size(const struct subject *s, uint32_t slot)
{
    if (slot >= SLOT_COUNT || slot == SLOT_TASKS || s->slot_bytes[slot] <= 0)
        return 0;
    return align_up(min64(s->slot_bytes[slot], 4 * GIB), DMA_ALIGNMENT);
}

static const uint32_t *check_kernel_bounds(const struct subject *s)
{
    const struct kernel_dma *k = &s->task->kernel;
    for (const struct core_stream *core = k->cores; core < k->cores + CORE_COUNT; core++) {
        if (!core->enabled)
            continue;
        int64_t size = slot_size(s, k->slot);
        REQUIRE(size > 0, k->slot);
        REQUIRE(core->offset % DMA_ALIGNMENT == 0 && core->offset < size, core->offset);
        REQUIRE(core->size % DMA_ALIGNMENT == 0 && core->size <= size - core->offset, core->size);
    }
    if (!k->table_enabled)
        return NULL;
    REQUIRE(k->table_slot == SLOT_CONSTANTS, k->table_slot);
    REQUIRE(k->table_offset % DMA_ALIGNMENT == 0 &&
                (int64_t)k->table_offset + TABLE_BYTES <= slot_size(s, k->table_slot),
            k->table_offset);
    return NULL;
}

static const uint32_t *check_waits(const struct subject *s)
{
    const struct task *t = s->task;
    const struct port *result = &t->ports[PORT_RESULT];
    REQUIRE(!t->kernel.wait_producer ||
                (t->kernel.producer < s->index &&
                 s->tasks[t->kernel.producer].ports[PORT_RESULT].dma.enabled),
            t->kernel.producer);
    REQUIRE(result->dma.wait_reader <= READER_KERNEL, result->dma.wait_reader);
    REQUIRE(!result->dma.wait_reader || result->dma.reader_distance < s->index,
            result->dma.reader_distance);
    for (const struct port *source = t->ports; source < result; source++) {
        REQUIRE(source->dma.wait_writes <= 1, source->dma.wait_writes);
        if (source->l2.dependent == DEPENDENT_NONE)
            continue;
        REQUIRE(s->index > 0, source->l2.dependent);
        REQUIRE(source->l2.dependent == (t[-1].type == TASK_NE ? DEPENDENT_NE : DEPENDENT_PE),
                source->l2.dependent);
    }
    return NULL;
}

static const uint32_t *check_port_route(const struct subject *s)
{
    const struct port *p = s->port;
    bool by_dma = p->l2.type == L2_KEPT || p->l2.type == L2_STREAMED;
    REQUIRE(p->l2.type <= L2_QUEUED && by_dma == (p->dma.enabled != 0), p->l2.type);
    REQUIRE(!p->dma.enabled || task_uses_port(s->task, s->port_index), p->dma.enabled);
    REQUIRE(!p->dma.enabled || p->dma.bound, p->dma.bound);
    REQUIRE(!p->l2.unbuffered || p->l2.type == L2_STREAMED, p->l2.unbuffered);
    return NULL;
}

static const uint32_t *check_port_axes(const struct subject *s)
{
    const struct port *p = s->port;
    bool is_result = s->port_index == PORT_RESULT;
    bool is_pe_source =
        !is_result && s->task->type != TASK_NE && task_uses_port(s->task, s->port_index);
    REQUIRE(!p->broadcast || is_pe_source, p->broadcast);
    REQUIRE(!p->transposed || is_pe_source || is_result, p->transposed);
    return NULL;
}

static const uint32_t *check_port_format(const struct subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    uint32_t is_fp16 = s->port_index != PORT_SOURCE1 || s->task->in_format == FORMAT_FP16;
    uint32_t format = is_fp16 ? FORMAT_FP16 : FORMAT_UINT8;
    uint32_t n = p->dma.interleave;
    REQUIRE(n <= MAX_INTERLEAVE && (n & (n - 1)) == 0, p->dma.interleave);
    return OUTSIDE({&p->dma.memory_format, format, format}, {&p->dma.format_mode, is_fp16, is_fp16},
                   {&p->dma.truncate, 3 * is_fp16, 3 * is_fp16});
}

static const uint32_t *misaligned(const uint32_t *base, const struct strides *strides,
                                  uint32_t alignment)
{
    const uint32_t *members[] = {base, &strides->channel, &strides->row, &strides->depth,
                                 &strides->group};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        REQUIRE(*members[i] % alignment == 0, *members[i]);
    return NULL;
}

static const uint32_t *check_port_alignment(const struct subject *s)
{
    const struct port *p = s->port;
    const uint32_t *fault = misaligned(&p->dma.offset, &p->dma.strides, DMA_ALIGNMENT);
    return fault ? fault : misaligned(&p->l2.base, &p->l2.strides, L2_ALIGNMENT);
}

static const uint32_t *check_port_slot(const struct subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    REQUIRE(slot_size(s, p->dma.slot) > 0, p->dma.slot);
    REQUIRE(s->port_index != PORT_RESULT || p->dma.slot != SLOT_CONSTANTS, p->dma.slot);
    return NULL;
}

/* Of the base and the strides, the one that adds most to the address of the last element. */
static const uint32_t *furthest(const struct subject *s, const uint32_t *base,
                                const struct strides *strides)
{
    struct port_shape shape = port_shape(s->task, s->port_index);
    const uint32_t *members[] = {&strides->channel, &strides->row, outer_stride(s->task, strides)};
    int64_t counts[] = {shape.channels, shape.height, shape.groups};
    const uint32_t *worst = base;
    int64_t reach = *base;
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if ((counts[i] - 1) * *members[i] > reach) {
            reach = (counts[i] - 1) * *members[i];
            worst = members[i];
        }
    }
    return worst;
}

static const uint32_t *check_memory_bounds(const struct subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    struct region region = port_memory_region(s->task, s->port_index);
    if (region_end(&region) <= slot_size(s, p->dma.slot))
        return NULL;
    return furthest(s, &p->dma.offset, &p->dma.strides);
}

static const uint32_t *check_l2_bounds(const struct subject *s)
{
    if (!task_uses_port(s->task, s->port_index))
        return NULL;
    struct region region = port_l2_region(s->task, s->port_index);
    if (region_end(&region) <= L2_BYTES)
        return NULL;
    return furthest(s, &s->port->l2.base, &s->port->l2.strides);
}

static const uint32_t *check_l2_channel_stride(const struct subject *s)
{
    const struct task *t = s->task;
    const struct port *p = s->port;
    struct port_shape shape = port_shape(t, s->port_index);
    if (!task_uses_port(t, s->port_index) || p->l2.unbuffered ||
        (p->l2.type == L2_RESIDENT && shape.channels == 1))
        return NULL;
    bool is_byte = s->port_index == PORT_SOURCE1 && t->in_format != FORMAT_FP16;
    int64_t needed = shape.width * (is_byte ? 1 : 2);
    if (p->l2.type == L2_QUEUED || (p->l2.type == L2_STREAMED && p->transposed))
        needed = min64(needed, MIN_PATCH_BYTES);
    else if (p->l2.type == L2_STREAMED)
        needed =
            min64(needed, t->type == TASK_NE ? MIN_WORK_UNIT_BYTES : 2 << t->pe.patch_width_log2);
    REQUIRE(p->l2.strides.channel >= needed, p->l2.strides.channel);
    return NULL;
}

/* The stride of an axis whose steps do not clear the axes inside it. */
static const uint32_t *crowded_stride(const struct task *task, const struct region *region,
                                      const struct strides *strides)
{
    int64_t inner = region->run;
    for (int i = REGION_AXES - 1; i >= 0; i--) {
        int64_t stride = region->strides[i];
        if (region->counts[i] > 1 && stride < inner)
            return stride == strides->row       ? &strides->row
                   : stride == strides->channel ? &strides->channel
                                                : outer_stride(task, strides);
        inner += (region->counts[i] - 1) * stride;
    }
    return NULL;
}

static const uint32_t *check_distinct_writes(const struct subject *s)
{
    const struct port *p = s->port;
    const uint32_t *fault = NULL;
    if (s->port_index == PORT_RESULT && p->dma.bound) {
        struct region region = port_memory_region(s->task, PORT_RESULT);
        fault = crowded_stride(s->task, &region, &p->dma.strides);
    }
    if (!fault && (s->port_index == PORT_RESULT || p->dma.enabled)) {
        struct region region = port_l2_region(s->task, s->port_index);
        fault = crowded_stride(s->task, &region, &p->l2.strides);
    }
    return fault;
}

static const uint32_t *check_stream_apart(const struct subject *s)
{
    if (!s->port->dma.enabled || !port_passes_through(s->task, s->port_index))
        return NULL;
    struct region own = port_l2_region(s->task, s->port_index);
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        if (p == s->port_index || !task_uses_port(s->task, p))
            continue;
        struct region other = port_l2_region(s->task, p);
        REQUIRE(!regions_overlap(&own, &other), s->port->l2.base);
    }
    return NULL;
}

static const struct rule {
    const char *name;
    const uint32_t *(*check)(const struct subject *);
    bool for_each_port;
    const char *sentence;
} rules[] = {
    {"task-type", check_type, false, "unknown task type"},
    {"extents", check_extents, false,
     "width and height must be 1 to 16384, channels 1 to 65536 and groups 1 to 8191"},
    {"depth", check_depth, false,
     "depth must be the same in and out, and 1 with groups or weights; 0 hangs the engine"},
    {"tile-height", check_tile_height, false,
     "a tile must be 1 to the output's height, and 0 hangs the engine"},
    {"formats", check_formats, false, "elements must be fp16, or bytes going into the NE"},
    {"window", check_window, false,
     "strides must be 1 or 2, padding at most 31, and a kernel at most 8 wide unless outputs are "
     "doubled"},
    {"output-size", check_output_size, false,
     "the last window must end within 31 elements of the input"},
    {"unknown-feature", check_unused_features, false,
     "unknown mode: no program on record has this setting"},
    {"chip-feature", check_chip_features, false, "this chip does not have this setting"},
    {"pe-shape", check_pe_shape, false, "the PE keeps its input's size and has no window"},
    {"pe-mode", check_pe_mode, false, "unknown mode of the PE for this type of task"},
    {"patch", check_patch, false,
     "a PE patch must be 16 to 512 wide and at most 32 high, and one in an NE task hangs the "
     "engine"},
    {"ne-mode", check_ne_mode, false, "unknown mode of the NE"},
    {"cores", check_cores, false, "a pass has at most 16 cores of 32 channels each"},
    {"unicast", check_unicast, false,
     "an implicit kernel must sum all channels into one, or deal exactly them out by unicast"},
    {"kernel-dma", check_kernel_dma, false,
     "kernel DMA must feed exactly the cores that need weights or a table, and a table without it "
     "hangs the engine"},
    {"stream-size", check_stream_sizes, false,
     "the cores' streams must hold the table and all the weights"},
    {"kernel-bounds", check_kernel_bounds, false,
     "kernel DMA is out of bounds: it must read whole 64-byte lines inside a bound buffer"},
    {"route", check_port_route, true,
     "a port's DMA must run, from a slot, exactly when it is in use and kept or streamed in L2"},
    {"axes", check_port_axes, true, "only the PE can broadcast or transpose a source"},
    {"dma-format", check_port_format, true,
     "tile DMA must move the task's own element format, interleaved by 1, 2, 4 or 8"},
    {"alignment", check_port_alignment, true,
     "addresses and strides must be multiples of 64 in memory and of 16 in L2"},
    {"slot", check_port_slot, true,
     "tile DMA must name a bound buffer, and must not read the tasks or write the constants"},
    {"memory-bounds", check_memory_bounds, true, "tile DMA goes out of bounds of its buffer"},
    {"l2-bounds", check_l2_bounds, true, "the buffer goes out of bounds of the 2 MiB of L2"},
    {"l2-channel-stride", check_l2_channel_stride, true,
     "a channel stride smaller than a row, or than a patch when streaming, hangs the engine"},
    {"distinct-writes", check_distinct_writes, true,
     "the strides must give every element written a place of its own"},
    {"stream-apart", check_stream_apart, true,
     "a streamed buffer must not overlap the task's other buffers in L2"},
    {"waits", check_waits, false, "a wait must be of a known kind and name a fitting earlier task"},
    {"header", check_header_agrees, false,
     "the header must enable the cores and the DMA that the registers use"},
    {"position", check_position, false,
     "tasks must be numbered from 0 and chained in slot 0, and the last must signal the end"},
};

static bool check_task(struct subject *s, struct diag *diag)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        for (enum port_index p = 0; p < (rule->for_each_port ? PORT_COUNT : 1); p++) {
            s->port_index = p;
            s->port = &s->task->ports[p];
            const uint32_t *fault = rule->check(s);
            if (fault)
                return diag_error(diag, NULL, "task %zu: %s: %s [%s]", s->index,
                                  task_register(s->target, s->task, fault).text, rule->sentence,
                                  rule->name);
        }
    }
    return true;
}

bool tasks_check(const struct chip *target, const struct task *tasks, size_t count,
                 const int64_t slot_bytes[SLOT_COUNT], struct diag *diag)
{
    if (count == 0 || count > MAX_TASKS)
        return diag_error(diag, NULL, "a program has 1 to %d tasks, not %zu", MAX_TASKS, count);
    struct subject s = {.target = target, .slot_bytes = slot_bytes, .tasks = tasks, .count = count};
    for (; s.index < count; s.index++) {
        s.task = &tasks[s.index];
        if (!check_task(&s, diag))
            return false;
    }
    return true;
}

bool rule_describe(size_t index, struct rule_text *text)
{
    if (index >= COUNT_OF(rules))
        return false;
    *text = (struct rule_text){rules[index].name, rules[index].sentence};
    return true;
}

bool task_in_notch(const struct task *task)
{
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (task->kernel.cores[i].enabled && stream_in_notch(task->kernel.cores[i].size))
            return true;
    return false;
}
