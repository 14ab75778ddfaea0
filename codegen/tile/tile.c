/* Tiles are sized as if every port went through memory. Allocation can then only make a step
 * smaller, by keeping a buffer in L2, and never has to cut one again. */
#include "codegen/tile/tile.h"

struct tiler {
    struct step_list *list;
    struct step *spare; /* the whole step's memory, which its first tile takes over */
};

static int64_t step_bytes(const struct chip *target, const struct step *step)
{
    int64_t bytes = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        bytes += step_port_bytes(target, step, (enum port_index)port);
    return bytes;
}

/* Gives a step its sizes from its operands, and turns the operands of transposed ports. */
static void finish_step(const struct chip *target, struct step *step)
{
    struct task *task = &step->task;
    const struct operand *source = &step->operands[PORT_SOURCE1];
    const struct operand *result = &step->operands[PORT_RESULT];
    struct operand in = *source;
    bool has_window = task->type == TASK_NE || task->type == TASK_PE_POOL;
    if (!has_window && task->type != TASK_PE_GAIN_OFFSET)
        for (int axis = 0; axis < OPERAND_RANK; axis++)
            in.dim[axis] = max64(max64(in.dim[axis], step->operands[PORT_SOURCE2].dim[axis]),
                                 result->dim[axis]);
    const struct operand *out = has_window ? result : &in;

    task->groups = (uint32_t)in.dim[AXIS_N];
    task->in_channels = (uint32_t)in.dim[AXIS_C];
    task->in_height = (uint32_t)in.dim[AXIS_H];
    task->in_width = (uint32_t)in.dim[AXIS_W];
    task->out_channels = (uint32_t)out->dim[AXIS_C];
    task->out_height = (uint32_t)out->dim[AXIS_H];
    task->out_width = (uint32_t)out->dim[AXIS_W];
    if (task->type == TASK_NE && task->ne.operation == NE_MAX)
        task->ne.unicast_channels = task->in_channels;

    static const uint32_t bits[OPERAND_RANK] = {0, 0, BROADCAST_C, BROADCAST_H, BROADCAST_W};
    for (int port = 0; port < PORT_COUNT; port++) {
        struct operand *operand = &step->operands[port];
        bool may_broadcast = port != PORT_RESULT && task->type != TASK_PE_GAIN_OFFSET;
        for (int axis = 0; operand->buffer && axis < OPERAND_RANK; axis++) {
            bool repeats = port != PORT_RESULT && operand->dim[axis] == 1 && in.dim[axis] > 1;
            if (repeats && may_broadcast)
                task->ports[port].broadcast |= bits[axis];
            if (repeats && axis == AXIS_N)
                operand->stride[axis] = 0;
        }
        if (task->ports[port].transposed)
            operand_swap(operand, AXIS_C, AXIS_W);
    }
    task_divide_work(target, task);
}

static bool append(struct tiler *t, const struct step *tile)
{
    struct step_list *list = t->list;
    const struct step_layer *layer = &list->layers[tile->origin.layer];
    if (!steps_have_room(list, tile->origin.layer))
        return false;
    if (step_bytes(list->target, tile) > L2_BYTES)
        return diag_error(list->diag, layer->loc, "'%s' cannot be cut into tasks that fit L2",
                          layer->name);
    struct step *step = t->spare ? t->spare : NEW(list->arena, struct step);
    t->spare = NULL;
    *step = *tile;
    PUSH(list->arena, list->steps, list->step_count, step);
    return true;
}

static struct step elementwise_tile(const struct chip *target, const struct step *whole,
                                    const int64_t *start, const int64_t *size)
{
    struct step step = *whole;
    for (int port = 0; port < PORT_COUNT; port++) {
        struct operand *operand = &step.operands[port];
        int64_t interleave = max64(step.task.ports[port].dma.interleave, 1);
        bool holds_gains = step_port_holds_gains(&step, (enum port_index)port);
        for (int axis = 0; operand->buffer && axis < OPERAND_RANK; axis++) {
            /* With n channels interleaved, (c, x) is element x * n + c % n of line c / n. */
            int64_t first = axis == AXIS_C   ? start[axis] / interleave
                            : axis == AXIS_W ? start[axis] * interleave
                                             : start[axis];
            if (!holds_gains || axis != AXIS_H)
                operand_narrow(operand, axis, first,
                               min64(size[axis], operand->dim[axis] - start[axis]));
        }
    }
    finish_step(target, &step);
    return step;
}

/* The gains and offsets are two rows whatever the image's height. */
static int64_t elementwise_dim(const struct step *whole, int axis)
{
    return whole->task.type == TASK_PE_GAIN_OFFSET ? whole->operands[PORT_SOURCE1].dim[axis]
                                                   : step_dim(whole, axis);
}

static bool starts_on_lines(const struct task *task, int axis)
{
    for (int port = 0; axis == AXIS_C && port < PORT_COUNT; port++)
        if (task->ports[port].transposed || task->ports[port].dma.interleave > 1)
            return true;
    return axis == AXIS_W;
}

