/* Operations that only move values cost a step only where no operand can express them. */
#include "codegen/select/rearrange.h"

#include "codegen/imitations.h"
#include "codegen/select/placement.h"
#include "codegen/select/reflow.h"

/* Rates an operand for a node's result: the wished inner axis is best, and none is worst. */
static int operand_merit(const struct operand *operand, int wish)
{
    int inner = operand_inner(operand);
    return inner == wish ? 3 : inner != NO_AXIS ? 2 : 1;
}

void select_rearrangement(struct selector *s, const struct node *node)
{
    const struct node *x = node->inputs[0];
    const struct operand *placements = NULL;
    size_t count = value_placements(s, x, &placements);
    for (size_t i = 0; i < count; i++) {
        struct operand operand = placements[i];
        if (operand_apply(&operand, node))
            value_add(s, node, operand);
    }
    if (value_find(s, node, ANY_INNER))
        return;

    /* With one value to a line any rearrangement is possible, so one of these always works. */
    int wish = value_wish(s, node, ANY_INNER, AXIS_W);
    int best = NO_AXIS;
    int best_merit = 0;
    int64_t best_length = 0;
    for (int axis = NO_AXIS; axis < x->shape.rank; axis++) {
        struct buffer trial;
        struct operand operand =
            operand_of_buffer(&trial, x->shape, operand_axis(x->shape, axis), false);
        int merit = operand_apply(&operand, node) ? operand_merit(&operand, wish) : 0;
        if (merit > best_merit || (merit == best_merit && trial.width > best_length)) {
            best = operand_axis(x->shape, axis);
            best_merit = merit;
            best_length = trial.width;
        }
    }
    if (node->op == OP_RESHAPE && wish != NO_AXIS && reflow(s, node, best_length))
        return;
    struct operand operand = value_as_dense(s, x, best);
    operand_apply(&operand, node);
    value_add(s, node, operand);
}

void select_gather(struct selector *s, const struct node *node)
{
    int64_t axis = gathering_axis(node);
    /* A cache's one input is its last rows, so the parts are counted from the end. */
    int64_t *starts = NEW_ARRAY(s->arena, int64_t, node->input_count);
    int64_t start = node->shape.dim[axis];
    for (size_t i = node->input_count; i-- > 0;)
        starts[i] = start -= node->inputs[i]->shape.dim[axis];
    for (size_t turn = 0; turn < node->input_count; turn++) {
        size_t i = imitate_part_order(turn, node->input_count);
        value_deliver(s, node->inputs[i], value_part(s, node, starts[i], node->inputs[i]));
    }
    value_add(s, node, value_whole(s, node));
}
