/* Arithmetic and reductions, on the planar engine. */
#include "codegen/emit.h"
#include "codegen/values.h"
#include "support/fp16.h"

static uint32_t scalar_bits(double value)
{
    return float_bits((float)fp16_round(fp16_saturate(value)));
}

static bool is_full(const struct node *operand, const struct node *node)
{
    return shape_elements(operand->shape) == shape_elements(node->shape);
}

static int64_t dim_at(const struct node *node, int axis)
{
    int first = VIEW_RANK - node->shape.rank;
    return axis < first ? 1 : node->shape.dim[axis - first];
}

/* The one axis longer than 1; or NO_AXIS. */
static int vector_axis(const struct node *node)
{
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->shape.dim[axis] == shape_elements(node->shape))
            return view_axis(node->shape, axis);
    return NO_AXIS;
}

static bool is_rectified_operand(const struct lowering *l, const struct node *node)
{
    if (!l->target->rectifies_sums || node->op != OP_RELU || node->constant)
        return false;
    const struct node *sum = value_only_user(l, node);
    return sum && sum->op == OP_ADD && sum->inputs[1] == node && !sum->inputs[0]->constant &&
           shape_equal(sum->inputs[0]->shape, node->shape);
}

/* What a task for `node` writes: the ReLU that alone reads a sum of two tensors, or else `node`. */
static const struct node *result_of(const struct lowering *l, const struct node *node)
{
    if (!l->target->rectifies_sums || node->op != OP_ADD || node->inputs[0]->constant ||
        node->inputs[1]->constant)
        return node;
    const struct node *user = value_only_user(l, node);
    return user && user->op == OP_RELU && !is_rectified_operand(l, user) ? user : node;
}

bool is_left_to_sum(const struct lowering *l, const struct node *node)
{
    return node->op == OP_RELU &&
           (is_rectified_operand(l, node) || result_of(l, node->inputs[0]) == node);
}

/* The engine does not transpose, so the result is laid out as a full-sized operand already is. */
static int choose_inner(struct lowering *l, const struct node *node)
{
    unsigned present = 0;
    int natural = view_axis(node->shape, node->shape.rank - 1);
    for (size_t i = node->input_count; i-- > 0;) {
        const struct node *operand = node->inputs[i];
        const struct view *forms = NULL;
        size_t count =
            is_full(operand, node) && !operand->constant ? value_forms(l, operand, &forms) : 0;
        for (size_t j = 0; j < count; j++)
            present |= INNER(view_inner(&forms[j]));
        natural = count ? view_inner(&forms[0]) : natural;
    }
    return value_wish(l, result_of(l, node), present ? present : ANY_INNER, natural);
}

/* An operand that is constant along the width can be read transposed, with its own inner axis
 * as the task's channels. `channels` is the axis that some port already needs there. */
static struct view operand_view(struct lowering *l, const struct node *operand, int inner,
                                int *channels)
{
    if (inner != NO_AXIS && dim_at(operand, inner) > 1)
        return value_as(l, operand, inner);
    if (value_find(l, operand, INNER(NO_AXIS)))
        return value_as(l, operand, NO_AXIS);

    const struct view *form = value_find(l, operand, ANY_INNER);
    int own = operand->constant ? vector_axis(operand) : view_inner(form);
    bool can_turn = inner != NO_AXIS || vector_axis(operand) != NO_AXIS;
    if (own == NO_AXIS || !can_turn || (*channels != NO_AXIS && *channels != own))
        return value_as(l, operand, NO_AXIS);
    *channels = own;
    return value_as(l, operand, own);
}

/* Any port whose inner axis is not the width is transposed, with that axis as the channels. */
static bool turn_ports(struct work *work)
{
    bool turned = false;
    for (int port = 0; port < PORT_COUNT; port++) {
        int own = view_inner(&work->step.views[port]);
        if (own != NO_AXIS && own != AXIS_W) {
            work_swap(work, own, AXIS_C);
            work->step.task.ports[port].transposed = 1;
            turned = true;
        }
    }
    return turned;
}

