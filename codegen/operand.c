#include "codegen/operand.h"

bool operand_equal(const struct operand *a, const struct operand *b)
{
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        if (a->dim[axis] != b->dim[axis] ||
            (a->dim[axis] > 1 && a->stride[axis] != b->stride[axis]))
            return false;
    return a->buffer == b->buffer && a->offset == b->offset;
}

int64_t operand_elements(const struct operand *operand)
{
    int64_t elements = 1;
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        elements *= operand->dim[axis];
    return elements;
}

struct extent operand_extent(const struct operand *operand)
{
    return (struct extent){operand->dim[AXIS_C], operand->dim[AXIS_H], operand->dim[AXIS_W]};
}

void operand_swap(struct operand *operand, int a, int b)
{
    struct operand old = *operand;
    operand->dim[a] = old.dim[b];
    operand->dim[b] = old.dim[a];
    operand->stride[a] = old.stride[b];
    operand->stride[b] = old.stride[a];
}

void operand_narrow(struct operand *operand, int axis, int64_t start, int64_t count)
{
    if (operand->dim[axis] == 1)
        return;
    operand->offset += start * operand->stride[axis];
    operand->dim[axis] = count;
}