/* The last tile of an axis can take another form than the first, so every corner is tried. */
static bool tiles_fit(const struct chip *target, const struct step *whole, const int64_t *size)
{
    /* A bit for each of C, H and W: the last tile along it, or the first. */
    for (int corner = 0; corner < 1 << 3; corner++) {
        int64_t start[OPERAND_RANK] = {0};
        bool distinct = true;
        for (int axis = AXIS_C; axis <= AXIS_W; axis++) {
            if (corner >> (axis - AXIS_C) & 1) {
                start[axis] = (elementwise_dim(whole, axis) - 1) / size[axis] * size[axis];
                distinct &= start[axis] > 0;
            }
        }
        if (!distinct)
            continue;
        struct step tile = elementwise_tile(target, whole, start, size);
        if (step_bytes(target, &tile) > L2_BYTES)
            return false;
    }
    return true;
}

/* Halves the rows or the channels, whichever are more; the width only when neither can be. */
static bool shrink(const struct step *whole, int64_t *size)
{
    int64_t halves[OPERAND_RANK];
    int best = -1;
    for (int axis = AXIS_C; axis <= AXIS_W; axis++) {
        int64_t unit = starts_on_lines(&whole->task, axis) ? LINE_VALUES : 1;
        halves[axis] = align_up(ceil_div(size[axis], 2), unit);
        if (!(whole->whole_axes >> axis & 1) && halves[axis] < size[axis] &&
            (best < 0 || (axis == AXIS_H && size[axis] > size[best])))
            best = axis;
    }
    if (best >= 0)
        size[best] = halves[best];
    return best >= 0;
}

/* The cores are known to take groups only with weights, and a parked operand has none. */
static int64_t most_groups(const struct chip *target, const struct step *whole)
{
    if (whole->task.type == TASK_NE)
        return 1;
    int64_t start[OPERAND_RANK] = {0};
    int64_t size[OPERAND_RANK] = {1, 2, 2, 2, 2}; /* the least tile that shows what is broadcast */
    struct step tile = elementwise_tile(target, whole, start, size);
    for (int port = 0; port < PORT_RESULT; port++)
        if (tile.operands[port].dim[AXIS_N] > 1 &&
            step_port_is_parked(target, &tile, (enum port_index)port))
            return 1;
    return MAX_GROUPS;
}

static bool next_tile(const struct step *whole, int64_t *start, const int64_t *size)
{
    for (int axis = OPERAND_RANK - 1; axis >= 0; axis--) {
        start[axis] += size[axis];
        if (start[axis] < elementwise_dim(whole, axis))
            return true;
        start[axis] = 0;
    }
    return false;
}

/* For planar steps and those with an implicit kernel. */
static bool tile_elementwise(struct tiler *t, const struct step *whole)
{
    bool channels_are_rows = starts_on_lines(&whole->task, AXIS_C);
    int64_t size[OPERAND_RANK] = {1, most_groups(t->list->target, whole),
                                  channels_are_rows ? MAX_EXTENT : MAX_CHANNELS, MAX_EXTENT,
                                  MAX_EXTENT};
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        size[axis] = min64(size[axis], elementwise_dim(whole, axis));
    while (!tiles_fit(t->list->target, whole, size) && shrink(whole, size))
        continue;

    int64_t start[OPERAND_RANK] = {0};
    do {
        struct step tile = elementwise_tile(t->list->target, whole, start, size);
        if (!append(t, &tile))
            return false;
    } while (next_tile(whole, start, size));
    return true;
}

/* One image's groups take the place of the batch. */
static void split_into_groups(struct operand *operand, int64_t groups)
{
    operand->dim[AXIS_N] = groups;
    operand->dim[AXIS_C] /= groups;
    operand->stride[AXIS_N] = operand->dim[AXIS_C] * operand->stride[AXIS_C];
}

/* Output rows from `y` and columns from `x` of one image, with the input that they need. */
static struct step convolution_tile(const struct chip *target, const struct step *whole,
                                    int64_t image, int64_t y, int64_t rows, int64_t x,
                                    int64_t columns)
{
    struct step step = *whole;
    struct task *task = &step.task;
    struct operand *in = &step.operands[PORT_SOURCE1];
    struct operand *out = &step.operands[PORT_RESULT];
    int64_t batch = out->dim[AXIS_N];
    for (int port = 0; port < PORT_COUNT; port += PORT_RESULT) {
        operand_narrow(&step.operands[port], AXIS_LOOP, image / batch, 1);
        operand_narrow(&step.operands[port], AXIS_N, image % batch, 1);
        if (task->groups > 1)
            split_into_groups(&step.operands[port], task->groups);
    }
    if (rows < out->dim[AXIS_H]) {
        rows = min64(rows, out->dim[AXIS_H] - y);
        int64_t top = y * task->stride_y - task->pad_top;
        int64_t bottom = top + (rows - 1) * task->stride_y + task->kernel_height;
        task->pad_top = (uint32_t)max64(-top, 0);
        operand_narrow(in, AXIS_H, max64(top, 0), min64(bottom, in->dim[AXIS_H]) - max64(top, 0));
        operand_narrow(out, AXIS_H, y, rows);
    }
    if (columns < out->dim[AXIS_W]) {
        columns = min64(columns, out->dim[AXIS_W] - x);
        operand_narrow(in, AXIS_W, x, columns);
        operand_narrow(out, AXIS_W, x, columns);
    }
    if (task->stride_x > 1 && task->type == TASK_NE) {
        task->out_height = (uint32_t)out->dim[AXIS_H];
        task->out_width = (uint32_t)out->dim[AXIS_W];
        operand_narrow(in, AXIS_H, 0, min64(in->dim[AXIS_H], rows_reached(task)));
        operand_narrow(in, AXIS_W, 0, min64(in->dim[AXIS_W], columns_reached(task)));
    }
    finish_step(target, &step);
    return step;
}

