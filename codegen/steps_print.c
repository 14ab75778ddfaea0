/* Tiled steps as text for people: the buffers, the weights, then a formula for each step. The
 * formula is read from the task's members, so it shows what the chip is asked to do. */
#include <inttypes.h>

#include "codegen/steps.h"
#include "support/fp16.h"
#include "support/text.h"
#include "support/utf8.h"

static const char legend[] =
    "# A buffer is lines of fp16 values. b1[C, H, W] is C channels of H rows of W values in b1;\n"
    "# a fourth number, in front, counts groups. Offsets and strides count lines.\n"
    "# A staged buffer is a copy with another axis along its lines. A linear layer is a\n"
    "# convolution with a channel for each feature. A table is an activation, looked up.\n"
    "# NE is the neural cores, and PE the planar engine.\n";

static void print_name(struct text *text, const char *name)
{
    struct text escaped = {.arena = text->arena};
    text_append(&escaped, "", 0);
    for (const char *c = name; c && *c; c++)
        text_printf(&escaped, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    text_printf(text, "\"%s\"", quote_plain(text->arena, escaped.data));
}

static void print_buffer(struct text *text, const struct buffer *buffer)
{
    static const char *const kinds[] = {
        [BUFFER_TEMPORARY] = "temporary", [BUFFER_CONSTANT] = "constant", [BUFFER_INPUT] = "input",
        [BUFFER_OUTPUT] = "output",       [BUFFER_CACHE] = "cache",
    };
    text_printf(text, "  b%zu ", buffer->id);
    print_name(text, buffer->name);
    text_printf(text, ": %s, %" PRId64 " line%s of %" PRId64 "%s\n", kinds[buffer->kind],
                buffer->lines, buffer->lines == 1 ? "" : "s", buffer->width,
                buffer->staged ? ", staged" : "");
}

static void print_kernel(struct text *text, const struct step *step)
{
    const struct packed_weight *kernel = step->kernel;
    const struct kernel_layout *layout = &kernel->key.layout;
    text_printf(text, ": kernel, %" PRId64 " outputs of %" PRId64 " inputs", layout->out_channels,
                layout->in_channels);
    if (layout->kernel_height * layout->kernel_width > 1)
        text_printf(text, " by %dx%d", layout->kernel_height, layout->kernel_width);
    if (layout->bias)
        text_printf(text, ", with a bias");
    if (layout->table)
        text_printf(text, ", with a table of %s", step->table_name);
    text_printf(text, ", %" PRId64 " bytes, %" PRId64 " to the first core\n", kernel->bytes,
                stream_bytes(layout, 0));
}

/* Each kernel and table once, where it is first used. Other constants are buffers. */
static void print_weights(struct text *text, const struct step_list *list)
{
    bool *shown = NEW_ARRAY(text->arena, bool, list->weights->count);
    const char *heading = "\nweights\n";
    for (size_t i = 0; i < list->step_count; i++) {
        const struct step *step = list->steps[i];
        const struct packed_weight *used[] = {step->kernel, step->table};
        for (size_t j = 0; j < COUNT_OF(used); j++) {
            if (!used[j] || shown[used[j]->id])
                continue;
            shown[used[j]->id] = true;
            text_printf(text, "%s  w%zu ", heading, used[j]->id);
            heading = "";
            print_name(text, used[j] == step->kernel ? step->kernel_name : step->table_name);
            if (used[j] == step->kernel)
                print_kernel(text, step);
            else
                text_printf(text, ": table\n");
        }
    }
}

/* A number of elements as lines, and what is left over as values. */
static char *distance_text(struct arena *arena, const struct buffer *buffer, int64_t elements)
{
    int64_t lines = elements / buffer->pitch;
    int64_t rest = elements % buffer->pitch;
    if (!rest)
        return arena_printf(arena, "%" PRId64, lines);
    return lines ? arena_printf(arena, "%" PRId64 " and %" PRId64 " values", lines, rest)
                 : arena_printf(arena, "%" PRId64 " values", rest);
}

/* Strides are shown unless each row is the line after the one before. */
static char *operand_text(struct arena *arena, const struct step *step, enum port_index port)
{
    const struct operand *operand = &step->operands[port];
    const struct buffer *buffer = operand->buffer;
    int first = operand->dim[AXIS_N] > 1 ? AXIS_N : AXIS_C;
    bool in_order = true;
    int64_t next = buffer->pitch;
    for (int axis = AXIS_H; axis >= first; next *= operand->dim[axis--])
        in_order &= operand->dim[axis] == 1 || operand->stride[axis] == next;

    struct text text = {.arena = arena};
    text_printf(&text, "b%zu[", buffer->id);
    for (int axis = first; axis <= AXIS_W; axis++)
        text_printf(&text, "%s%" PRId64, axis > first ? ", " : "", operand->dim[axis]);
    if (operand->offset)
        text_printf(&text, "; offset %s", distance_text(arena, buffer, operand->offset));
    for (int axis = first; axis < AXIS_W && !in_order; axis++)
        text_printf(&text, "%s %s", axis > first ? "," : "; strides",
                    operand->dim[axis] > 1 ? distance_text(arena, buffer, operand->stride[axis])
                                           : "-");
    uint32_t interleave = step->task.ports[port].dma.interleave;
    if (interleave > 1)
        text_printf(&text, "; interleaved by %" PRIu32, interleave);
    text_printf(&text, "]");
    return text.data;
}

static char *call(struct arena *arena, bool applies, const char *function, char *argument)
{
    return applies ? arena_printf(arena, "%s(%s)", function, argument) : argument;
}

static char *scaled(struct arena *arena, char *x, double factor)
{
    return factor == 1 ? x : arena_printf(arena, "mul(%s, %g)", x, factor);
}

static char *shifted(struct arena *arena, char *x, double term)
{
    return term == 0 ? x : arena_printf(arena, "add(%s, %g)", x, term);
}

static char *source_text(struct arena *arena, const struct step *step, enum port_index port)
{
    return call(arena, step->task.ports[port].transposed, "transpose",
                operand_text(arena, step, port));
}

static void print_window(struct text *text, const struct task *task)
{
    if (task->stride_y * task->stride_x > 1)
        text_printf(text, ", stride %" PRIu32 "x%" PRIu32, task->stride_y, task->stride_x);
    if (task->pad_top || task->pad_left)
        text_printf(text, ", padding %" PRIu32 "x%" PRIu32, task->pad_top, task->pad_left);
}

static char *pool_text(struct arena *arena, const struct task *task, const char *x)
{
    struct text text = {.arena = arena};
    text_printf(&text, "max_pool(%s, window %" PRIu32 "x%" PRIu32, x, task->kernel_height,
                task->kernel_width);
    print_window(&text, task);
    text_printf(&text, ")");
    return text.data;
}

static char *convolution_text(struct arena *arena, const struct step *step, const char *x)
{
    const struct task *task = &step->task;
    struct text text = {.arena = arena};
    text_printf(&text, "convolve(%s, ", x);
    if (step->kernel)
        text_printf(&text, "w%zu", step->kernel->id);
    else
        text_printf(&text, "b%zu[offset %s]", step->kernel_buffer->id,
                    distance_text(arena, step->kernel_buffer,
                                  task->kernel.cores[0].offset / ELEMENT_BYTES));
    if (task->ne.unicast)
        text_printf(&text, ", depthwise");
    print_window(&text, task);
    text_printf(&text, ")");
    return text.data;
}

static char *neural_text(struct arena *arena, const struct step *step)
{
    const struct ne_config *ne = &step->task.ne;
    char *x = source_text(arena, step, PORT_SOURCE1);
    if (step_has_weights(step))
        x = convolution_text(arena, step, x);
    x = call(arena, ne->operation == NE_MAX, "max_of_channels", x);
    x = shifted(arena, x, fp16_to_float((uint16_t)ne->bias));
    x = scaled(arena, x, fp16_to_float((uint16_t)ne->scale));
    if (ne->nonlinearity == NONLINEAR_TABLE)
        return arena_printf(arena, "table(%s, w%zu)", x,
                            (step->table ? step->table : step->kernel)->id);
    return call(arena, ne->nonlinearity == NONLINEAR_RELU, "relu", x);
}

static char *pair_text(struct arena *arena, const struct step *step, char *a)
{
    static const char *const names[] = {[PE_ADD] = "add",
                                        [PE_MULTIPLY] = "mul",
                                        [PE_MAX] = "maximum",
                                        [PE_MIN] = "minimum",
                                        [PE_SQUARED_SUM] = "add"};
    const struct task *task = &step->task;
    bool subtracts = task->pe.second == PE_SECOND_NEGATED;
    char *b = call(arena, task->second_relu, "relu", source_text(arena, step, PORT_SOURCE2));
    if (task->type == TASK_PE_GAIN_OFFSET)
        return arena_printf(arena, "%s_then_mul(%s, %s)", subtracts ? "sub" : "add", a, b);
    return arena_printf(arena, "%s(%s, %s)", subtracts ? "sub" : names[task->pe.operation],
                        call(arena, task->pe.negate_first, "negate", a), b);
}

static char *planar_text(struct arena *arena, const struct step *step)
{
    static const char *const finishes[] = {[PE_FINISH_RECIPROCAL] = "reciprocal",
                                           [PE_FINISH_RSQRT] = "rsqrt",
                                           [PE_FINISH_SQRT] = "sqrt"};
    const struct pe_config *pe = &step->task.pe;
    char *x = source_text(arena, step, PORT_SOURCE1);
    if (step->task.type == TASK_PE_POOL)
        return pool_text(arena, &step->task, x);
    if (task_uses_port(&step->task, PORT_SOURCE2))
        x = pair_text(arena, step, x);
    x = call(arena, pe->operation == PE_SQUARED_SUM, "square", x);
    x = shifted(arena, scaled(arena, x, float_from_bits(pe->scale)), float_from_bits(pe->bias));
    x = call(arena, pe->absolute, "abs", call(arena, pe->relu, "relu", x));
    if (!task_reduces(&step->task))
        return x;
    x = call(arena, true, pe->reduction == PE_REDUCE_MAX ? "max" : "sum", x);
    x = scaled(arena, x, float_from_bits(pe->final_scale));
    x = shifted(arena, x, float_from_bits(pe->epsilon));
    return call(arena, pe->finish != PE_FINISH_NONE, finishes[pe->finish], x);
}

static void print_step(struct text *text, const struct step_list *list, size_t index)
{
    const struct step *step = list->steps[index];
    struct arena *arena = text->arena;
    bool on_cores = task_engine(&step->task) == ENGINE_NE;
    char *formula = on_cores ? neural_text(arena, step) : planar_text(arena, step);
    text_printf(text, "  %zu ", index);
    print_name(text, list->layers[step->origin.layer].name);
    text_printf(text, " on %s: %s = %s\n", on_cores ? "NE" : "PE",
                operand_text(arena, step, PORT_RESULT),
                call(arena, step->task.ports[PORT_RESULT].transposed, "transpose", formula));
}

char *steps_print(const struct step_list *list)
{
    struct text text = {.arena = list->arena};
    text_printf(&text, "%starget %s\n\nbuffers\n", legend, list->target->name);
    for (size_t i = 0; i < list->buffer_count; i++)
        print_buffer(&text, list->buffers[i]);
    print_weights(&text, list);
    text_printf(&text, "\nsteps\n");
    for (size_t i = 0; i < list->step_count; i++)
        print_step(&text, list, i);
    return text.data;
}
