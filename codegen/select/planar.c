/* Arithmetic and reductions, on the planar engine. */
#include "codegen/select/planar.h"

#include "codegen/imitations.h"
#include "codegen/select/placement.h"
#include "support/fp16.h"

static uint32_t scalar_bits(double value)
{
    return float_bits((float)fp16_round(fp16_saturate(value)));
}

static bool is_full(const struct node *input, const struct node *node)
{
    return shape_elements(input->shape) == shape_elements(node->shape);
}

static int64_t dim_at(const struct node *node, int axis)
{
    int first = OPERAND_RANK - node->shape.rank;
    return axis < first ? 1 : node->shape.dim[axis - first];
}

/* The one axis longer than 1; or NO_AXIS. */
static int vector_axis(const struct node *node)
{
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->shape.dim[axis] == shape_elements(node->shape))
            return operand_axis(node->shape, axis);
    return NO_AXIS;
}

static bool is_rectified_operand(const struct selector *s, const struct node *node)
{
    if (node->op != OP_RELU || node->constant)
        return false;
    const struct node *sum = value_only_user(s, node);
    return sum && sum->op == OP_ADD && sum->inputs[1] == node && !sum->inputs[0]->constant &&
           shape_equal(sum->inputs[0]->shape, node->shape);
}

/* What a task for `node` writes: the ReLU that alone reads a sum of two tensors, or else `node`. */
static const struct node *result_of(const struct selector *s, const struct node *node)
{
    if (node->op != OP_ADD || node->inputs[0]->constant || node->inputs[1]->constant)
        return node;
    const struct node *user = value_only_user(s, node);
    return user && user->op == OP_RELU && !is_rectified_operand(s, user) ? user : node;
}

bool is_left_to_sum(const struct selector *s, const struct node *node)
{
    return node->op == OP_RELU &&
           (is_rectified_operand(s, node) || result_of(s, node->inputs[0]) == node);
}

/* The engine does not transpose, so the result is laid out as a full-sized operand already is. */
static int choose_inner(struct selector *s, const struct node *node)
{
    unsigned present = 0;
    int natural = operand_axis(node->shape, node->shape.rank - 1);
    for (size_t i = node->input_count; i-- > 0;) {
        const struct node *input = node->inputs[i];
        const struct operand *placements = NULL;
        size_t count =
            is_full(input, node) && !input->constant ? value_placements(s, input, &placements) : 0;
        for (size_t j = 0; j < count; j++)
            present |= INNER(operand_inner(&placements[j]));
        natural = count ? operand_inner(&placements[0]) : natural;
    }
    return value_wish(s, result_of(s, node), present ? present : ANY_INNER, natural);
}

/* An operand that is constant along the width can be read transposed, with its own inner axis
 * as the task's channels. `channels` is the axis that some port already needs there. */
static struct operand source_operand(struct selector *s, const struct node *input, int inner,
                                     int *channels)
{
    if (inner != NO_AXIS && dim_at(input, inner) > 1)
        return value_as(s, input, inner);
    if (value_find(s, input, INNER(NO_AXIS)))
        return value_as(s, input, NO_AXIS);

    const struct operand *placement = value_find(s, input, ANY_INNER);
    int own = input->constant ? vector_axis(input) : operand_inner(placement);
    bool can_turn = inner != NO_AXIS || vector_axis(input) != NO_AXIS;
    if (own == NO_AXIS || !can_turn || (*channels != NO_AXIS && *channels != own))
        return value_as(s, input, NO_AXIS);
    *channels = own;
    return value_as(s, input, own);
}

/* Any port whose inner axis is not the width is transposed, with that axis as the channels. */
static bool turn_ports(struct step *step)
{
    bool turned = false;
    for (int port = 0; port < PORT_COUNT; port++) {
        int own = operand_inner(&step->operands[port]);
        if (own != NO_AXIS && own != AXIS_W) {
            step_swap(step, own, AXIS_C);
            step->task.ports[port].transposed = 1;
            turned = true;
        }
    }
    return turned;
}

/* Makes `inner` the width. If that moved an axis and left no channels, the rows become them. */
static void orient(struct step *step, int inner)
{
    bool moves = inner != AXIS_W && step_dim(step, AXIS_W) > 1;
    step_set_width(step, inner);
    if (!turn_ports(step) && moves && step_dim(step, AXIS_C) == 1)
        step_swap(step, AXIS_C, AXIS_H);
    /* A tensor of rank 4 with no inner axis leaves one axis to the loop: the shortest.
     * C may belong to a transposed port, so only H and N are offered. */
    for (int axis = AXIS_H; axis >= AXIS_N; axis -= AXIS_H - AXIS_N)
        if (step_dim(step, AXIS_LOOP) > step_dim(step, axis))
            step_swap(step, AXIS_LOOP, axis);
}

