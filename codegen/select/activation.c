#include "codegen/select/activation.h"

#include <math.h>

#include "codegen/select/activation_table.h"
#include "codegen/select/copy.h"
#include "codegen/select/placement.h"
#include "support/fp16.h"

void select_activation(struct selector *s, const struct node *node)
{
    const struct node *x = node->inputs[0];
    int natural = operand_inner(value_find(s, x, ANY_INNER));
    int inner = value_wish(s, node, ANY_INNER, natural);
    /* Apple's activations exchange no two axes; they only pack or unpack a row. */
    if (node->op != OP_COPY && inner != NO_AXIS && natural != NO_AXIS &&
        !value_find(s, x, INNER(inner)))
        inner = natural;
    struct operand from = value_as(s, x, value_find(s, x, INNER(inner)) ? inner : natural);

    struct step step;
    step_init_copy(&step, from, value_place(s, node, inner));
    struct ne_config *ne = &step.task.ne;
    uint16_t table[TABLE_HALVES];
    if (set_activation(&step.task, node->op, &node->attrs.activation, table)) {
        step.table = weight_pool_table(s->weights, table);
        step.table_name = op_name(node->op == OP_EXP ? OP_EXP2 : node->op);
    }
    if (node->op == OP_EXP)
        ne->scale = fp16_from_float((float)M_LOG2E);
    if (node->op == OP_RSQRT && node->attrs.activation.eps != 0) {
        ne->operation = NE_MAC; /* a bypass has no bias */
        ne->bias = fp16_from_float((float)node->attrs.activation.eps);
    }
    add_bypass(s, &step, node->op == OP_COPY);
}
