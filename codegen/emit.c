/* Tiles are sized as if every port went through memory. Allocation can then only make a step
 * smaller, by keeping a buffer in L2, and never has to cut one again. */
#include "codegen/emit.h"

void work_init(struct lowering *l, struct work *work, enum task_type type)
{
    *work = (struct work){.step.origin.may_overflow = l->node->attrs.may_overflow};
    task_init(&work->step.task, type);
}

void bypass_init(struct lowering *l, struct work *work, struct view from, struct view to)
{
    work_init(l, work, TASK_NE);
    struct ne_config *ne = &work->step.task.ne;
    ne->operation = NE_BYPASS;
    ne->implicit_kernel = ne->unicast = 1;
    work->step.views[PORT_SOURCE1] = from;
    work->step.views[PORT_RESULT] = to;
}

int64_t work_dim(const struct work *work, int axis)
{
    int64_t dim = 1;
    for (int port = 0; port < PORT_COUNT; port++)
        if (work->step.views[port].buffer)
            dim = max64(dim, work->step.views[port].dim[axis]);
    return dim;
}

void work_swap(struct work *work, int a, int b)
{
    for (int port = 0; port < PORT_COUNT; port++)
        view_swap(&work->step.views[port], a, b);
}

int work_spare_axis(const struct work *work)
{
    for (int axis = AXIS_H; axis >= 0; axis--)
        if (work_dim(work, axis) == 1)
            return axis;
    return NO_AXIS;
}

void work_set_width(struct work *work, int axis)
{
    if (axis == NO_AXIS)
        axis = work_dim(work, AXIS_W) == 1 ? AXIS_W : work_spare_axis(work);
    work_swap(work, axis, AXIS_W);
}

struct extent view_extent(const struct view *view)
{
    return (struct extent){view->dim[AXIS_C], view->dim[AXIS_H], view->dim[AXIS_W]};
}

bool step_port_is_parked(const struct chip *target, const struct step *step, enum port_index port)
{
    const struct port *source = &step->task.ports[port];
    bool holds_gains = step->task.type == TASK_PE_GAIN_OFFSET && port == PORT_SOURCE2;
    return target->parks_broadcasts && port != PORT_RESULT &&
           (source->broadcast || source->transposed || holds_gains);
}

int64_t step_port_bytes(const struct chip *target, const struct step *step, enum port_index port)
{
    const struct task *task = &step->task;
    if (!step->views[port].buffer)
        return 0;
    if (port == PORT_RESULT && !result_is_buffered(task))
        return unbuffered_result_bytes(task);
    struct extent extent = view_extent(&step->views[port]);
    bool parked = step_port_is_parked(target, step, port);
    struct strides strides = streamed_strides(task, extent, parked || task->ports[port].transposed);
    if (!parked) /* the second source may start a line later */
        return streamed_rows(task, extent.height) * strides.row +
               (port == PORT_SOURCE2 ? DMA_ALIGNMENT : 0);
    /* The parked copy and the stream that fills it, each with the most padding a row can get. */
    return 2 * extent.height * (strides.depth + MOST_ROW_PADDING_BYTES);
}

static int64_t step_bytes(const struct chip *target, const struct step *step)
{
    int64_t bytes = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        bytes += step_port_bytes(target, step, (enum port_index)port);
    return bytes;
}

/* Gives a step its sizes from its views, and turns the views of transposed ports. */
static void finish_step(const struct chip *target, struct step *step)
{
    struct task *task = &step->task;
    const struct view *source = &step->views[PORT_SOURCE1];
    const struct view *result = &step->views[PORT_RESULT];
    struct view in = *source;
    if (task->type != TASK_NE && task->type != TASK_PE_GAIN_OFFSET)
        for (int axis = 0; axis < VIEW_RANK; axis++)
            in.dim[axis] =
                max64(max64(in.dim[axis], step->views[PORT_SOURCE2].dim[axis]), result->dim[axis]);
    const struct view *out = task->type == TASK_NE ? result : &in;

    task->groups = (uint32_t)in.dim[AXIS_N];
    task->in_channels = (uint32_t)in.dim[AXIS_C];
    task->in_height = (uint32_t)in.dim[AXIS_H];
    task->in_width = (uint32_t)in.dim[AXIS_W];
    task->out_channels = (uint32_t)out->dim[AXIS_C];
    task->out_height = (uint32_t)out->dim[AXIS_H];
    task->out_width = (uint32_t)out->dim[AXIS_W];
    if (task->type == TASK_NE && task->ne.operation == NE_MAX)
        task->ne.unicast_channels = task->in_channels;

    static const uint32_t bits[VIEW_RANK] = {0, 0, BROADCAST_C, BROADCAST_H, BROADCAST_W};
    for (int port = 0; port < PORT_COUNT; port++) {
        struct view *view = &step->views[port];
        bool may_broadcast = port != PORT_RESULT && task->type != TASK_PE_GAIN_OFFSET;
        for (int axis = 0; view->buffer && axis < VIEW_RANK; axis++) {
            bool repeats = port != PORT_RESULT && view->dim[axis] == 1 && in.dim[axis] > 1;
            if (repeats && may_broadcast)
                task->ports[port].broadcast |= bits[axis];
            if (repeats && axis == AXIS_N)
                view->stride[axis] = 0;
        }
        if (task->ports[port].transposed)
            view_swap(view, AXIS_C, AXIS_W);
    }
    task_divide_work(target, task);
}