static void add_unary(struct selector *s, const struct node *node, const struct node *x,
                      struct pe_config pe)
{
    int inner = choose_inner(s, node);
    struct step step;
    step_init(&step, TASK_PE_UNARY);
    struct pe_config *config = &step.task.pe;
    config->absolute = pe.absolute;
    config->bias = pe.bias;
    config->scale = pe.scale;
    step.operands[PORT_SOURCE1] = value_as(s, x, inner);
    step.operands[PORT_RESULT] = value_place(s, node, inner);
    orient(&step, inner);
    add_step(s, &step);
}

/* `gains` has the channels along `channels`, and its two rows, offsets then gains, along `rows`.
 * The step must end in these axes:
 *
 *                  N      C          H      W
 *     x, result    any    channels   any    inner
 *     gains        any    channels   2      1
 *
 * So an axis other than the channels along which the gains differ has to leave H for a spare one.
 * With no `channels`, one pair serves all, and C must be 1. */
static void add_gain_offset(struct selector *s, const struct node *node, const struct node *x,
                            int inner, struct operand gains, int channels, int rows, bool subtracts)
{
    struct step step;
    step_init(&step, TASK_PE_GAIN_OFFSET);
    step.task.pe.second = subtracts ? PE_SECOND_NEGATED : PE_SECOND_PLAIN;
    step.task.ports[PORT_SOURCE2].transposed = operand_inner(&gains) != NO_AXIS;
    step.operands[PORT_SOURCE1] = value_as(s, x, inner);
    step.operands[PORT_RESULT] = value_place(s, node, inner);

    /* One row of the gains goes through the exchanges of axes; the other is put back last. */
    struct operand *second = &step.operands[PORT_SOURCE2];
    *second = gains;
    second->dim[rows] = 1;
    int64_t row_stride = gains.stride[rows];
    for (int axis = 0; axis < OPERAND_RANK; axis++)
        if (axis != channels && second->dim[axis] == 1)
            second->stride[axis] = gains.buffer->lines * gains.buffer->pitch;
    int width = step_set_width(&step, inner);
    if (channels != NO_AXIS)
        step_swap(&step, channels == AXIS_W ? width : channels, AXIS_C);
    else if (step_dim(&step, AXIS_C) > 1)
        step_swap(&step, step_spare_axis(&step), AXIS_C);
    if (second->dim[AXIS_H] > 1) /* those rows have gains of their own */
        step_swap(&step, AXIS_H, step_spare_axis(&step));
    second->dim[AXIS_H] = 2;
    second->stride[AXIS_H] = row_stride;
    add_step(s, &step);
}

void select_gain_offset(struct selector *s, const struct node *node)
{
    const struct node *statistics = node->inputs[1];
    const struct operand *found = value_find(s, statistics, ~INNER(AXIS_W));
    struct operand gains = found ? *found : value_as(s, statistics, NO_AXIS);
    int channels = operand_inner(&gains);
    for (int axis = AXIS_N; operand_inner(&gains) == NO_AXIS && axis < AXIS_W; axis++)
        channels = gains.dim[axis] > 1 ? axis : channels;
    add_gain_offset(s, node, node->inputs[0], operand_axis(node->shape, node->shape.rank - 1),
                    gains, channels, AXIS_W, true);
}

/* A constant for each channel is two rows, offsets then gains, of which one does nothing. */
static void add_per_channel(struct selector *s, const struct node *node, const struct node *x,
                            const struct node *z, int inner)
{
    struct graph *graph = s->derived;
    int64_t count = shape_elements(z->shape);
    struct shape row = {2, {1, count}};
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape = (struct int_list){2, {1, count}};
    struct node *values = graph_add(graph, OP_RESHAPE, &s->graph->nodes[z->id], 1, &attrs);
    if (node->op == OP_SUB) {
        struct node *factors[] = {values, graph_fill(graph, (struct shape){1, {1}}, -1)};
        values = graph_add(graph, OP_MUL, factors, 2, NULL);
    }
    struct node *rows[] = {node->op == OP_MUL ? graph_fill(graph, row, 0) : values,
                           node->op == OP_MUL ? values : graph_fill(graph, row, 1)};
    attrs = attrs_default(OP_CAT);
    attrs.dim = 0;
    struct node *both = graph_add(graph, OP_CAT, rows, 2, &attrs);
    if (!both) {
        s->failed = true;
        return;
    }
    /* From [2, channels] to x's axes, with the two rows on the one axis that x never has. */
    struct operand gains = new_constant(s, both, AXIS_W);
    operand_swap(&gains, AXIS_H, AXIS_LOOP);
    operand_swap(&gains, AXIS_W, vector_axis(z));
    add_gain_offset(s, node, x, inner, gains, vector_axis(z), AXIS_LOOP, false);
}