static bool convolution_fits(const struct chip *target, const struct step *whole, int64_t rows,
                             int64_t columns)
{
    const struct task *task = &whole->task;
    struct step tile = convolution_tile(target, whole, 0, 0, rows, 0, columns);
    /* A tile below the first has no padding in place of rows, and a small one pads them more. */
    int64_t height = whole->operands[PORT_SOURCE1].dim[AXIS_H];
    height = min64(height, max64(tile.task.in_height + task->pad_top, task->kernel_height));
    struct strides in =
        streamed_strides(&tile.task, operand_extent(&tile.operands[PORT_SOURCE1]), false);
    /* Only the last columns can be ragged, and so have a result that is buffered. */
    int64_t last_x = (whole->operands[PORT_RESULT].dim[AXIS_W] - 1) / columns * columns;
    struct step last = convolution_tile(target, whole, 0, 0, rows, last_x, columns);
    int64_t result = max64(step_port_bytes(target, &last, PORT_RESULT), RESULT_RESERVE_BYTES);
    int64_t source_rows =
        max64(streamed_rows(&tile.task, height), streamed_rows(&last.task, height));
    return max64(height, rows) <= MAX_EXTENT &&
           source_rows * (in.depth + MOST_ROW_PADDING_BYTES) + result <= L2_BYTES;
}

/* The kernel's size, stride, leading pads and groups are in the task. */
static bool tile_convolution(struct tiler *t, const struct step *whole)
{
    const struct operand *out = &whole->operands[PORT_RESULT];
    int64_t rows = out->dim[AXIS_H];
    int64_t columns = min64(out->dim[AXIS_W], MAX_EXTENT);
    while (!convolution_fits(t->list->target, whole, rows, columns)) {
        if (rows > 1)
            rows = ceil_div(rows, 2);
        else if (columns > LINE_VALUES && task_is_pointwise_in_width(&whole->task))
            columns = align_up(ceil_div(columns, 2), LINE_VALUES);
        else
            break;
    }
    for (int64_t image = 0; image < out->dim[AXIS_LOOP] * out->dim[AXIS_N]; image++) {
        for (int64_t y = 0; y < out->dim[AXIS_H]; y += rows) {
            for (int64_t x = 0; x < out->dim[AXIS_W]; x += columns) {
                struct step tile =
                    convolution_tile(t->list->target, whole, image, y, rows, x, columns);
                if (!append(t, &tile))
                    return false;
            }
        }
    }
    return true;
}

static struct step pool_channels(const struct step *whole, int64_t first, int64_t count)
{
    struct step part = *whole;
    count = min64(count, step_dim(whole, AXIS_C) - first);
    operand_narrow(&part.operands[PORT_SOURCE1], AXIS_C, first, count);
    operand_narrow(&part.operands[PORT_RESULT], AXIS_C, first, count);
    return part;
}

/* Channels are cut before rows, since no window spans two of them. */
static bool tile_pool(struct tiler *t, const struct step *whole)
{
    const int64_t *out = whole->operands[PORT_RESULT].dim;
    int64_t rows = min64(out[AXIS_H], MAX_EXTENT / 4); /* whose windows one task can read */
    int64_t channels = min64(out[AXIS_C], MAX_CHANNELS);
    for (; channels > 1; channels = ceil_div(channels, 2)) {
        struct step part = pool_channels(whole, 0, channels);
        if (convolution_fits(t->list->target, &part, rows, out[AXIS_W]))
            break;
    }
    for (int64_t first = 0; first < out[AXIS_C]; first += channels) {
        struct step part = pool_channels(whole, first, channels);
        if (!tile_convolution(t, &part))
            return false;
    }
    return true;
}

bool tile_steps(struct step_list *list)
{
    struct step **wholes = list->steps;
    size_t count = list->step_count;
    list->steps = NULL;
    list->step_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct tiler t = {list, wholes[i]};
        struct step whole = *wholes[i];
        bool tiled = whole.task.type == TASK_PE_POOL ? tile_pool(&t, &whole)
                     : step_has_weights(&whole)      ? tile_convolution(&t, &whole)
                                                     : tile_elementwise(&t, &whole);
        if (!tiled)
            return false;
    }
    return true;
}
