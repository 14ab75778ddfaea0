/* From an activation's definition to the table that the cores look it up in. */
#include "codegen/select/activation_table.h"

#include <math.h>

#include "support/fp16.h"

static void curve(struct task *task, uint16_t *table, enum table_function function)
{
    table_of_function(table, function, true);
    task->ne.exponent_table = function > TABLE_EXP2;
}

bool set_activation(struct task *task, enum op op, const struct activation_attrs *attrs,
                    uint16_t *table)
{
    static const enum table_function plain[OP_COUNT] = {
        [OP_SIGMOID] = TABLE_SIGMOID,
        [OP_TANH] = TABLE_TANH,
        [OP_SILU] = TABLE_SILU,
        [OP_SOFTPLUS] = TABLE_SOFTPLUS,
        [OP_SOFTPLUS_TAIL] = TABLE_SOFTPLUS_TAIL,
        [OP_EXP] = TABLE_EXP2,
        [OP_EXP2] = TABLE_EXP2,
        [OP_LOG2] = TABLE_LOG2,
        [OP_SQRT] = TABLE_SQRT,
        [OP_RSQRT] = TABLE_RSQRT,
        [OP_RECIPROCAL] = TABLE_RECIPROCAL,
    };
    switch (op) {
    case OP_NONE:
    case OP_COPY:
        return false;
    case OP_RELU:
        task->ne.nonlinearity = NONLINEAR_RELU;
        return false;
    case OP_RELU6:
        table_of_lines(table, 1, 0, 6);
        break;
    case OP_CLAMP:
        table_of_lines(table, 1, isinf(attrs->min) ? attrs->min : fp16_saturate(attrs->min),
                       isinf(attrs->max) ? attrs->max : fp16_saturate(attrs->max));
        break;
    case OP_LEAKY_RELU:
        table_of_lines(table, fp16_saturate(attrs->negative_slope), -INFINITY, INFINITY);
        break;
    case OP_HALF_ABOVE:
        table_of_step(table, attrs->min, 1, 0.5);
        break;
    case OP_GELU:
        curve(task, table, attrs->approximate ? TABLE_GELU_TANH : TABLE_GELU);
        break;
    case OP_GELU_GATE:
        curve(task, table, attrs->approximate ? TABLE_GELU_TANH_GATE : TABLE_GELU_GATE);
        break;
    default:
        curve(task, table, plain[op]);
    }
    task->ne.nonlinearity = NONLINEAR_TABLE;
    return true;
}
