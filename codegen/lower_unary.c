/* Copies and activations: one pass through the cores, which can also transpose. */
#include <math.h>
#include <string.h>

#include "codegen/emit.h"
#include "codegen/select/activation_table.h"
#include "codegen/values.h"
#include "hw/table.h"
#include "support/fp16.h"

void attach_table(struct lowering *l, struct step *step, const uint16_t *table)
{
    step->table = weight_pool_table(l->plan->weights, table);
}

/* A copy takes no groups, so the shortest axes that are free go to the loops. */
static void shorten_loops(struct work *work, bool channels_are_fixed)
{
    for (int loop = AXIS_LOOP; loop <= AXIS_N; loop++)
        for (int axis = AXIS_H; axis >= (channels_are_fixed ? AXIS_H : AXIS_C); axis--)
            if (work_dim(work, loop) > work_dim(work, axis))
                work_swap(work, loop, axis);
}

/* With `spread`, rows become channels where there are none, so that every core has work. */
static void emit_bypass(struct lowering *l, struct work *work, bool spread)
{
    const struct view *result = &work->step.views[PORT_RESULT];
    int inner = view_inner(&work->step.views[PORT_SOURCE1]);
    bool transposes = inner != view_inner(result);
    spread |= inner != AXIS_W && work_dim(work, AXIS_W) > 1;

    work_set_width(work, inner);
    if (transposes) {
        if (view_inner(result) != NO_AXIS)
            work_swap(work, view_inner(result), AXIS_C);
        else if (work_dim(work, AXIS_C) > 1)
            work_swap(work, work_spare_axis(work), AXIS_C);
        work->step.task.ports[PORT_RESULT].transposed = 1;
    } else if (spread && work_dim(work, AXIS_C) == 1) {
        work_swap(work, AXIS_C, AXIS_H);
    }
    shorten_loops(work, transposes);
    emit_elementwise(l, work);
}

void emit_copy(struct lowering *l, struct view from, struct view to)
{
    struct work work;
    bypass_init(l, &work, from, to);
    emit_bypass(l, &work, false);
}

void lower_unary(struct lowering *l, const struct node *node)
{
    const struct node *x = node->inputs[0];
    int natural = view_inner(value_find(l, x, ANY_INNER));
    int inner = value_wish(l, node, ANY_INNER, natural);
    /* Apple's activations exchange no two axes; they only pack or unpack a row. */
    if (node->op != OP_COPY && inner != NO_AXIS && natural != NO_AXIS &&
        !value_find(l, x, INNER(inner)))
        inner = natural;
    struct view from = value_as(l, x, value_find(l, x, INNER(inner)) ? inner : natural);

    struct work work;
    bypass_init(l, &work, from, value_place(l, node, inner));
    struct ne_config *ne = &work.step.task.ne;
    uint16_t table[TABLE_HALVES];
    if (set_activation(&work.step.task, node->op, &node->attrs.activation, table))
        attach_table(l, &work.step, table);
    if (node->op == OP_EXP)
        ne->scale = fp16_from_float((float)M_LOG2E);
    if (node->op == OP_RSQRT && node->attrs.activation.eps != 0) {
        ne->operation = NE_MAC; /* a bypass has no bias */
        ne->bias = fp16_from_float((float)node->attrs.activation.eps);
    }
    emit_bypass(l, &work, node->op == OP_COPY);
}