static void append(struct lowering *l, const struct step *step)
{
    if (l->step_count >= MAX_STEPS)
        lowering_fail(
            l, arena_printf(l->arena, "takes the model past its limit of %d tasks", MAX_STEPS));
    else if (step_bytes(l->target, step) > L2_BYTES)
        lowering_fail(l, "cannot be cut into tasks that fit L2");
    if (!l->failed)
        PUSH(l->arena, l->steps, l->step_count, arena_copy(l->arena, step, sizeof *step));
}

static struct step elementwise_tile(const struct chip *target, const struct work *work,
                                    const int64_t *start, const int64_t *size)
{
    struct step step = work->step;
    for (int port = 0; port < PORT_COUNT; port++) {
        struct view *view = &step.views[port];
        int64_t interleave = max64(step.task.ports[port].dma.interleave, 1);
        bool holds_gains = step.task.type == TASK_PE_GAIN_OFFSET && port == PORT_SOURCE2;
        for (int axis = 0; view->buffer && axis < VIEW_RANK; axis++) {
            int64_t first = axis == AXIS_C   ? start[axis] / interleave
                            : axis == AXIS_W ? start[axis] * interleave
                                             : start[axis];
            if (!holds_gains || axis != AXIS_H)
                view_narrow(view, axis, first, min64(size[axis], view->dim[axis] - start[axis]));
        }
    }
    finish_step(target, &step);
    return step;
}

/* The gains and offsets are two rows whatever the image's height. */
static int64_t elementwise_dim(const struct work *work, int axis)
{
    return work->step.task.type == TASK_PE_GAIN_OFFSET ? work->step.views[PORT_SOURCE1].dim[axis]
                                                       : work_dim(work, axis);
}

static bool starts_on_lines(const struct task *task, int axis)
{
    for (int port = 0; axis == AXIS_C && port < PORT_COUNT; port++)
        if (task->ports[port].transposed || task->ports[port].dma.interleave > 1)
            return true;
    return axis == AXIS_W;
}

/* The last tile of an axis can take another form than the first, so every corner is tried. */
static bool tiles_fit(const struct chip *target, const struct work *work, const int64_t *size)
{
    for (int corner = 0; corner < 8; corner++) {
        int64_t start[VIEW_RANK] = {0};
        bool distinct = true;
        for (int axis = AXIS_C; axis <= AXIS_W; axis++) {
            if (corner >> (axis - AXIS_C) & 1) {
                start[axis] = (elementwise_dim(work, axis) - 1) / size[axis] * size[axis];
                distinct &= start[axis] > 0;
            }
        }
        if (!distinct)
            continue;
        struct step tile = elementwise_tile(target, work, start, size);
        if (step_bytes(target, &tile) > L2_BYTES)
            return false;
    }
    return true;
}

/* Halves the rows or the channels, whichever are more; the width only when neither can be. */
static bool shrink(const struct work *work, int64_t *size)
{
    int64_t halves[VIEW_RANK];
    int best = NO_AXIS;
    for (int axis = AXIS_C; axis <= AXIS_W; axis++) {
        int64_t unit = starts_on_lines(&work->step.task, axis) ? LINE_ELEMENTS : 1;
        halves[axis] = align_up(ceil_div(size[axis], 2), unit);
        if (!(work->whole_axes >> axis & 1) && halves[axis] < size[axis] &&
            (best == NO_AXIS || (axis == AXIS_H && size[axis] > size[best])))
            best = axis;
    }
    if (best != NO_AXIS)
        size[best] = halves[best];
    return best != NO_AXIS;
}

/* The cores are known to take groups only with weights, and a parked operand has none. */
static int64_t most_groups(const struct chip *target, const struct work *work)
{
    if (work->step.task.type == TASK_NE)
        return 1;
    int64_t start[VIEW_RANK] = {0};
    int64_t size[VIEW_RANK] = {1, 2, 2, 2, 2};
    struct step tile = elementwise_tile(target, work, start, size);
    for (int port = 0; port < PORT_RESULT; port++)
        if (tile.views[port].dim[AXIS_N] > 1 &&
            step_port_is_parked(target, &tile, (enum port_index)port))
            return 1;
    return MAX_GROUPS;
}

