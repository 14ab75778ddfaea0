/* The rules that others learned on chips: aurora-silicon/mil-hwx-compiler from hangs and wrong
 * results on an M1 Pro, aurora-silicon/vane on later engines. Where a rule is cheap it holds for
 * every chip, whether or not that chip is known to need it. None of them guards memory, and none
 * changes what the emulator computes. They rely on the other lists. */
#include "hw/codec.h"
#include "hw/footprint.h"
#include "hw/rule.h"

enum { LINE_PIXELS = DMA_ALIGNMENT / 2, MAX_PATCH_AREA_LOG2 = 9 };

static bool has_weights(const struct task *t)
{
    return t->type == TASK_NE && !t->ne.implicit_kernel;
}

static const uint32_t *check_sparse_streams(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if (!has_weights(t) || !t->ne.sparse || t->stride_x != 2 || t->outputs_x != 1)
        return NULL;
    struct kernel_layout layout = task_kernel_layout(s->target, t);
    int64_t taps = (int64_t)t->kernel_width * t->kernel_height;
    for (int core = 0; core < CORE_COUNT; core++) {
        /* A stream is longest when no weight is zero, and has only masks when all are. */
        int64_t most = stream_bytes(&layout, core);
        int64_t channels = ceil_div(t->out_channels, 1 << t->ne.cores_log2) * t->groups;
        int64_t values = weight_format_bytes(layout.format, channels * layout.in_channels * taps);
        const uint32_t *size = &t->kernel.cores[core].size;
        REQUIRE(!most || (*size <= most && *size + values + t->groups * DMA_ALIGNMENT > most),
                *size);
    }
    return NULL;
}

static const uint32_t *check_kernel_memory(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if ((int64_t)t->out_height * t->out_width <= BATCH_PIXELS)
        return NULL;
    for (const struct core_stream *core = t->kernel.cores; core < t->kernel.cores + CORE_COUNT;
         core++)
        REQUIRE(!core->enabled || core->size / t->groups <= KERNEL_MEMORY_BYTES, core->size);
    return NULL;
}

static const uint32_t *check_last_unit(const struct rule_subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->type != TASK_NE || t->ne.unit_max >= least_unit_max(t), t->ne.unit_max);
    return NULL;
}

static const uint32_t *check_direct_result(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct port *result = &t->ports[PORT_RESULT];
    if (!result->l2.unbuffered)
        return NULL;
    if (t->type == TASK_NE) {
        REQUIRE(!unit_splits_line(t, t->ne.unit_max), t->ne.unit_max);
        return NULL;
    }
    int64_t patch = INT64_C(1) << t->pe.patch_width_log2;
    REQUIRE(task_reduces(t) || result->transposed || t->out_width <= patch ||
                patch * max64(result->dma.interleave, 1) % LINE_PIXELS == 0,
            t->pe.patch_width_log2);
    return NULL;
}

static const uint32_t *check_ragged_result(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const uint32_t *unbuffered = &t->ports[PORT_RESULT].l2.unbuffered;
    if (t->type != TASK_NE)
        REQUIRE(!*unbuffered || !s->target->limits_patches || !patch_ends_in_three_quarters(t),
                *unbuffered);
    else if (t->ne.implicit_kernel)
        REQUIRE(!*unbuffered || !transposes_narrow_rows(t), *unbuffered);
    else if (t->outputs_x == 1 && !t->ne.unicast)
        REQUIRE(!*unbuffered || !unit_splits_line(t, last_unit_rows_log2(t)), *unbuffered);
    return NULL;
}

static const uint32_t *check_overhang(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct port *source = &t->ports[PORT_SOURCE1];
    if (source->l2.type != L2_STREAMED || task_is_pointwise_in_width(t))
        return NULL;
    int64_t outputs = t->type == TASK_NE ? BATCH_PIXELS >> t->ne.unit_preferred
                                         : INT64_C(1) << t->pe.patch_width_log2;
    int64_t columns = (outputs / t->outputs_x - 1) * t->stride_x + t->kernel_width;
    int64_t element_bytes = port_holds_bytes(t, PORT_SOURCE1) ? 1 : 2;
    REQUIRE(source->l2.strides.channel >= element_bytes * min64(columns, t->in_width),
            source->l2.strides.channel);
    return NULL;
}

