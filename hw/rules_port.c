/* The rules for each port of a task: its route, and the bytes it touches in L2 and in memory. */
#include "hw/rule.h"

enum {
    MAX_INTERLEAVE = 8,
    MIN_PATCH_BYTES = 32,
    MIN_WORK_UNIT_BYTES = 64, /* one line of memory, which interleaved channels share */
};

static const uint32_t *check_port_route(const struct rule_subject *s)
{
    const struct port *p = s->port;
    bool by_dma = p->l2.type == L2_KEPT || p->l2.type == L2_STREAMED;
    REQUIRE(p->l2.type <= L2_QUEUED && by_dma == (p->dma.enabled != 0), p->l2.type);
    REQUIRE(!p->dma.enabled || task_uses_port(s->task, s->port_index), p->dma.enabled);
    REQUIRE(!p->dma.enabled || p->dma.bound, p->dma.bound);
    REQUIRE(!p->l2.unbuffered || p->l2.type == L2_STREAMED, p->l2.unbuffered);
    return NULL;
}

static const uint32_t *check_port_axes(const struct rule_subject *s)
{
    const struct port *p = s->port;
    bool is_result = s->port_index == PORT_RESULT;
    bool is_pe_source =
        !is_result && s->task->type != TASK_NE && task_uses_port(s->task, s->port_index);
    REQUIRE(!p->broadcast || is_pe_source, p->broadcast);
    REQUIRE(!p->transposed || is_pe_source || is_result, p->transposed);
    return NULL;
}

static const uint32_t *check_port_format(const struct rule_subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    uint32_t is_fp16 = !port_holds_bytes(s->task, s->port_index);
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

static const uint32_t *check_port_alignment(const struct rule_subject *s)
{
    const struct port *p = s->port;
    const uint32_t *fault = misaligned(&p->dma.offset, &p->dma.strides, DMA_ALIGNMENT);
    return fault ? fault : misaligned(&p->l2.base, &p->l2.strides, L2_ALIGNMENT);
}

static const uint32_t *check_port_slot(const struct rule_subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    REQUIRE(slot_size(s, p->dma.slot) > 0, p->dma.slot);
    REQUIRE(s->port_index != PORT_RESULT || p->dma.slot != SLOT_CONSTANTS, p->dma.slot);
    return NULL;
}

/* Of the base and the strides, the one that adds most to the address of the last element. */
static const uint32_t *furthest(const struct rule_subject *s, const uint32_t *base,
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

static const uint32_t *check_memory_bounds(const struct rule_subject *s)
{
    const struct port *p = s->port;
    if (!p->dma.bound)
        return NULL;
    struct region region = port_memory_region(s->task, s->port_index);
    if (region_end(&region) <= slot_size(s, p->dma.slot))
        return NULL;
    return furthest(s, &p->dma.offset, &p->dma.strides);
}

static const uint32_t *check_l2_bounds(const struct rule_subject *s)
{
    if (!task_uses_port(s->task, s->port_index))
        return NULL;
    struct region region = port_l2_region(s->task, s->port_index);
    if (region_end(&region) <= L2_BYTES)
        return NULL;
    return furthest(s, &s->port->l2.base, &s->port->l2.strides);
}

static const uint32_t *check_l2_channel_stride(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct port *p = s->port;
    struct port_shape shape = port_shape(t, s->port_index);
    if (!task_uses_port(t, s->port_index) || p->l2.unbuffered ||
        (p->l2.type == L2_RESIDENT && shape.channels == 1))
        return NULL;
    int64_t needed = shape.width * (port_holds_bytes(t, s->port_index) ? 1 : 2);
    if (p->l2.type == L2_QUEUED || (p->l2.type == L2_STREAMED && p->transposed))
        needed = min64(needed, MIN_PATCH_BYTES);
    else if (p->l2.type == L2_STREAMED)
        needed = min64(needed,
                       t->type == TASK_NE
                           ? max64(MIN_WORK_UNIT_BYTES / max64(p->dma.interleave, 1), L2_ALIGNMENT)
                           : 2 << t->pe.patch_width_log2);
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

static const uint32_t *check_distinct_writes(const struct rule_subject *s)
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

static const uint32_t *check_stream_apart(const struct rule_subject *s)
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

static const struct rule rules[] = {
    {"route", check_port_route,
     "a port's DMA must run, from a slot, exactly when it is in use and kept or streamed in L2"},
    {"axes", check_port_axes, "only the PE can broadcast or transpose a source"},
    {"dma-format", check_port_format,
     "tile DMA must move the task's own element format, interleaved by 1, 2, 4 or 8"},
    {"alignment", check_port_alignment,
     "addresses and strides must be multiples of 64 in memory and of 16 in L2"},
    {"slot", check_port_slot,
     "tile DMA must name a bound buffer, and must not read the tasks or write the constants"},
    {"memory-bounds", check_memory_bounds, "tile DMA goes out of bounds of its buffer"},
    {"l2-bounds", check_l2_bounds, "the buffer goes out of bounds of the 2 MiB of L2"},
    {"l2-channel-stride", check_l2_channel_stride,
     "a channel stride smaller than a row, or than a patch when streaming, hangs the engine"},
    {"distinct-writes", check_distinct_writes,
     "the strides must give every element written a place of its own"},
    {"stream-apart", check_stream_apart,
     "a streamed buffer must not overlap the task's other buffers in L2"},
};

const struct rule_list port_rules = {rules, COUNT_OF(rules), .for_each_port = true};
