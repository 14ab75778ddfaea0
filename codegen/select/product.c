/* Linear layers, convolutions and matrix products: all convolutions to the cores. The passes
 * have cut them to sizes whose weights one task can take. */
#include "codegen/select/product.h"

#include "codegen/select/activation_table.h"
#include "codegen/select/placement.h"
#include "hw/table.h"
#include "support/fp16.h"

enum { MOST_INTERLEAVED = 8 }; /* the field has four bits */

static void product_init(struct step *step, const struct node *node)
{
    step_init(step, TASK_NE);
    step->task.ne.operation = NE_MAC;
    step->task.ne.scale = fp16_from_float((float)node->attrs.epilogue.scale);
}

/* The result keeps the image's inner axis, or is transposed to have its channels there. */
static struct operand place_product(struct selector *s, const struct node *node, struct task *task,
                                    int pixels, int channels)
{
    int inner = value_wish(s, node, INNER(pixels) | INNER(channels), pixels);
    task->ports[PORT_RESULT].transposed = inner != pixels;
    return value_place(s, node, inner);
}

/* A linear layer's rows are the pixels of an image with a channel for each feature:
 *
 *                  N       C         H       W
 *     the tensor   rows    rows      rows    features
 *     the step     rows    features  rows    pixels
 *
 * `pixels` is the axis of rows that is contiguous, or with one row an axis of size 1. Of the
 * other two axes of rows the shorter goes to N, which tiling loops over. */
static void orient_linear(struct selector *s, struct step *step, const struct node *node)
{
    const struct node *x = node->inputs[0];
    unsigned rows = 0;
    int longest = NO_AXIS;
    for (int axis = 0; axis < x->shape.rank - 1; axis++) {
        rows |= x->shape.dim[axis] > 1 ? INNER(operand_axis(x->shape, axis)) : 0;
        if (longest == NO_AXIS || x->shape.dim[axis] >= x->shape.dim[longest])
            longest = axis;
    }
    const struct operand *placement = value_find(s, x, rows);
    int pixels = placement ? operand_inner(placement) : operand_axis(x->shape, longest);
    step->operands[PORT_SOURCE1] = value_as(s, x, pixels);
    step->operands[PORT_RESULT] = place_product(s, node, &step->task, pixels,
                                                operand_axis(node->shape, node->shape.rank - 1));

    int width = pixels == NO_AXIS ? AXIS_H : pixels;
    step_swap(step, width, AXIS_W);
    step_swap(step, width, AXIS_C);
    if (step_dim(step, AXIS_N) > step_dim(step, AXIS_H))
        step_swap(step, AXIS_N, AXIS_H);
}

static void orient_image(struct selector *s, struct step *step, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    const struct node *x = node->inputs[0];
    const struct shape *weights = &node->inputs[1]->shape;
    struct task *task = &step->task;
    task->stride_y = (uint32_t)attrs->window.stride.at[0];
    task->stride_x = (uint32_t)attrs->window.stride.at[1];
    task->pad_top = (uint32_t)attrs->window.padding.at[0];
    task->pad_left = (uint32_t)attrs->window.padding.at[1];

    /* Only the form of a linear layer is on record with a transposed result. */
    int pixels = operand_axis(node->shape, 3);
    bool can_transpose = weights->dim[2] * weights->dim[3] == 1 && task->stride_x == 1 &&
                         attrs->window.groups == 1 && weights->dim[0] <= MAX_EXTENT;
    step->operands[PORT_SOURCE1] = value_as(s, x, operand_axis(x->shape, 3));
    step->operands[PORT_RESULT] =
        place_product(s, node, task, pixels, can_transpose ? operand_axis(node->shape, 1) : pixels);
}

