/* The table of weight formats: a weight's width, and the registers that select it. */
#include "hw/weight_format.h"

static const struct {
    int64_t bits;
    enum element_format element;
    bool palette; /* a weight is then an index into a list of elements */
} formats[] = {
    [WEIGHT_FP16] = {.bits = 16, .element = FORMAT_FP16},
    [WEIGHT_INT8] = {.bits = 8, .element = FORMAT_INT8},
    [WEIGHT_PALETTE4] = {.bits = 4, .element = FORMAT_FP16, .palette = true},
};

_Static_assert(COUNT_OF(formats) == WEIGHT_FORMAT_COUNT, "every format needs a row");

int64_t weight_format_bytes(enum weight_format format, int64_t count)
{
    return ceil_div(count * formats[format].bits, 8);
}

int64_t weight_format_count(enum weight_format format, int64_t bytes)
{
    return bytes * 8 / formats[format].bits;
}

int64_t weight_format_palette_bytes(enum weight_format format)
{
    return formats[format].palette ? align_up(INT64_C(2) << formats[format].bits, DMA_ALIGNMENT)
                                   : 0;
}

void task_set_weight_format(struct task *task, enum weight_format format)
{
    task->ne.kernel_format = formats[format].element;
    task->ne.palette = formats[format].palette;
    task->ne.palette_bits = task->ne.palette ? (uint32_t)formats[format].bits : IDLE_PALETTE_BITS;
}

bool task_weight_format(const struct task *task, enum weight_format *format)
{
    for (*format = 0; *format < WEIGHT_FORMAT_COUNT; ++*format)
        if (task->ne.kernel_format == formats[*format].element &&
            task->ne.palette == formats[*format].palette &&
            (!task->ne.palette || task->ne.palette_bits == formats[*format].bits))
            return true;
    return false;
}