static void orient(struct work *work, int inner)
{
    bool moves = inner != AXIS_W && work_dim(work, AXIS_W) > 1;
    work_set_width(work, inner);
    if (!turn_ports(work) && moves && work_dim(work, AXIS_C) == 1)
        work_swap(work, AXIS_C, AXIS_H);
    /* A tensor of rank 4 with no inner axis leaves one axis to the loop: the shortest. */
    for (int axis = AXIS_H; axis >= AXIS_N; axis -= 2)
        if (work_dim(work, AXIS_LOOP) > work_dim(work, axis))
            work_swap(work, AXIS_LOOP, axis);
}

static void emit_unary(struct lowering *l, const struct node *node, const struct node *x,
                       struct pe_config pe)
{
    int inner = choose_inner(l, node);
    struct work work;
    work_init(l, &work, TASK_PE_UNARY);
    struct pe_config *config = &work.step.task.pe;
    config->absolute = pe.absolute;
    config->bias = pe.bias;
    config->scale = pe.scale;
    work.step.views[PORT_SOURCE1] = value_as(l, x, inner);
    work.step.views[PORT_RESULT] = value_place(l, node, inner);
    orient(&work, inner);
    emit_elementwise(l, &work);
}

/* `gains` has the channels along `channels`, and its two rows along `rows`. */
static void emit_gain_offset(struct lowering *l, const struct node *node, const struct node *x,
                             int inner, struct view gains, int channels, int rows, bool subtracts)
{
    struct work work;
    work_init(l, &work, TASK_PE_GAIN_OFFSET);
    struct step *step = &work.step;
    step->task.pe.second = subtracts ? PE_SECOND_NEGATED : PE_SECOND_PLAIN;
    step->task.ports[PORT_SOURCE2].transposed = view_inner(&gains) != NO_AXIS;
    step->views[PORT_SOURCE1] = value_as(l, x, inner);
    step->views[PORT_RESULT] = value_place(l, node, inner);

    /* A stand-in follows the channels through the exchanges of axes. */
    struct view *second = &step->views[PORT_SOURCE2];
    *second = gains;
    second->dim[rows] = 1;
    int64_t row_stride = gains.stride[rows];
    for (int axis = 0; axis < VIEW_RANK; axis++)
        if (axis != channels && second->dim[axis] == 1)
            second->stride[axis] = gains.buffer->lines * gains.buffer->pitch;
    int width = inner;
    if (inner == NO_AXIS)
        width = work_dim(&work, AXIS_W) == 1 ? AXIS_W : work_spare_axis(&work);
    work_swap(&work, width, AXIS_W);
    if (channels != NO_AXIS)
        work_swap(&work, channels == AXIS_W ? width : channels, AXIS_C);
    else if (work_dim(&work, AXIS_C) > 1)
        work_swap(&work, work_spare_axis(&work), AXIS_C);
    if (second->dim[AXIS_H] > 1) /* those rows have gains of their own */
        work_swap(&work, AXIS_H, work_spare_axis(&work));
    second->dim[AXIS_H] = 2;
    second->stride[AXIS_H] = row_stride;
    emit_elementwise(l, &work);
}

void lower_gain_offset(struct lowering *l, const struct node *node)
{
    const struct node *statistics = node->inputs[1];
    const struct view *found = value_find(l, statistics, ~INNER(AXIS_W));
    struct view gains = found ? *found : value_as(l, statistics, NO_AXIS);
    int channels = view_inner(&gains);
    for (int axis = AXIS_N; view_inner(&gains) == NO_AXIS && axis < AXIS_W; axis++)
        channels = gains.dim[axis] > 1 ? axis : channels;
    emit_gain_offset(l, node, node->inputs[0], view_axis(node->shape, node->shape.rank - 1), gains,
                     channels, AXIS_W, true);
}

