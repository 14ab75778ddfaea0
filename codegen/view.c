#include "codegen/view.h"

static int first_axis(struct shape shape)
{
    return VIEW_RANK - shape.rank;
}

static void set_dims(struct view *view, struct shape shape)
{
    for (int axis = 0; axis < VIEW_RANK; axis++)
        view->dim[axis] = axis < first_axis(shape) ? 1 : shape.dim[axis - first_axis(shape)];
}

int view_axis(struct shape shape, int64_t axis)
{
    return axis == NO_AXIS || shape.dim[axis] == 1 ? NO_AXIS : first_axis(shape) + (int)axis;
}

struct view view_of_buffer(struct buffer *buffer, struct shape shape, int inner,
                           bool rows_outermost)
{
    static const int orders[2][VIEW_RANK] = {{AXIS_W, AXIS_H, AXIS_C, AXIS_N, AXIS_LOOP},
                                             {AXIS_W, AXIS_C, AXIS_H, AXIS_N, AXIS_LOOP}};
    struct view view = {.buffer = buffer};
    set_dims(&view, shape);
    buffer->width = inner == NO_AXIS ? 1 : view.dim[inner];
    buffer->pitch = align_up(buffer->width, LINE_ELEMENTS);
    buffer->lines = 1;
    for (int i = 0; i < VIEW_RANK; i++) {
        int axis = orders[rows_outermost][i];
        view.stride[axis] = axis == inner ? 1 : buffer->lines * buffer->pitch;
        buffer->lines *= axis == inner ? 1 : view.dim[axis];
    }
    return view;
}

int view_inner(const struct view *view)
{
    for (int axis = 0; axis < VIEW_RANK; axis++)
        if (view->dim[axis] > 1 && view->stride[axis] == 1)
            return axis;
    return NO_AXIS;
}

bool view_equal(const struct view *a, const struct view *b)
{
    for (int axis = 0; axis < VIEW_RANK; axis++)
        if (a->dim[axis] != b->dim[axis] ||
            (a->dim[axis] > 1 && a->stride[axis] != b->stride[axis]))
            return false;
    return a->buffer == b->buffer && a->offset == b->offset;
}

int64_t view_elements(const struct view *view)
{
    int64_t elements = 1;
    for (int axis = 0; axis < VIEW_RANK; axis++)
        elements *= view->dim[axis];
    return elements;
}

void view_swap(struct view *view, int a, int b)
{
    struct view old = *view;
    view->dim[a] = old.dim[b];
    view->dim[b] = old.dim[a];
    view->stride[a] = old.stride[b];
    view->stride[b] = old.stride[a];
}

void view_narrow(struct view *view, int axis, int64_t start, int64_t count)
{
    if (view->dim[axis] == 1)
        return;
    view->offset += start * view->stride[axis];
    view->dim[axis] = count;
}

bool view_is_addressable(const struct view *view)
{
    int inner = view_inner(view);
    for (int axis = 0; axis < VIEW_RANK; axis++)
        if (axis != inner && view->dim[axis] > 1 && view->stride[axis] % LINE_ELEMENTS)
            return false;
    return view->offset % LINE_ELEMENTS == 0;
}

/* Axes may be split freely, and merged where one continues the other in memory. */
static bool reshape(struct view *view, struct shape shape)
{
    struct view old = *view;
    set_dims(view, shape);
    int next = VIEW_RANK - 1;
    int64_t available = 1;
    int64_t stride = view->buffer->pitch;
    for (int axis = VIEW_RANK - 1; axis >= 0; axis--) {
        while (available % view->dim[axis]) {
            while (old.dim[next] == 1)
                next--;
            if (available == 1)
                stride = old.stride[next];
            else if (old.stride[next] != available * stride)
                return false;
            available *= old.dim[next--];
        }
        view->stride[axis] = stride;
        stride *= view->dim[axis];
        available /= view->dim[axis];
    }
    return true;
}

static void permute(struct view *view, const struct node *node, bool undo)
{
    struct view old = *view;
    int first = first_axis(node->shape);
    for (int i = 0; i < node->shape.rank; i++) {
        int from = first + (undo ? i : (int)node->attrs.order.at[i]);
        int to = first + (undo ? (int)node->attrs.order.at[i] : i);
        view->dim[to] = old.dim[from];
        view->stride[to] = old.stride[from];
    }
}

static void slice(struct view *view, const struct node *node)
{
    int axis = first_axis(node->shape) + (int)node->attrs.slice.dim;
    view_narrow(view, axis, node->attrs.slice.start, node->shape.dim[node->attrs.slice.dim]);
    if (view->dim[axis] > 1)
        view->stride[axis] *= node->attrs.slice.step;
}

static bool diagonal(struct view *view)
{
    int inner = view_inner(view);
    view->stride[AXIS_H] += view->stride[AXIS_N];
    view->dim[AXIS_N] = 1;
    view_swap(view, AXIS_C, AXIS_H);
    return inner != AXIS_N && inner != AXIS_H;
}

bool view_apply(struct view *view, const struct node *node)
{
    bool possible = true;
    if (node->op == OP_RESHAPE)
        possible = reshape(view, node->shape);
    else if (node->op == OP_PERMUTE)
        permute(view, node, false);
    else if (node->op == OP_SLICE)
        slice(view, node);
    else
        possible = diagonal(view);
    return possible && view_is_addressable(view);
}

bool view_undo(struct view *view, const struct node *node)
{
    if (node->op == OP_RESHAPE)
        return reshape(view, node->inputs[0]->shape) && view_is_addressable(view);
    permute(view, node, true);
    return true;
}