static const uint32_t *check_fetched_line(const struct rule_subject *s)
{
    const struct task *t = s->task;
    for (enum port_index p = 0; t->type != TASK_NE && p < PORT_RESULT; p++) {
        const struct port *source = &t->ports[p];
        int64_t bytes = source->l2.strides.channel * max64(source->dma.interleave, 1);
        REQUIRE(!source->dma.enabled || bytes >= 2 * min64(port_shape(t, p).width, LINE_PIXELS),
                source->l2.strides.channel);
    }
    return NULL;
}

static const uint32_t *check_patch_area(const struct rule_subject *s)
{
    const struct task *t = s->task;
    int64_t most = MAX_PATCH_AREA_LOG2 - task_uses_port(t, PORT_SOURCE2);
    REQUIRE(!s->target->limits_patches || t->pe.patch_width_log2 + t->pe.patch_height_log2 <= most,
            t->pe.patch_height_log2);
    return NULL;
}

static const uint32_t *check_strided_input(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if (!has_weights(t) || t->stride_x == 1 || t->outputs_x > 1)
        return NULL;
    REQUIRE(t->in_width <= columns_reached(t), t->in_width);
    REQUIRE(t->in_height <= rows_reached(t), t->in_height);
    return NULL;
}

static const uint32_t *check_fused_table(const struct rule_subject *s)
{
    const struct kernel_dma *k = &s->task->kernel;
    REQUIRE(!k->table_enabled || !k->bound, k->table_enabled);
    return NULL;
}

static const uint32_t *check_run_time_weights(const struct rule_subject *s)
{
    const struct task *t = s->task;
    if (!s->target->has_round_stride || !task_round_stride(t))
        return NULL;
    REQUIRE(t->kernel.round_stride == task_round_stride(t), t->kernel.round_stride);
    REQUIRE(t->ne.fill_low_cores_first, t->ne.fill_low_cores_first);
    return NULL;
}

/* Only encoding gives a task its link, so this one binds what is read from a file. */
static const uint32_t *check_page(const struct rule_subject *s)
{
    const struct task_header *h = &s->task->header;
    REQUIRE(h->last || !task_crosses_page(h->next_offset, h->next_words), h->next_offset);
    return NULL;
}

static const uint32_t *check_switch_interval(const struct rule_subject *s)
{
    for (size_t back = 0; back <= s->index; back++) {
        if (s->tasks[s->index - back].switches.ready)
            break;
        REQUIRE(back < MAX_UNBROKEN_TASKS, s->task->switches.ready);
    }
    return NULL;
}

static const struct rule rules[] = {
    {"sparse-size", check_sparse_streams,
     "a stride-2 stream must have the masks of its mode and no more than its weights; a stream of "
     "another shape hangs the engine"},
    {"kernel-memory", check_kernel_memory,
     "with more than 128 output pixels, a core's weights must fit its 64 KiB"},
    {"last-unit", check_last_unit,
     "with several rows, some work unit must be narrow enough to finish a row"},
    {"direct-result", check_direct_result,
     "a result that is not buffered must leave in whole 64-byte lines, or whole rows"},
    {"ragged-result", check_ragged_result,
     "a result with rows of this width must be buffered in L2"},
    {"overhang", check_overhang,
     "a streamed source's channel stride must hold the columns that the window overhangs"},
    {"fetched-line", check_fetched_line,
     "a fetched PE source's channel stride must hold a 64-byte line, or the whole row"},
    {"patch-area", check_patch_area,
     "a PE patch has at most 512 elements, or 256 with two sources, on chips that limit it"},
    {"strided-input", check_strided_input,
     "at stride 2 the input must end where the last window, padded to an even size, does"},
    {"fused-table", check_fused_table,
     "a table that follows weights must head the cores' streams, not use its own channel"},
    {"run-time-weights", check_run_time_weights,
     "several rows of weights that are not constants need the stride of a round, and must fill the "
     "low cores first"},
    {"page", check_page, "a linked task must not cross a 16 KiB page"},
    {"switch-interval", check_switch_interval,
     "at most 192 tasks may run in a row without a switch point"},
};

const struct rule_list lesson_rules = {rules, COUNT_OF(rules), .for_each_port = false};