void select_convolution(struct selector *s, const struct node *node)
{
    struct step step;
    product_init(&step, node);
    if (node->op == OP_LINEAR)
        orient_linear(s, &step, node);
    else
        orient_image(s, &step, node);

    struct task *task = &step.task;
    const struct operand *out = &step.operands[PORT_RESULT];
    const struct node *values = node->inputs[1];
    const struct node *bias = node->input_count > 2 ? node->inputs[2] : NULL;
    uint16_t table[TABLE_HALVES] = {0};
    bool has_table = set_activation(task, node->attrs.epilogue.activation,
                                    &node->attrs.epilogue.parameters, table);
    struct convolution convolution = convolution_of_weight(values->shape.dim, values->shape.rank,
                                                           node_groups(node), task->stride_x);
    convolution.out_height = out->dim[AXIS_H];
    convolution.out_width = out->dim[AXIS_W];
    convolution.shared = s->result->tail_rows > 1;
    convolution.format = (enum weight_format)node->attrs.storage;
    convolution.bias = bias != NULL;
    convolution.table = has_table;
    convolution.transposed = task->ports[PORT_RESULT].transposed;
    task->kernel_height = (uint32_t)convolution.kernel_height;
    task->kernel_width = (uint32_t)convolution.kernel_width;
    task->groups = (uint32_t)convolution.groups;
    task->ne.unicast = convolution.depthwise;

    struct kernel_layout layout = convolution_layout(s->target, &convolution);
    step.table_name = has_table ? op_name(node->attrs.epilogue.activation) : NULL;

    task_set_weight_format(task, layout.format);
    task->ne.cores_log2 = (uint32_t)layout.cores_log2;
    task->ne.group_log2 = (uint32_t)layout.group_log2;
    task->ne.has_bias_rows = layout.bias;
    task->ne.has_scale_rows = layout.scales;
    task->ne.sparse = layout.sparse_mask_bits != 0;
    task->ne.small_source = layout.small_source;
    task->kernel.bound = 1;
    task->kernel.slot = SLOT_CONSTANTS;
    int64_t offset = 0;
    for (int core = 0; core < CORE_COUNT; core++) {
        int64_t bytes = stream_bytes(&layout, core);
        if (bytes)
            task->kernel.cores[core] = (struct core_stream){
                .enabled = 1, .offset = (uint32_t)offset, .size = (uint32_t)bytes};
        offset += bytes;
    }
    struct weight_key key = {WEIGHT_KERNEL, values, bias, .layout = layout};
    if (has_table)
        memcpy(key.table, table, TABLE_BYTES);
    if (layout.scales) { /* whether the task's factor counts beside them is not known */
        key.factor = node->attrs.epilogue.scale;
        task->ne.scale = FP16_ONE;
    }
    step.kernel = weight_pool_get(s->weights, &key);
    step.kernel_name = constant_name(values);
    add_step(s, &step);
}

/* Rows of a product's left operand, lying in memory as the cores read weights. */
struct kernel_rows {
    int64_t first, count;
    int64_t interleave;     /* rows for each core */
    struct operand operand; /* its H axis counts groups of that many rows */
};

static struct kernel_rows stage_rows(struct selector *s, const struct node *a, int64_t first,
                                     int64_t count, int64_t interleave)
{
    struct operand rows = value_as(s, a, operand_axis(a->shape, a->shape.rank - 1));
    operand_narrow(&rows, AXIS_H, first, count);
    if (interleave == 1 && rows.buffer->kind == BUFFER_INPUT)
        return (struct kernel_rows){first, count, 1, rows};

    /* The batch is flattened, since an image would be stored with its rows outermost. */
    int64_t batch = rows.dim[AXIS_N] * rows.dim[AXIS_C];
    struct shape shape = {3, {batch, count / interleave, interleave * rows.dim[AXIS_W]}};
    struct operand staged = new_temporary(s, a, shape, operand_axis(shape, 2));
    staged.buffer->memory_only = true;
    staged.stride[AXIS_N] = rows.dim[AXIS_C] * staged.stride[AXIS_C];
    staged.dim[AXIS_N] = rows.dim[AXIS_N];
    staged.dim[AXIS_C] = rows.dim[AXIS_C];

    /* The DMA interleaves channels, so the copy takes the rows as its channels. With an
     * interleave of 2, rows a, b, c, d become the lines a0 b0 a1 b1 ... and c0 d0 c1 d1 ... */
    struct step step;
    step_init(&step, TASK_PE_UNARY);
    struct operand *result = &step.operands[PORT_RESULT];
    step.task.ports[PORT_RESULT].dma.interleave = (uint32_t)interleave;
    step.operands[PORT_SOURCE1] = rows;
    *result = staged;
    result->dim[AXIS_H] = count;
    result->dim[AXIS_W] = rows.dim[AXIS_W];
    result->stride[AXIS_W] = 1;
    step_swap(&step, AXIS_C, AXIS_H);
    if (step_dim(&step, AXIS_H) == 1)
        result->stride[AXIS_H] = result->stride[AXIS_C];
    add_step(s, &step);
    return (struct kernel_rows){first, count, interleave, staged};
}

struct staged_rows {
    struct kernel_rows rows;
    struct staged_rows *next;
};

/* Finds those rows among the ones that were staged for an earlier product. */
static bool find_rows(struct selector *s, const struct node *a, struct kernel_rows *wanted)
{
    for (const struct staged_rows *at = *value_staged_rows(s, a); at; at = at->next) {
        int64_t skipped = wanted->first - at->rows.first;
        if (at->rows.interleave == wanted->interleave && skipped >= 0 &&
            skipped % wanted->interleave == 0 && skipped + wanted->count <= at->rows.count) {
            wanted->operand = at->rows.operand;
            operand_narrow(&wanted->operand, AXIS_H, skipped / wanted->interleave,
                           wanted->count / wanted->interleave);
            return true;
        }
    }
    return false;
}

static void keep_rows(struct selector *s, const struct node *a, struct kernel_rows rows)
{
    struct staged_rows **list = value_staged_rows(s, a);
    *list = arena_copy(s->arena, &(struct staged_rows){rows, *list}, sizeof **list);
}

/* Rows are staged once, however many products read them. Bands of rows that together cover a
 * value are staged by one task, with the first of them. */
