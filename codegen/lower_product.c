/* Linear layers, convolutions and matrix products: all convolutions to the cores. The passes
 * have cut them to sizes whose weights one task can take. */
#include "codegen/emit.h"
#include "codegen/select/activation_table.h"
#include "codegen/values.h"
#include "hw/table.h"
#include "support/fp16.h"

enum { MOST_INTERLEAVED = 8 }; /* the field has four bits */

static void product_init(struct lowering *l, struct work *work, const struct node *node)
{
    work_init(l, work, TASK_NE);
    work->step.task.ne.operation = NE_MAC;
    work->step.task.ne.scale = fp16_from_float((float)node->attrs.epilogue.scale);
}

/* The result keeps the image's inner axis, or is transposed to have its channels there. */
static struct view place_product(struct lowering *l, const struct node *node, struct task *task,
                                 int pixels, int channels)
{
    int inner = value_wish(l, node, INNER(pixels) | INNER(channels), pixels);
    task->ports[PORT_RESULT].transposed = inner != pixels;
    return value_place(l, node, inner);
}

/* A linear layer's rows are the pixels of an image with a channel for each feature. */
static void orient_linear(struct lowering *l, struct work *work, const struct node *node)
{
    const struct node *x = node->inputs[0];
    unsigned rows = 0;
    int longest = NO_AXIS;
    for (int axis = 0; axis < x->shape.rank - 1; axis++) {
        rows |= x->shape.dim[axis] > 1 ? INNER(view_axis(x->shape, axis)) : 0;
        if (longest == NO_AXIS || x->shape.dim[axis] >= x->shape.dim[longest])
            longest = axis;
    }
    const struct view *form = value_find(l, x, rows);
    int pixels = form ? view_inner(form) : view_axis(x->shape, longest);
    struct step *step = &work->step;
    step->views[PORT_SOURCE1] = value_as(l, x, pixels);
    step->views[PORT_RESULT] =
        place_product(l, node, &step->task, pixels, view_axis(node->shape, node->shape.rank - 1));

    int width = pixels == NO_AXIS ? AXIS_H : pixels;
    work_swap(work, width, AXIS_W);
    work_swap(work, width, AXIS_C);
    if (work_dim(work, AXIS_N) > work_dim(work, AXIS_H))
        work_swap(work, AXIS_N, AXIS_H);
}

static void orient_image(struct lowering *l, struct work *work, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    const struct node *x = node->inputs[0];
    const struct shape *weights = &node->inputs[1]->shape;
    struct task *task = &work->step.task;
    task->kernel_height = (uint32_t)weights->dim[2];
    task->kernel_width = (uint32_t)weights->dim[3];
    task->stride_y = (uint32_t)attrs->window.stride.at[0];
    task->stride_x = (uint32_t)attrs->window.stride.at[1];
    task->pad_top = (uint32_t)attrs->window.padding.at[0];
    task->pad_left = (uint32_t)attrs->window.padding.at[1];
    task->ne.unicast = attrs->window.groups > 1 && attrs->window.groups == weights->dim[0];
    task->groups = task->ne.unicast ? 1 : (uint32_t)attrs->window.groups;

    /* Only the form of a linear layer is on record with a transposed result. */
    int pixels = view_axis(node->shape, 3);
    bool can_transpose = weights->dim[2] * weights->dim[3] == 1 && task->stride_x == 1 &&
                         attrs->window.groups == 1 && weights->dim[0] <= MAX_EXTENT;
    work->step.views[PORT_SOURCE1] = value_as(l, x, view_axis(x->shape, 3));
    work->step.views[PORT_RESULT] =
        place_product(l, node, task, pixels, can_transpose ? view_axis(node->shape, 1) : pixels);
}

void lower_convolution(struct lowering *l, const struct node *node)
{
    struct work work;
    product_init(l, &work, node);
    if (node->op == OP_LINEAR)
        orient_linear(l, &work, node);
    else
        orient_image(l, &work, node);

    struct step *step = &work.step;
    struct task *task = &step->task;
    const struct view *out = &step->views[PORT_RESULT];
    const struct node *values = node->inputs[1];
    const struct node *bias = node->input_count > 2 ? node->inputs[2] : NULL;
    uint16_t table[TABLE_BYTES / 2] = {0};
    bool has_table = set_activation(task, node->attrs.epilogue.activation,
                                    &node->attrs.epilogue.parameters, table);
    struct convolution convolution = {
        .out_channels = out->dim[AXIS_C],
        .in_channels = values->shape.dim[1],
        .groups = task->groups,
        .kernel_height = task->kernel_height,
        .kernel_width = task->kernel_width,
        .stride = task->stride_x,
        .out_height = out->dim[AXIS_H],
        .out_width = out->dim[AXIS_W],
        .depthwise = task->ne.unicast,
        .bias = bias != NULL,
        .table = has_table,
        .transposed = task->ports[PORT_RESULT].transposed,
    };
    struct kernel_layout layout = convolution_layout(l->target, &convolution);
    if (has_table && !layout.table)
        attach_table(l, step, table);

    task->ne.cores_log2 = (uint32_t)layout.cores_log2;
    task->ne.group_log2 = (uint32_t)layout.group_log2;
    task->ne.has_bias_rows = layout.bias;
    task->ne.sparse = layout.sparse_mask_bits != 0;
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
    step->kernel = weight_pool_kernel(l->plan->weights, values, bias, &layout, table);
    emit_convolution(l, &work);
}

/* Rows of a product's left operand, lying in memory as the cores read weights. */
struct kernel_rows {
    int64_t first, count;
    int64_t interleave; /* rows for each core */
    struct view view;   /* its H axis counts groups of that many rows */
};