static bool next_tile(const struct work *work, int64_t *start, const int64_t *size)
{
    for (int axis = VIEW_RANK - 1; axis >= 0; axis--) {
        start[axis] += size[axis];
        if (start[axis] < elementwise_dim(work, axis))
            return true;
        start[axis] = 0;
    }
    return false;
}

void emit_elementwise(struct lowering *l, struct work *work)
{
    bool channels_are_rows = starts_on_lines(&work->step.task, AXIS_C);
    int64_t size[VIEW_RANK] = {1, most_groups(l->target, work),
                               channels_are_rows ? MAX_EXTENT : MAX_CHANNELS, MAX_EXTENT,
                               MAX_EXTENT};
    for (int axis = 0; axis < VIEW_RANK; axis++)
        size[axis] = min64(size[axis], elementwise_dim(work, axis));
    while (!tiles_fit(l->target, work, size) && shrink(work, size))
        continue;

    int64_t start[VIEW_RANK] = {0};
    do {
        struct step tile = elementwise_tile(l->target, work, start, size);
        append(l, &tile);
    } while (!l->failed && next_tile(work, start, size));
}

/* One image's groups take the place of the batch. */
static void view_groups(struct view *view, int64_t groups)
{
    view->dim[AXIS_N] = groups;
    view->dim[AXIS_C] /= groups;
    view->stride[AXIS_N] = view->dim[AXIS_C] * view->stride[AXIS_C];
}

/* Output rows from `y` and columns from `x` of one image, with the input that they need. */
static struct step convolution_tile(const struct chip *target, const struct work *work,
                                    int64_t image, int64_t y, int64_t rows, int64_t x,
                                    int64_t columns)
{
    struct step step = work->step;
    struct task *task = &step.task;
    struct view *in = &step.views[PORT_SOURCE1];
    struct view *out = &step.views[PORT_RESULT];
    int64_t batch = out->dim[AXIS_N];
    for (int port = 0; port < PORT_COUNT; port += PORT_RESULT) {
        view_narrow(&step.views[port], AXIS_LOOP, image / batch, 1);
        view_narrow(&step.views[port], AXIS_N, image % batch, 1);
        if (task->groups > 1)
            view_groups(&step.views[port], task->groups);
    }
    if (rows < out->dim[AXIS_H]) {
        rows = min64(rows, out->dim[AXIS_H] - y);
        int64_t top = y * task->stride_y - task->pad_top;
        int64_t bottom = top + (rows - 1) * task->stride_y + task->kernel_height;
        task->pad_top = (uint32_t)max64(-top, 0);
        view_narrow(in, AXIS_H, max64(top, 0), min64(bottom, in->dim[AXIS_H]) - max64(top, 0));
        view_narrow(out, AXIS_H, y, rows);
    }
    if (columns < out->dim[AXIS_W]) {
        columns = min64(columns, out->dim[AXIS_W] - x);
        view_narrow(in, AXIS_W, x, columns);
        view_narrow(out, AXIS_W, x, columns);
    }
    finish_step(target, &step);
    return step;
}

static bool convolution_fits(const struct chip *target, const struct work *work, int64_t rows,
                             int64_t columns)
{
    const struct task *task = &work->step.task;
    struct step tile = convolution_tile(target, work, 0, 0, rows, 0, columns);
    /* A tile below the first has no padding in place of rows, and a small one pads them more. */
    int64_t height = work->step.views[PORT_SOURCE1].dim[AXIS_H];
    height = min64(height, max64(tile.task.in_height + task->pad_top, task->kernel_height));
    struct strides in = streamed_strides(&tile.task, view_extent(&tile.views[PORT_SOURCE1]), false);
    return max64(height, rows) <= MAX_EXTENT &&
           streamed_rows(&tile.task, height) * (in.depth + MOST_ROW_PADDING_BYTES) <=
               SOURCE_BUDGET_BYTES;
}

void emit_convolution(struct lowering *l, const struct work *work)
{
    const struct view *out = &work->step.views[PORT_RESULT];
    int64_t rows = out->dim[AXIS_H];
    int64_t columns = min64(out->dim[AXIS_W], MAX_EXTENT);
    while (!convolution_fits(l->target, work, rows, columns)) {
        if (rows > 1)
            rows = ceil_div(rows, 2);
        else if (columns > LINE_ELEMENTS && task_is_pointwise_in_width(&work->step.task))
            columns = align_up(ceil_div(columns, 2), LINE_ELEMENTS);
        else
            break;
    }
    for (int64_t image = 0; image < out->dim[AXIS_LOOP] * out->dim[AXIS_N] && !l->failed; image++) {
        for (int64_t y = 0; y < out->dim[AXIS_H] && !l->failed; y += rows) {
            for (int64_t x = 0; x < out->dim[AXIS_W]; x += columns) {
                struct step tile = convolution_tile(l->target, work, image, y, rows, x, columns);
                append(l, &tile);
            }
        }
    }
}
