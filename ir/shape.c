/* The shapes of tensors. */
#include "ir/shape.h"

#include "support/text.h"

int64_t shape_span(struct shape shape, int from, int to)
{
    int64_t product = 1;
    for (int axis = from; axis < to; axis++)
        product *= shape.dim[axis];
    return product;
}

int64_t shape_elements(struct shape shape)
{
    return shape_span(shape, 0, shape.rank);
}

bool shape_equal(struct shape a, struct shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.dim[axis] != b.dim[axis])
            return false;
    return true;
}

struct shape shape_with_rank(struct shape shape, int rank)
{
    struct shape raised = {.rank = rank};
    int added = rank - shape.rank;
    for (int axis = 0; axis < rank; axis++)
        raised.dim[axis] = axis < added ? 1 : shape.dim[axis - added];
    return raised;
}

struct shape shape_merged(struct shape shape, int from, int to)
{
    struct shape merged = {.rank = shape.rank - (to - from - 1)};
    for (int axis = 0; axis < merged.rank; axis++)
        merged.dim[axis] = shape.dim[axis < from ? axis : axis + to - from - 1];
    merged.dim[from] = shape_span(shape, from, to);
    return merged;
}

void shape_strides(struct shape shape, int64_t strides[MAX_RANK])
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool moves = axis < shape.rank && shape.dim[axis] > 1;
        strides[axis] = moves ? shape_span(shape, axis + 1, shape.rank) : 0;
    }
}

char *shape_text(struct arena *arena, struct shape shape)
{
    struct text text = {.arena = arena};
    text_printf(&text, "[");
    for (int axis = 0; axis < shape.rank; axis++)
        text_printf(&text, "%s%lld", axis ? ", " : "", (long long)shape.dim[axis]);
    text_printf(&text, "]");
    return text.data;
}

int64_t shape_from_end(struct shape shape, int place)
{
    return shape.dim[shape.rank - place];
}

bool shape_broadcast(struct shape a, struct shape b, struct shape *both)
{
    int rank = a.rank > b.rank ? a.rank : b.rank;
    *both = shape_with_rank(a, rank);
    b = shape_with_rank(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (both->dim[axis] != b.dim[axis] && both->dim[axis] != 1 && b.dim[axis] != 1)
            return false;
        both->dim[axis] = max64(both->dim[axis], b.dim[axis]);
    }
    return true;
}