static struct kernel_rows kernel_rows_of(struct selector *s, const struct node *a, int64_t first,
                                         int64_t count, int64_t interleave)
{
    struct kernel_rows rows = {.first = first, .count = count, .interleave = interleave};
    int axis = a->shape.rank - 2;
    if (a->op == OP_SLICE && a->attrs.slice.dim == axis && a->attrs.slice.step == 1) {
        const struct node *whole = a->inputs[0];
        int64_t all = whole->shape.dim[axis];
        if (a->attrs.slice.start == 0 && count == a->shape.dim[axis] && count >= CORE_COUNT &&
            !whole->constant && count * (int64_t)value_uses(s, whole) >= all &&
            !*value_staged_rows(s, whole))
            keep_rows(s, whole,
                      stage_rows(s, whole, 0, all - all % (CORE_COUNT * interleave), interleave));
        rows.first += a->attrs.slice.start;
        bool found = find_rows(s, whole, &rows);
        rows.first = first;
        if (found)
            return rows;
    }
    if (!find_rows(s, a, &rows)) {
        rows = stage_rows(s, a, first, count, interleave);
        keep_rows(s, a, rows);
    }
    return rows;
}

/* One task's worth of those rows, from `row` on, for one matrix of the batch. */
static void add_rows(struct selector *s, struct step step, const struct kernel_rows *rows,
                     int64_t row, int64_t outer, int64_t inner)
{
    struct task *task = &step.task;
    int64_t count = min64(CORE_COUNT * rows->interleave, rows->count - row);
    int64_t cores = count / rows->interleave;
    struct operand kernel = rows->operand;
    struct operand *operands[] = {&kernel, &step.operands[PORT_SOURCE1],
                                  &step.operands[PORT_RESULT]};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        operand_narrow(operands[i], AXIS_N, outer, 1);
        operand_narrow(operands[i], AXIS_C, inner, 1);
    }
    operand_narrow(&kernel, AXIS_H, row / rows->interleave, cores);
    operand_narrow(&step.operands[PORT_RESULT], AXIS_H, rows->first + row, count);
    /* The image's rows are the depth of the product and the result's are the kernel's: to the
     * cores both are channels. */
    step_swap(&step, AXIS_C, AXIS_H);

    step.kernel_buffer = kernel.buffer;
    task->kernel.bound = 1;
    task->ne.cores_log2 = (uint32_t)ceil_log2(cores);
    task->ne.group_log2 = (uint32_t)ceil_log2(rows->interleave);
    for (int core = 0; core < cores; core++)
        task->kernel.cores[core] = (struct core_stream){
            .enabled = 1,
            .offset = (uint32_t)(ELEMENT_BYTES * (kernel.offset + core * kernel.stride[AXIS_H])),
            .size = (uint32_t)align_up(ELEMENT_BYTES * kernel.dim[AXIS_W], DMA_ALIGNMENT),
        };
    add_step(s, &step);
}

/* In a * b the left operand is the kernel and the right one the image. A task takes one row for
 * each core, or 2, 4 or 8 once a copy has interleaved them. */
void select_matmul(struct selector *s, const struct node *node)
{
    const struct node *a = node->inputs[0];
    const struct node *b = node->inputs[1];
    int rank = node->shape.rank;
    int64_t rows = node->shape.dim[rank - 2];
    int64_t depth = a->shape.dim[a->shape.rank - 1];

    struct kernel_rows groups[4]; /* one for each interleave: 8, 4, 2 and 1 */
    size_t group_count = 0;
    bool can_transpose = true; /* if so, each task's rows have to start a line */
    for (int64_t first = 0, interleave = MOST_INTERLEAVED; first < rows; interleave /= 2) {
        int64_t count = rows - first;
        if (interleave > 1)
            count = ELEMENT_BYTES * interleave * depth > KERNEL_MEMORY_BYTES
                        ? 0
                        : count - count % (CORE_COUNT * interleave);
        if (count)
            groups[group_count++] = kernel_rows_of(s, a, first, count, interleave);
        can_transpose &= interleave > 1 || count <= CORE_COUNT;
        first += count;
    }

    struct step step;
    product_init(&step, node);
    step.task.ne.nonlinearity =
        node->attrs.epilogue.activation == OP_RELU ? NONLINEAR_RELU : NONLINEAR_NONE;
    int pixels = operand_axis(node->shape, rank - 1);
    step.operands[PORT_SOURCE1] = value_as(s, b, operand_axis(b->shape, b->shape.rank - 1));
    struct operand out = place_product(
        s, node, &step.task, pixels, can_transpose ? operand_axis(node->shape, rank - 2) : pixels);
    step.operands[PORT_RESULT] = out;
    for (int64_t matrix = 0; matrix < out.dim[AXIS_N] * out.dim[AXIS_C] && !s->failed; matrix++)
        for (const struct kernel_rows *group = groups; group < groups + group_count; group++)
            for (int64_t row = 0; row < group->count && !s->failed;
                 row += CORE_COUNT * group->interleave)
                add_rows(s, step, group, row, matrix / out.dim[AXIS_C], matrix % out.dim[AXIS_C]);
}
