/* Questions about one node. */
#include "ir/node.h"

int64_t dtype_bytes(enum dtype dtype)
{
    static const uint8_t bytes[] = {
        [DTYPE_F16] = 2, [DTYPE_BF16] = 2, [DTYPE_F32] = 4,  [DTYPE_F64] = 8,
        [DTYPE_I8] = 1,  [DTYPE_I16] = 2,  [DTYPE_I32] = 4,  [DTYPE_I64] = 8,
        [DTYPE_I4] = 1,  [DTYPE_U4] = 1,   [DTYPE_U8] = 1,   [DTYPE_U16] = 2,
        [DTYPE_U32] = 4, [DTYPE_U64] = 8,  [DTYPE_BOOL] = 1, [DTYPE_LONG_DOUBLE] = 16,
    };
    return bytes[dtype];
}

const char *node_name(const struct node *node)
{
    if (node->source && node->source->name)
        return node->source->name;
    return node->layer->name ? node->layer->name : "";
}

bool node_is_number(const struct node *node)
{
    return node->op == OP_CONSTANT && node->source->kind == SOURCE_FILL &&
           shape_elements(node->shape) == 1;
}

bool node_is_bool(const struct node *node)
{
    return node->holds_bools;
}

struct node *node_as_ids(struct node *node)
{
    while (node->op == OP_RESHAPE)
        node = node->inputs[0];
    return node->op == OP_INPUT ? node : NULL;
}

int64_t node_groups(const struct node *node)
{
    return node->op == OP_CONV1D || node->op == OP_CONV2D ? node->attrs.window.groups : 1;
}