void select_abs(struct selector *s, const struct node *node)
{
    add_unary(s, node, node->inputs[0], (struct pe_config){.absolute = 1, .scale = float_bits(1)});
}

/* A difference is PE_ADD, with its second source negated. */
static void select_binary(struct selector *s, const struct node *node, enum pe_operation operation)
{
    const struct node *a = node->inputs[0];
    const struct node *b = node->inputs[1];
    /* The small operand goes second. */
    bool a_is_small = is_full(a, node) ? a->constant && is_full(b, node)
                                       : !imitate_small_source_first(a->op == OP_REDUCE);
    if (node->op != OP_SUB && a_is_small) {
        b = a;
        a = node->inputs[1];
    }
    bool plain = node->attrs.epilogue.scale == 1 &&
                 (operation == PE_ADD || operation == PE_MULTIPLY) && !a->constant;
    if (plain && node_is_number(b)) {
        double value = node->op == OP_SUB ? -b->source->fill : b->source->fill;
        add_unary(s, node, a,
                  (struct pe_config){.scale = scalar_bits(node->op == OP_MUL ? value : 1),
                                     .bias = scalar_bits(node->op == OP_MUL ? 0 : value)});
        return;
    }
    int inner = choose_inner(s, node);
    if (plain && b->constant && is_full(a, node) && vector_axis(b) != NO_AXIS &&
        vector_axis(b) != inner) {
        add_per_channel(s, node, a, b, inner);
        return;
    }

    struct step step;
    step_init(&step, TASK_PE_BINARY);
    struct pe_config *pe = &step.task.pe;
    pe->operation = operation;
    pe->second = node->op == OP_SUB ? PE_SECOND_NEGATED : PE_SECOND_PLAIN;
    pe->scale = scalar_bits(node->attrs.epilogue.scale);
    pe->relu = result_of(s, node) != node;
    if (is_rectified_operand(s, b)) {
        step.task.second_relu = 1;
        b = b->inputs[0];
    }
    int channels = NO_AXIS;
    step.operands[PORT_SOURCE1] = source_operand(s, a, inner, &channels);
    step.operands[PORT_SOURCE2] = source_operand(s, b, inner, &channels);
    step.operands[PORT_RESULT] = value_place(s, result_of(s, node), inner);
    orient(&step, inner);
    add_step(s, &step);
}

void select_add_or_sub(struct selector *s, const struct node *node)
{
    select_binary(s, node, PE_ADD);
}

void select_mul(struct selector *s, const struct node *node)
{
    select_binary(s, node, PE_MULTIPLY);
}

void select_maximum(struct selector *s, const struct node *node)
{
    select_binary(s, node, PE_MAX);
}

void select_minimum(struct selector *s, const struct node *node)
{
    select_binary(s, node, PE_MIN);
}

/* The cores can take a maximum across channels, which saves transposing the input. */
static void add_channel_maximum(struct selector *s, const struct node *node, struct operand x,
                                int reduced)
{
    struct step step;
    int inner = operand_inner(&x);
    step_init_copy(&step, x, value_place(s, node, inner));
    step.task.ne.operation = NE_MAX;
    step.whole_axes = 1U << AXIS_C;
    /* The inner axis to W; then the reduced one, from wherever that left it, to C. */
    step_swap(&step, inner, AXIS_W);
    step_swap(&step, reduced == AXIS_W ? inner : reduced, AXIS_C);
    if (step_dim(&step, AXIS_H) < step_dim(&step, AXIS_N))
        step_swap(&step, AXIS_H, AXIS_N);
    add_step(s, &step);
}

static void set_reduction(struct pe_config *pe, const struct attrs *attrs)
{
    static const enum pe_finish finishes[] = {PE_FINISH_NONE, PE_FINISH_RECIPROCAL,
                                              PE_FINISH_RSQRT};
    pe->reduction = attrs->reduce.maximum ? PE_REDUCE_MAX : PE_REDUCE_SUM;
    pe->absolute = attrs->reduce.element == ELEMENT_ABS;
    pe->finish = finishes[attrs->reduce.finish];
    pe->epsilon = scalar_bits(attrs->reduce.eps);
    pe->final_scale = float_bits((float)attrs->reduce.scale);
    if (attrs->reduce.element == ELEMENT_SQUARE ||
        attrs->reduce.element == ELEMENT_SQUARED_DIFFERENCE)
        pe->operation = PE_SQUARED_SUM;
    if (attrs->reduce.element == ELEMENT_SQUARED_DIFFERENCE) {
        pe->second = PE_SECOND_PLAIN;
        pe->negate_first = 1;
    }
}

