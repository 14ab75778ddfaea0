/* The values are cut into equal periods, each of which starts a line both in the old rows and in
 * the new. One copy makes the periods the inner axis, where the rest can take any shape, and a
 * second writes the new rows:
 *
 *     [periods, old rows, old width]  ->  [period, periods]  ->  [periods, new rows, new width]
 *
 * Where a single row is no whole number of periods, the rest goes with one value to a line. */
#include "codegen/select/reflow.h"

#include "codegen/select/copy.h"
#include "codegen/select/placement.h"

/* The first or last axis that is longer than 1. There is one. */
static int long_axis(struct shape shape, bool last)
{
    int axis = last ? shape.rank - 1 : 0;
    while (shape.dim[axis] == 1)
        axis += last ? -1 : 1;
    return axis;
}

static int64_t width_of(struct shape shape)
{
    return shape.dim[long_axis(shape, true)];
}

/* A line starts at every multiple of this many values. */
static int64_t grain_of(struct shape shape)
{
    int64_t width = width_of(shape);
    return width % LINE_VALUES == 0 || width == shape_elements(shape) ? LINE_VALUES : width;
}

static int64_t common_multiple(int64_t a, int64_t b)
{
    int64_t divisor = a;
    for (int64_t other = b; other;) {
        int64_t rest = divisor % other;
        divisor = other;
        other = rest;
    }
    return a / divisor * b;
}

/* `count` periods of a row-major operand from value `first` on, as [periods, rows, width]. */
static bool view_periods(struct operand *operand, struct shape shape, int64_t first, int64_t count,
                         int64_t period)
{
    int64_t total = shape_elements(shape);
    int64_t width = width_of(shape);
    if (count * period < total) {
        int64_t unit = width == total ? 1 : grain_of(shape);
        struct shape units =
            unit == 1 ? (struct shape){1, {total}} : (struct shape){2, {total / unit, unit}};
        if (!operand_reshape(operand, units))
            return false;
        operand_narrow(operand, OPERAND_RANK - units.rank, first / unit, count * period / unit);
    }
    width = period % width ? period : width;
    return operand_reshape(operand, (struct shape){3, {count, period / width, width}});
}

static bool is_row_major(struct operand operand, struct shape shape)
{
    int64_t width = width_of(shape);
    int64_t grain = width == shape_elements(shape) ? width : grain_of(shape);
    return operand_inner(&operand) == operand_axis(shape, long_axis(shape, true)) &&
           operand_reshape(&operand, (struct shape){2, {shape_elements(shape) / grain, grain}});
}

static struct operand find_rows(struct selector *s, const struct node *x)
{
    int inner = operand_axis(x->shape, long_axis(x->shape, true));
    const struct operand *found = value_find(s, x, INNER(inner));
    return found && is_row_major(*found, x->shape) ? *found : value_as_dense(s, x, inner);
}

/* Two row-major operands of the same values. */
struct sides {
    struct operand from, to;
    struct shape from_shape, to_shape;
};

/* `turned` has the periods as its inner axis. */
static void write_periods(struct selector *s, struct operand turned, struct sides sides,
                          int64_t first, int64_t count, int64_t period)
{
    struct operand *to = &sides.to;
    if (view_periods(to, sides.to_shape, first, count, period) &&
        operand_reshape(&turned, (struct shape){3, {count, to->dim[AXIS_H], to->dim[AXIS_W]}}))
        add_copy(s, turned, *to);
    else
        selector_fail(s, "has rows that cannot be written");
}

static void move_periods(struct selector *s, struct sides sides, int64_t first, int64_t count,
                         int64_t period)
{
    struct operand from = sides.from;
    if (!view_periods(&from, sides.from_shape, first, count, period)) {
        selector_fail(s, "has rows that cannot be read");
        return;
    }
    struct shape shape = {3, {count, from.dim[AXIS_H], from.dim[AXIS_W]}};
    struct operand turned = new_temporary(s, s->node, shape, operand_axis(shape, 0));
    add_copy(s, from, turned);
    write_periods(s, turned, sides, first, count, period);
}

static int64_t period_of(struct shape a, struct shape b)
{
    return common_multiple(grain_of(a), grain_of(b));
}

void copy_reflowed(struct selector *s, struct operand from, struct shape from_shape,
                   struct operand to, struct shape to_shape)
{
    struct sides sides = {from, to, from_shape, to_shape};
    int64_t total = shape_elements(from_shape);
    int64_t period = period_of(from_shape, to_shape);
    int64_t count = total / period;
    for (; count % 2 == 0 && count > MAX_EXTENT; count /= 2) /* for fewer tasks */
        period *= 2;
    if (count)
        move_periods(s, sides, 0, count, period);
    if (count * period < total)
        move_periods(s, sides, count * period, 1, total - count * period);
}

bool reflow(struct selector *s, const struct node *node, int64_t rival)
{
    const struct node *x = node->inputs[0];
    int64_t total = shape_elements(x->shape);
    if (rival > LINE_VALUES / 4 || total < (int64_t)LINE_VALUES * LINE_VALUES ||
        width_of(node->shape) <= rival)
        return false;
    int outermost = long_axis(x->shape, false);
    int64_t count = x->shape.dim[outermost];
    bool counts_periods = count >= LINE_VALUES && total / count % grain_of(node->shape) == 0;
    if (!counts_periods && total / period_of(x->shape, node->shape) < 4 * rival)
        return false;

    int inner = operand_axis(node->shape, long_axis(node->shape, true));
    struct operand place = value_place(s, node, inner);
    struct operand rows = place;
    if (!is_row_major(place, node->shape))
        rows = new_buffer(s, BUFFER_TEMPORARY, node_name(node), node->shape, inner, false);
    if (counts_periods) { /* the value may lie that way already */
        const struct operand *found = value_find(s, x, INNER(operand_axis(x->shape, outermost)));
        struct operand turned = found ? *found : (struct operand){0};
        if (!found || !operand_reshape(&turned, (struct shape){2, {count, total / count}}))
            turned = value_as_dense(s, x, operand_axis(x->shape, outermost));
        write_periods(s, turned, (struct sides){.to = rows, .to_shape = node->shape}, 0, count,
                      total / count);
    } else {
        copy_reflowed(s, find_rows(s, x), x->shape, rows, node->shape);
    }
    if (rows.buffer != place.buffer)
        add_copy(s, rows, place);
    return true;
}