/* A constant for each channel is two rows, offsets then gains, of which one does nothing. */
static void emit_per_channel(struct lowering *l, const struct node *node, const struct node *x,
                             const struct node *z, int inner)
{
    struct graph *graph = l->graph;
    int64_t count = shape_elements(z->shape);
    struct shape row = {2, {1, count}};
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape = (struct int_list){2, {1, count}};
    struct node *values = graph_add(graph, OP_RESHAPE, &graph->nodes[z->id], 1, &attrs);
    if (node->op == OP_SUB) {
        struct node *factors[] = {values, graph_fill(graph, (struct shape){1, {1}}, -1)};
        values = graph_add(graph, OP_MUL, factors, 2, NULL);
    }
    struct node *rows[] = {node->op == OP_MUL ? graph_fill(graph, row, 0) : values,
                           node->op == OP_MUL ? values : graph_fill(graph, row, 1)};
    attrs = attrs_default(OP_CAT);
    attrs.dim = 0;
    const struct node *both = graph_add(graph, OP_CAT, rows, 2, &attrs);
    if (!both) {
        l->failed = true;
        return;
    }
    struct view gains = value_as(l, both, AXIS_W);
    view_swap(&gains, AXIS_H, AXIS_LOOP);
    view_swap(&gains, AXIS_W, vector_axis(z));
    emit_gain_offset(l, node, x, inner, gains, vector_axis(z), AXIS_LOOP, false);
}

void lower_binary(struct lowering *l, const struct node *node)
{
    static const enum pe_operation operations[OP_COUNT] = {
        [OP_MUL] = PE_MULTIPLY, [OP_MAXIMUM] = PE_MAX, [OP_MINIMUM] = PE_MIN};
    const struct node *a = node->inputs[0];
    if (node->op == OP_ABS) {
        emit_unary(l, node, a, (struct pe_config){.absolute = 1, .scale = float_bits(1)});
        return;
    }
    const struct node *b = node->inputs[1];
    /* The small operand goes second, but for the sum that softmax leaves in L2. */
    bool a_is_small = is_full(a, node) ? a->constant && is_full(b, node) : a->op != OP_REDUCE;
    if (node->op != OP_SUB && a_is_small) {
        b = a;
        a = node->inputs[1];
    }
    bool plain =
        node->attrs.epilogue.scale == 1 && operations[node->op] <= PE_MULTIPLY && !a->constant;
    if (plain && node_is_number(b)) {
        double value = node->op == OP_SUB ? -b->source->fill : b->source->fill;
        emit_unary(l, node, a,
                   (struct pe_config){.scale = scalar_bits(node->op == OP_MUL ? value : 1),
                                      .bias = scalar_bits(node->op == OP_MUL ? 0 : value)});
        return;
    }
    int inner = choose_inner(l, node);
    if (plain && b->constant && is_full(a, node) && vector_axis(b) != NO_AXIS &&
        vector_axis(b) != inner) {
        emit_per_channel(l, node, a, b, inner);
        return;
    }

    struct work work;
    work_init(l, &work, TASK_PE_BINARY);
    struct pe_config *pe = &work.step.task.pe;
    pe->operation = operations[node->op];
    pe->second = node->op == OP_SUB ? PE_SECOND_NEGATED : PE_SECOND_PLAIN;
    pe->scale = scalar_bits(node->attrs.epilogue.scale);
    pe->relu = result_of(l, node) != node;
    if (is_rectified_operand(l, b)) {
        work.step.task.second_relu = 1;
        b = b->inputs[0];
    }
    int channels = NO_AXIS;
    work.step.views[PORT_SOURCE1] = operand_view(l, a, inner, &channels);
    work.step.views[PORT_SOURCE2] = operand_view(l, b, inner, &channels);
    work.step.views[PORT_RESULT] = value_place(l, result_of(l, node), inner);
    orient(&work, inner);
    emit_elementwise(l, &work);
}

