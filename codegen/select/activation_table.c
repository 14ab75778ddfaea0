/* From an activation's definition to the table that the cores look it up in. */
#include "codegen/select/activation_table.h"

#include <math.h>

#include "support/fp16.h"

struct tabulated {
    enum op op;
    const struct activation_attrs *attrs;
};

static double exact_value(const void *context, double x)
{
    const struct tabulated *activation = context;
    return op_apply_unary(activation->op, activation->attrs, x);
}

static double saturate_bound(double bound)
{
    return isinf(bound) ? bound : fp16_saturate(bound);
}

bool activation_table(uint16_t table[TABLE_HALVES], enum op op,
                      const struct activation_attrs *attrs, bool centred)
{
    struct curve curve = op_curve(op, attrs);
    switch (curve.kind) {
    case CURVE_NONE:
        break;
    case CURVE_SMOOTH:
    case CURVE_FROM_ZERO:
        table_of_curve(table, &(struct table_curve){
                                  .function = exact_value,
                                  .context = &(struct tabulated){op, attrs},
                                  .reach = curve.reach,
                                  .below = curve.below,
                                  .above = curve.above,
                                  .from_zero = curve.kind == CURVE_FROM_ZERO,
                                  .centred = centred && !curve.has_corner,
                              });
        break;
    case CURVE_LINES:
        table_of_lines(table, fp16_saturate(curve.slope), saturate_bound(curve.below),
                       saturate_bound(curve.above));
        break;
    case CURVE_STEP:
        table_of_step(table, curve.reach, curve.below, curve.above);
        break;
    case CURVE_EXP2:
        table_of_octaves(table, TABLE_EXP2);
        break;
    case CURVE_RECIPROCAL:
        table_of_octaves(table, TABLE_RECIPROCAL);
        return true;
    case CURVE_SQRT:
        table_of_octaves(table, TABLE_SQRT);
        return true;
    case CURVE_RSQRT:
        table_of_octaves(table, TABLE_RSQRT);
        return true;
    case CURVE_LOG2:
        table_of_octaves(table, TABLE_LOG2);
        return true;
    }
    return false;
}

bool set_activation(struct task *task, enum op op, const struct activation_attrs *attrs,
                    uint16_t *table)
{
    if (op == OP_RELU)
        task->ne.nonlinearity = NONLINEAR_RELU;
    if (!op_needs_table(op))
        return false;
    task->ne.nonlinearity = NONLINEAR_TABLE;
    task->ne.exponent_table = activation_table(table, op, attrs, true);
    return true;
}
