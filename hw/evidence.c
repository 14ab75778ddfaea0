/* Takes a task, names the aspects of its form, and looks them up in its chip's list. The same names
 * are made from Apple's records to write that list, so nothing here says what was seen. */
#include "hw/evidence.h"

#include <stdlib.h>
#include <string.h>

#include "support/fp16.h"

/* Members may hold anything, since a file's tasks can be named before they are checked. */
#define NAME_OF(value, ...)                                                                        \
    ((value) < COUNT_OF(((const char *[]){__VA_ARGS__})) ? (const char *[]){__VA_ARGS__}[value]    \
                                                         : "unknown")

static void begin(struct task_form *form, const char *word)
{
    stpcpy(form->aspects[form->count++], word);
}

/* The longest aspect is far below MAX_ASPECT_BYTES. */
static void add(struct task_form *form, bool condition, const char *word)
{
    char *aspect = form->aspects[form->count - 1];
    if (condition && *word)
        stpcpy(stpcpy(aspect + strlen(aspect), " "), word);
}

static const char *window_class(const struct task *task)
{
    if (task->kernel_width != task->kernel_height)
        return "oblong";
    if (task->kernel_width % 2 == 0)
        return "even";
    return task->kernel_width == 1 ? "1x1" : task->kernel_width == 3 ? "3x3" : "wide";
}

static void add_window(struct task_form *form, const struct task *task)
{
    bool strided = task->stride_x > 1 || task->stride_y > 1;
    add(form, true, window_class(task));
    add(form, strided, task->stride_x == task->stride_y ? "stride-2" : "mixed-stride");
    add(form, task->outputs_x > 1, task->outputs_y > 1 ? "upsampling" : "doubled");
    /* A leading pad might shift which taps meet the even rows. */
    add(form, strided && (task->pad_left % 2 || task->pad_top % 2), "odd-padding");
}

static void name_weights(struct task_form *form, const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    const char *origin = task->kernel.slot == SLOT_CONSTANTS ? "constant" : "run-time";
    begin(form, "kernel");
    add(form, true, origin);
    add(form, ne->unicast, "depthwise");
    add(form, task->groups > 1, "grouped");
    add_window(form, task);
    add(form, task->ports[PORT_RESULT].transposed, "transposed");

    begin(form, "weights");
    add(form, true, origin);
    add(form, true, NAME_OF(ne->kernel_format, "uint8", "int8", "fp16"));
    add(form, ne->palette, "palette");
    add(form, ne->sparse, "sparse");
    add(form, ne->group_log2 == 0, "one-a-batch");
    add(form, task->out_channels > CORE_COUNT && task->out_channels % CORE_COUNT, "uneven");

    begin(form, "epilogue");
    add(form, ne->has_scale_rows, "scale-rows");
    add(form, ne->has_bias_rows, "bias-rows");
    add(form, true, NAME_OF(ne->nonlinearity, "linear", "relu", "table"));
    add(form, task->groups > 1 && ne->nonlinearity == NONLINEAR_TABLE, "grouped");
}

static void name_neural(struct task_form *form, const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    if (ne->implicit_kernel) {
        begin(form, "ne");
        add(form, true, NAME_OF(ne->operation, "sum", "unknown", "multiply", "max", "copy"));
        add(form, task->groups > 1, "grouped");
        add(form, true, NAME_OF(ne->nonlinearity, "", "relu", "table"));
        add(form, task->ports[PORT_RESULT].transposed, "transposed");
    } else {
        name_weights(form, task);
    }
    begin(form, "ne-registers");
    add(form, ne->bias != 0, "bias");
    add(form, ne->scale != FP16_ONE, "scale");
    add(form, port_holds_bytes(task, PORT_SOURCE1), "bytes-in");
    add(form, port_holds_bytes(task, PORT_RESULT), "bytes-out");
}

static void name_planar(struct task_form *form, const struct task *task)
{
    const struct pe_config *pe = &task->pe;
    bool binary = task_uses_port(task, PORT_SOURCE2);
    begin(form, "pe");
    add(form, true,
        NAME_OF(task->type, "", "pool", "unary", "binary", "gain-offset", "reduce",
                "binary-reduce"));
    add(form, binary || pe->operation != PE_ADD,
        NAME_OF(pe->operation, "add", "multiply", "max", "min", "square"));
    add(form, pe->negate_first || pe->second == PE_SECOND_NEGATED, "negated");
    if (task->type == TASK_PE_POOL)
        add_window(form, task);

    begin(form, "pe-stages");
    add(form, task->input_relu || task->second_relu, "source-relu");
    add(form, pe->scale != float_bits(1), "scale");
    add(form, pe->bias != 0, "bias");
    add(form, pe->relu, "relu");
    add(form, pe->absolute, "absolute");

    if (!task_reduces(task))
        return;
    begin(form, "reduction");
    add(form, true, task_takes_maximum(task) ? "max" : "sum");
    add(form, true, NAME_OF(pe->finish, "", "reciprocal", "rsqrt", "sqrt"));
    add(form, pe->epsilon != 0, "epsilon");
}

static void name_port(struct task_form *form, const struct task *task, enum port_index index)
{
    const struct port *port = &task->ports[index];
    const char *name = NAME_OF(index, "source-1", "source-2", "result");
    begin(form, name);
    add(form, true, task->type == TASK_NE ? "ne" : "pe");
    add(form, true, NAME_OF(port->l2.type, "resident", "kept", "streamed", "queued"));
    add(form, index == PORT_RESULT && port->dma.enabled && !port->l2.unbuffered, "buffered");
    add(form, port->dma.enabled && port->dma.interleave > 1, "interleaved");

    if (task->type == TASK_NE || !(port->broadcast || port->transposed))
        return;
    begin(form, name);
    add(form, port->broadcast & BROADCAST_C, "broadcast-c");
    add(form, port->broadcast & BROADCAST_H, "broadcast-h");
    add(form, port->broadcast & BROADCAST_W, "broadcast-w");
    add(form, port->transposed, "transposed");
}

void task_form(const struct task *task, struct task_form *form)
{
    bool uses_scratch[2] = {false, false}; /* to read, and to write */
    form->count = 0;
    (task->type == TASK_NE ? name_neural : name_planar)(form, task);
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        const struct port *port = &task->ports[p];
        if (task_uses_port(task, p))
            name_port(form, task, p);
        uses_scratch[p == PORT_RESULT] |= port->dma.enabled && port->dma.slot == SLOT_SCRATCH;
    }
    if (uses_scratch[0])
        begin(form, "scratch read");
    if (uses_scratch[1])
        begin(form, "scratch written");
}

static int compare_aspect(const void *aspect, const void *row)
{
    return strcmp(aspect, ((const struct recorded_aspect *)row)->aspect);
}

const char *aspect_record(const struct chip *target, const char *aspect)
{
    const struct recorded_aspect *row =
        bsearch(aspect, target->forms->rows, target->forms->count, sizeof *row, compare_aspect);
    return row ? row->record : NULL;
}

enum evidence task_evidence(const struct chip *target, const struct task *task)
{
    struct task_form form;
    task_form(task, &form);
    for (size_t i = 0; i < form.count; i++)
        if (!aspect_record(target, form.aspects[i]))
            return EVIDENCE_INFERRED;
    return EVIDENCE_RECORDED;
}