static struct kernel_rows stage_rows(struct lowering *l, const struct node *a, int64_t first,
                                     int64_t count, int64_t interleave)
{
    struct view rows = value_as(l, a, view_axis(a->shape, a->shape.rank - 1));
    view_narrow(&rows, AXIS_H, first, count);
    const struct buffer *buffer = rows.buffer;
    bool is_input = buffer->kind == BUFFER_SURFACE &&
                    l->plan->model.surfaces[buffer->surface].role == ROLE_INPUT &&
                    !l->plan->model.surfaces[buffer->surface].is_cache;
    if (interleave == 1 && is_input)
        return (struct kernel_rows){first, count, 1, rows};

    /* The batch is flattened, since an image would be stored with its rows outermost. */
    int64_t batch = rows.dim[AXIS_N] * rows.dim[AXIS_C];
    struct shape shape = {3, {batch, count / interleave, interleave * rows.dim[AXIS_W]}};
    struct view staged = new_temporary(l, shape, view_axis(shape, 2));
    staged.buffer->memory_only = true;
    staged.stride[AXIS_N] = rows.dim[AXIS_C] * staged.stride[AXIS_C];
    staged.dim[AXIS_N] = rows.dim[AXIS_N];
    staged.dim[AXIS_C] = rows.dim[AXIS_C];

    struct work work;
    work_init(l, &work, TASK_PE_UNARY);
    struct view *result = &work.step.views[PORT_RESULT];
    work.step.task.ports[PORT_RESULT].dma.interleave = (uint32_t)interleave;
    work.step.views[PORT_SOURCE1] = rows;
    *result = staged;
    result->dim[AXIS_H] = count;
    result->dim[AXIS_W] = rows.dim[AXIS_W];
    result->stride[AXIS_W] = 1;
    work_swap(&work, AXIS_C, AXIS_H);
    if (work_dim(&work, AXIS_H) == 1)
        result->stride[AXIS_H] = result->stride[AXIS_C];
    emit_elementwise(l, &work);
    return (struct kernel_rows){first, count, interleave, staged};
}

/* One task's worth of those rows, from `row` on, for one matrix of the batch. */
static void emit_rows(struct lowering *l, struct work work, const struct kernel_rows *rows,
                      int64_t row, int64_t outer, int64_t inner)
{
    struct step *step = &work.step;
    struct task *task = &step->task;
    int64_t count = min64(CORE_COUNT * rows->interleave, rows->count - row);
    int64_t cores = count / rows->interleave;
    struct view kernel = rows->view;
    struct view *views[] = {&kernel, &step->views[PORT_SOURCE1], &step->views[PORT_RESULT]};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        view_narrow(views[i], AXIS_N, outer, 1);
        view_narrow(views[i], AXIS_C, inner, 1);
    }
    view_narrow(&kernel, AXIS_H, row / rows->interleave, cores);
    view_narrow(&step->views[PORT_RESULT], AXIS_H, rows->first + row, count);
    work_swap(&work, AXIS_C, AXIS_H);

    step->kernel_buffer = kernel.buffer;
    task->kernel.bound = 1;
    task->ne.cores_log2 = (uint32_t)ceil_log2(cores);
    task->ne.group_log2 = (uint32_t)ceil_log2(rows->interleave);
    for (int core = 0; core < cores; core++)
        task->kernel.cores[core] = (struct core_stream){
            .enabled = 1,
            .offset = (uint32_t)(2 * (kernel.offset + core * kernel.stride[AXIS_H])),
            .size = (uint32_t)align_up(2 * kernel.dim[AXIS_W], DMA_ALIGNMENT),
        };
    emit_convolution(l, &work);
}

/* In a * b the left operand is the kernel and the right one the image. A task takes one row for
 * each core, or 2, 4 or 8 once a copy has interleaved them. */
void lower_matmul(struct lowering *l, const struct node *node)
{
    const struct node *a = node->inputs[0];
    const struct node *b = node->inputs[1];
    int rank = node->shape.rank;
    int64_t rows = node->shape.dim[rank - 2];
    int64_t depth = a->shape.dim[a->shape.rank - 1];

    struct kernel_rows groups[4];
    size_t group_count = 0;
    bool can_transpose = true; /* if so, each task's rows have to start a line */
    for (int64_t first = 0, interleave = MOST_INTERLEAVED; first < rows; interleave /= 2) {
        int64_t count = rows - first;
        if (interleave > 1)
            count = 2 * interleave * depth > KERNEL_MEMORY_BYTES
                        ? 0
                        : count - count % (CORE_COUNT * interleave);
        if (count)
            groups[group_count++] = stage_rows(l, a, first, count, interleave);
        can_transpose &= interleave > 1 || count <= CORE_COUNT;
        first += count;
    }

    struct work work;
    product_init(l, &work, node);
    struct step *step = &work.step;
    step->task.ne.nonlinearity =
        node->attrs.epilogue.activation == OP_RELU ? NONLINEAR_RELU : NONLINEAR_NONE;
    int pixels = view_axis(node->shape, rank - 1);
    step->views[PORT_SOURCE1] = value_as(l, b, view_axis(b->shape, b->shape.rank - 1));
    struct view out = place_product(l, node, &step->task, pixels,
                                    can_transpose ? view_axis(node->shape, rank - 2) : pixels);
    step->views[PORT_RESULT] = out;
    for (int64_t matrix = 0; matrix < out.dim[AXIS_N] * out.dim[AXIS_C] && !l->failed; matrix++)
        for (const struct kernel_rows *group = groups; group < groups + group_count; group++)
            for (int64_t row = 0; row < group->count && !l->failed;
                 row += CORE_COUNT * group->interleave)
                emit_rows(l, work, group, row, matrix / out.dim[AXIS_C], matrix % out.dim[AXIS_C]);
}
