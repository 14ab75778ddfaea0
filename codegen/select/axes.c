#include "codegen/select/axes.h"

static int first_axis(struct shape shape)
{
    return OPERAND_RANK - shape.rank;
}

static void set_dims(struct operand *operand, struct shape shape)
{
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        operand->dim[axis] = axis < first_axis(shape) ? 1 : shape.dim[axis - first_axis(shape)];
}

int operand_axis(struct shape shape, int64_t axis)
{
    return axis == NO_AXIS || shape.dim[axis] == 1 ? NO_AXIS : first_axis(shape) + (int)axis;
}

struct operand operand_of_buffer(struct buffer *buffer, struct shape shape, int inner,
                                 bool rows_outermost)
{
    static const int orders[2][OPERAND_RANK] = {{AXIS_W, AXIS_H, AXIS_C, AXIS_N, AXIS_LOOP},
                                                {AXIS_W, AXIS_C, AXIS_H, AXIS_N, AXIS_LOOP}};
    struct operand operand = {.buffer = buffer};
    set_dims(&operand, shape);
    buffer->width = inner == NO_AXIS ? 1 : operand.dim[inner];
    buffer->pitch = align_up(buffer->width, LINE_VALUES);
    buffer->lines = 1;
    for (int i = 0; i < OPERAND_RANK; i++) {
        int axis = orders[rows_outermost][i];
        operand.stride[axis] = axis == inner ? 1 : buffer->lines * buffer->pitch;
        buffer->lines *= axis == inner ? 1 : operand.dim[axis];
    }
    return operand;
}

int operand_inner(const struct operand *operand)
{
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        if (operand->dim[axis] > 1 && operand->stride[axis] == 1)
            return axis;
    return NO_AXIS;
}

static bool operand_is_addressable(const struct operand *operand)
{
    int inner = operand_inner(operand);
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        if (axis != inner && operand->dim[axis] > 1 && operand->stride[axis] % LINE_VALUES)
            return false;
    return operand->offset % LINE_VALUES == 0;
}

/* Axes may be split freely, and merged where one continues the other in memory. */
static bool reshape(struct operand *operand, struct shape shape)
{
    struct operand old = *operand;
    set_dims(operand, shape);
    int next = OPERAND_RANK - 1;
    int64_t available = 1;
    int64_t stride = operand->buffer->pitch;
    for (int axis = OPERAND_RANK - 1; axis >= 0; axis--) {
        while (available % operand->dim[axis]) {
            while (old.dim[next] == 1)
                next--;
            if (available == 1)
                stride = old.stride[next];
            else if (old.stride[next] != available * stride)
                return false;
            available *= old.dim[next--];
        }
        operand->stride[axis] = stride;
        stride *= operand->dim[axis];
        available /= operand->dim[axis];
    }
    return true;
}

static void permute(struct operand *operand, const struct node *node, bool undo)
{
    struct operand old = *operand;
    int first = first_axis(node->shape);
    for (int i = 0; i < node->shape.rank; i++) {
        int from = first + (undo ? i : (int)node->attrs.order.at[i]);
        int to = first + (undo ? (int)node->attrs.order.at[i] : i);
        operand->dim[to] = old.dim[from];
        operand->stride[to] = old.stride[from];
    }
}

static void slice(struct operand *operand, const struct node *node)
{
    int axis = first_axis(node->shape) + (int)node->attrs.slice.dim;
    operand_narrow(operand, axis, node->attrs.slice.start, node->shape.dim[node->attrs.slice.dim]);
    if (operand->dim[axis] > 1)
        operand->stride[axis] *= node->attrs.slice.step;
}

/* x[i, j, i, k]: axes N and H move together, so one stride is the sum of theirs.
 *
 *     N  C  H  W        N  C  H  W
 *     i  j  i  k   ->   1  i  j  k
 */
static bool diagonal(struct operand *operand)
{
    int inner = operand_inner(operand);
    operand->stride[AXIS_H] += operand->stride[AXIS_N];
    operand->dim[AXIS_N] = 1;
    operand_swap(operand, AXIS_C, AXIS_H);
    return inner != AXIS_N && inner != AXIS_H;
}

bool operand_reshape(struct operand *operand, struct shape shape)
{
    return reshape(operand, shape) && operand_is_addressable(operand);
}

bool operand_apply(struct operand *operand, const struct node *node)
{
    bool possible = true;
    if (node->op == OP_RESHAPE)
        possible = reshape(operand, node->shape);
    else if (node->op == OP_PERMUTE)
        permute(operand, node, false);
    else if (node->op == OP_SLICE)
        slice(operand, node);
    else
        possible = diagonal(operand);
    return possible && operand_is_addressable(operand);
}

bool operand_undo(struct operand *operand, const struct node *node)
{
    if (node->op == OP_RESHAPE)
        return operand_reshape(operand, node->inputs[0]->shape);
    permute(operand, node, true);
    return true;
}

void step_swap(struct step *step, int a, int b)
{
    for (int port = 0; port < PORT_COUNT; port++)
        operand_swap(&step->operands[port], a, b);
}

int step_spare_axis(const struct step *step)
{
    for (int axis = AXIS_H; axis >= 0; axis--)
        if (step_dim(step, axis) == 1)
            return axis;
    return NO_AXIS;
}

int step_set_width(struct step *step, int axis)
{
    if (axis == NO_AXIS)
        axis = step_dim(step, AXIS_W) == 1 ? AXIS_W : step_spare_axis(step);
    step_swap(step, axis, AXIS_W);
    return axis;
}
