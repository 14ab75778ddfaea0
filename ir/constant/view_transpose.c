/* The view of a constant with its first axis moved to the end, for a matrix that lies that way
 * in its file: a range of its rows is scattered there, and a range of its columns is not. */
#include "ir/constant/view.h"

static void rotate(int64_t *values, int rank)
{
    for (int axis = 0; axis + 1 < rank; axis++) {
        int64_t first = values[axis];
        values[axis] = values[axis + 1];
        values[axis + 1] = first;
    }
}

/* Whether the view's first axis is its store's, and its other axes stay within one step of it. */
static bool follows_first_axis(const struct constant_view *view, int64_t line)
{
    int64_t last = view->offset % line;
    for (int axis = 1; axis < view->shape.rank; axis++)
        last += (view->shape.dim[axis] - 1) * view->strides[axis];
    return view->strides[0] == line && last < line;
}

/* Transposes a store that is made of parts, and makes `view` pick the same elements from it. */
static bool transpose_store(struct arena *arena, struct constant_view *view)
{
    struct constant_store *store = arena_copy(arena, view->store, sizeof *store);
    int rank = store->shape.rank;
    int64_t rows = store->shape.dim[0], line = shape_span(store->shape, 1, rank);
    if (store->kind == STORE_FLAT || store->kind == STORE_ROTATED ||
        !follows_first_axis(view, line))
        return false;
    struct constant_view *parts =
        arena_copy(arena, store->parts, store->part_count * sizeof *parts);
    bool helps = false;
    for (size_t i = 0; i < store->part_count; i++)
        helps |= view_transpose(arena, &parts[i]);
    store->parts = parts;
    store->axis = (store->axis + rank - 1) % rank;
    rotate(store->shape.dim, rank);

    view->store = store;
    view->offset = view->offset % line * rows + view->offset / line;
    view->strides[0] = 1;
    for (int axis = 1; axis < view->shape.rank; axis++)
        view->strides[axis] *= rows;
    return helps;
}

bool view_transpose(struct arena *arena, struct constant_view *view)
{
    const struct constant_store *store = view->store;
    bool helps = store->kind != STORE_SOURCE
                     ? transpose_store(arena, view)
                     : store->source->kind == SOURCE_FILE && view->strides[0] == 1 &&
                           view->shape.dim[0] > 1 && !view_is_dense(view);
    rotate(view->shape.dim, view->shape.rank);
    rotate(view->strides, view->shape.rank);
    return helps;
}