/* The axis other than the width that a reduction removes; or NO_AXIS. */
static int reduced_rows(const struct step *step)
{
    for (int axis = 0; axis < AXIS_W; axis++)
        if (step_dim(step, axis) > step->operands[PORT_RESULT].dim[axis])
            return axis;
    return NO_AXIS;
}

/* A task with a transposed port is cut no finer than a line of channels, and a reduction's rows
 * are not cut at all. Whether L2 holds that much of the source. */
static bool can_transpose_results(const struct selector *s, const struct node *node, int inner)
{
    const struct node *x = node->inputs[0];
    int64_t results = shape_elements(node->shape);
    int64_t width = inner == NO_AXIS ? 1 : dim_at(x, inner);
    int64_t rows = shape_elements(x->shape) / results / width;
    int64_t patch = align_up(ELEMENT_BYTES * min64(width, 1 << s->target->choices.patch_area_log2),
                             L2_ALIGNMENT);
    return rows * (min64(results, LINE_VALUES) * patch + MOST_ROW_PADDING_BYTES) <=
           SOURCE_BUDGET_BYTES;
}

/* The engine reduces width and height, so the reduced axes, two at most, go there:
 *
 *               N       C              H                  W
 *     x         kept    longest kept   reduced, or 1      reduced and contiguous, or 1
 *     result    kept    longest kept   1                  1
 *
 * A result, or a second source, that is contiguous along C is a transposed port. */
void select_reduce(struct selector *s, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    const struct node *x = node->inputs[0];
    unsigned reduced = 0; /* a set of inner axes */
    int last = NO_AXIS;   /* of those */
    int kept = NO_AXIS;   /* the last axis of the result that is longer than 1 */
    for (int axis = AXIS_N; axis < OPERAND_RANK; axis++) {
        if (dim_at(node, axis) > 1) {
            kept = axis;
        } else if (dim_at(x, axis) > 1) {
            reduced |= INNER(axis);
            last = axis;
        }
    }
    bool one_axis = !(reduced & (reduced - 1));
    const struct operand *placement = value_find(s, x, reduced | (one_axis ? INNER(NO_AXIS) : 0));
    if (!placement && reduced && one_axis && attrs->reduce.maximum &&
        attrs->reduce.element == ELEMENT_PLAIN && attrs->reduce.finish == FINISH_NONE &&
        attrs->reduce.scale == 1 && attrs->reduce.eps == 0) {
        add_channel_maximum(s, node, *value_find(s, x, ANY_INNER), last);
        return;
    }

    struct step step;
    bool paired = node->input_count == 2;
    step_init(&step, paired ? TASK_PE_BINARY_REDUCE : TASK_PE_REDUCE);
    set_reduction(&step.task.pe, attrs);
    step.whole_axes = 1U << AXIS_H | 1U << AXIS_W;
    int inner = placement ? operand_inner(placement) : last;
    int channels = NO_AXIS;
    step.operands[paired ? PORT_SOURCE2 : PORT_SOURCE1] = value_as(s, x, inner);
    bool may_turn = can_transpose_results(s, node, inner);
    if (paired)
        step.operands[PORT_SOURCE1] = may_turn
                                          ? source_operand(s, node->inputs[1], inner, &channels)
                                          : value_as(s, node->inputs[1], NO_AXIS);
    unsigned inners =
        may_turn && channels == NO_AXIS ? ANY_INNER : INNER(channels) | INNER(NO_AXIS);
    int natural = channels != NO_AXIS || !may_turn || inner == NO_AXIS ? channels : kept;
    step.operands[PORT_RESULT] = value_place(s, node, value_wish(s, node, inners, natural));
    step.operands[PORT_RESULT].buffer->statistic = true;

    step_set_width(&step, inner);
    int rows = reduced_rows(&step);
    step_swap(&step, rows == NO_AXIS ? step_spare_axis(&step) : rows, AXIS_H);
    for (int axis = AXIS_N; axis >= AXIS_LOOP; axis--)
        if (step_dim(&step, axis) > step_dim(&step, AXIS_C))
            step_swap(&step, axis, AXIS_C);
    turn_ports(&step);
    /* A task takes all its groups at once, so the loop gets the shorter axis. */
    if (step_dim(&step, AXIS_LOOP) > step_dim(&step, AXIS_N))
        step_swap(&step, AXIS_LOOP, AXIS_N);
    add_step(s, &step);
}