/* The cores can take a maximum across channels, which saves transposing the input. */
static void emit_channel_maximum(struct lowering *l, const struct node *node, struct view x,
                                 int reduced)
{
    struct work work;
    int inner = view_inner(&x);
    bypass_init(l, &work, x, value_place(l, node, inner));
    work.step.task.ne.operation = NE_MAX;
    work.whole_axes = 1U << AXIS_C;
    work_swap(&work, inner, AXIS_W);
    work_swap(&work, reduced == AXIS_W ? inner : reduced, AXIS_C);
    if (work_dim(&work, AXIS_H) < work_dim(&work, AXIS_N))
        work_swap(&work, AXIS_H, AXIS_N);
    emit_elementwise(l, &work);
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
static int reduced_rows(const struct work *work)
{
    for (int axis = 0; axis < AXIS_W; axis++)
        if (work_dim(work, axis) > work->step.views[PORT_RESULT].dim[axis])
            return axis;
    return NO_AXIS;
}

/* A task with a transposed port is cut no finer than a line of channels, and a reduction's rows
 * are not cut at all. Whether L2 holds that much of the source. */
static bool can_transpose_results(const struct lowering *l, const struct node *node, int inner)
{
    const struct node *x = node->inputs[0];
    int64_t results = shape_elements(node->shape);
    int64_t width = inner == NO_AXIS ? 1 : dim_at(x, inner);
    int64_t rows = shape_elements(x->shape) / results / width;
    int64_t patch = align_up(2 * min64(width, 1 << l->target->patch_area_log2), L2_ALIGNMENT);
    return rows * (min64(results, LINE_ELEMENTS) * patch + MOST_ROW_PADDING_BYTES) <=
           SOURCE_BUDGET_BYTES;
}

/* The engine reduces width and height, so the reduced axes, two at most, go there. */
void lower_reduce(struct lowering *l, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    const struct node *x = node->inputs[0];
    unsigned reduced = 0;
    int last = NO_AXIS;
    int kept = NO_AXIS;
    for (int axis = AXIS_N; axis < VIEW_RANK; axis++) {
        if (dim_at(node, axis) > 1) {
            kept = axis;
        } else if (dim_at(x, axis) > 1) {
            reduced |= INNER(axis);
            last = axis;
        }
    }
    bool one_axis = !(reduced & (reduced - 1));
    const struct view *form = value_find(l, x, reduced | (one_axis ? INNER(NO_AXIS) : 0));
    if (!form && reduced && one_axis && attrs->reduce.maximum &&
        attrs->reduce.element == ELEMENT_PLAIN && attrs->reduce.finish == FINISH_NONE &&
        attrs->reduce.scale == 1 && attrs->reduce.eps == 0) {
        emit_channel_maximum(l, node, *value_find(l, x, ANY_INNER), last);
        return;
    }

    struct work work;
    bool paired = node->input_count == 2;
    work_init(l, &work, paired ? TASK_PE_BINARY_REDUCE : TASK_PE_REDUCE);
    struct step *step = &work.step;
    set_reduction(&step->task.pe, attrs);
    work.whole_axes = 1U << AXIS_H | 1U << AXIS_W;
    int inner = form ? view_inner(form) : last;
    int channels = NO_AXIS;
    step->views[paired ? PORT_SOURCE2 : PORT_SOURCE1] = value_as(l, x, inner);
    bool may_turn = can_transpose_results(l, node, inner);
    if (paired)
        step->views[PORT_SOURCE1] = may_turn ? operand_view(l, node->inputs[1], inner, &channels)
                                             : value_as(l, node->inputs[1], NO_AXIS);
    unsigned inners =
        may_turn && channels == NO_AXIS ? ANY_INNER : INNER(channels) | INNER(NO_AXIS);
    int natural = channels != NO_AXIS || !may_turn || inner == NO_AXIS ? channels : kept;
    step->views[PORT_RESULT] = value_place(l, node, value_wish(l, node, inners, natural));
    step->views[PORT_RESULT].buffer->statistic = true;

    work_set_width(&work, inner);
    int rows = reduced_rows(&work);
    work_swap(&work, rows == NO_AXIS ? work_spare_axis(&work) : rows, AXIS_H);
    for (int axis = AXIS_N; axis >= AXIS_LOOP; axis--)
        if (work_dim(&work, axis) > work_dim(&work, AXIS_C))
            work_swap(&work, axis, AXIS_C);
    turn_ports(&work);
    emit_elementwise(l, &work);
}
