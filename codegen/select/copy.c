#include "codegen/select/copy.h"

#include "codegen/select/axes.h"

/* A copy takes no groups, so the shortest axes that are free go to the loops. */
static void shorten_loops(struct step *step, bool channels_are_fixed)
{
    for (int loop = AXIS_LOOP; loop <= AXIS_N; loop++)
        for (int axis = AXIS_H; axis >= (channels_are_fixed ? AXIS_H : AXIS_C); axis--)
            if (step_dim(step, loop) > step_dim(step, axis))
                step_swap(step, loop, axis);
}

/* The source's inner axis becomes the width. The cores can exchange only channels and width as
 * they write, so if the result has another inner axis, that becomes the channels:
 *
 *               C               W
 *     source    result's inner  source's inner
 *     result    the same, and stored transposed
 *
 * Where either has no inner axis, an axis of size 1 stands there. */
void add_bypass(struct selector *s, struct step *step, bool spread)
{
    const struct operand *result = &step->operands[PORT_RESULT];
    int inner = operand_inner(&step->operands[PORT_SOURCE1]);
    bool transposes = inner != operand_inner(result);
    spread |= inner != AXIS_W && step_dim(step, AXIS_W) > 1;

    step_set_width(step, inner);
    if (transposes) {
        if (operand_inner(result) != NO_AXIS)
            step_swap(step, operand_inner(result), AXIS_C);
        else if (step_dim(step, AXIS_C) > 1)
            step_swap(step, step_spare_axis(step), AXIS_C);
        step->task.ports[PORT_RESULT].transposed = 1;
    } else if (spread && step_dim(step, AXIS_C) == 1) {
        step_swap(step, AXIS_C, AXIS_H);
    }
    shorten_loops(step, transposes);
    add_step(s, step);
}

void add_copy(struct selector *s, struct operand from, struct operand to)
{
    struct step step;
    step_init_copy(&step, from, to);
    add_bypass(s, &step, false);
}
