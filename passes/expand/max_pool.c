/* Takes a max_pool2d and gives a chain of pools of at most 5 by 5, at stride 1 or 2.
 *
 * The maximum of maxima is exact: a window of a at stride s, then one of b at stride t, is a window
 * of a + s * (b - 1) at stride s * t. What is left of an odd stride is a strided slice. */
#include "passes/expand/max_pool.h"

#include "hw/chip.h"

enum { ROWS = 2, COLUMNS = 3 };

/* A pool along one axis. The padding after the image is whatever `outputs` needs. */
struct slide {
    int64_t taps, stride, before, outputs;
};

static int64_t reach(struct slide slide)
{
    return (slide.outputs - 1) * slide.stride + slide.taps - slide.before;
}

/* Takes from `rest` as much as one task can do on an axis of that size. */
static struct slide take_stage(struct slide *rest, int64_t size)
{
    struct slide stage = {.taps = min64(rest->taps, MAX_POOL_EXTENT),
                          .stride = rest->stride % 2 ? 1 : 2};
    stage.taps -= (rest->taps - stage.taps) % stage.stride;
    /* It takes all the padding that it can, so that what is left for later covers no element. */
    stage.before = min64(rest->before, stage.taps - 1);
    stage.before -= (rest->before - stage.before) % stage.stride;

    rest->taps = (rest->taps - stage.taps) / stage.stride + 1;
    rest->before = (rest->before - stage.before) / stage.stride;
    rest->stride /= stage.stride;
    stage.outputs = min64(reach(*rest), ceil_div(stage.before + size, stage.stride));
    return stage;
}

static struct node *make_stage(struct graph *g, struct node *x, struct slide rows,
                               struct slide columns)
{
    if (x && min64(reach(columns), x->shape.dim[COLUMNS]) > MAX_EXTENT) {
        struct slide left = columns;
        left.outputs /= 2;
        struct slide right = {columns.taps, columns.stride, 0, columns.outputs - left.outputs};
        int64_t start = left.outputs * left.stride - left.before;
        struct node *parts[2];
        parts[0] = make_stage(g, x, rows, left);
        parts[1] = make_stage(g, make_slice(g, x, COLUMNS, start, x->shape.dim[COLUMNS] - start),
                              rows, right);
        return make_cat(g, parts, 2, COLUMNS);
    }
    struct attrs attrs = attrs_default(OP_MAX_POOL2D);
    attrs.window.kernel_size = (struct int_list){2, {rows.taps, columns.taps}};
    attrs.window.stride = (struct int_list){2, {rows.stride, columns.stride}};
    for (int side = 0; side < 2 && x; side++) {
        struct slide slide = side ? columns : rows;
        int64_t used = min64(reach(slide), x->shape.dim[ROWS + side]);
        x = make_slice(g, x, ROWS + side, 0, used);
        attrs.window.padding.at[side] = slide.before;
        attrs.window.padding.at[2 + side] = reach(slide) - used;
    }
    return x ? graph_add(g, OP_MAX_POOL2D, &x, 1, &attrs) : NULL;
}

static bool needs_pool(struct slide slide)
{
    return slide.taps > 1 || slide.stride % 2 == 0;
}

struct node *make_max_pool(struct graph *g, struct node *x, const struct window_attrs *window,
                           struct shape out)
{
    if (max64(window->kernel_size.at[0], window->kernel_size.at[1]) > MAX_CAT_INPUTS) {
        diag_error(g->diag, g->layer->loc, "'%s' has a window of more than %d", g->layer->name,
                   MAX_CAT_INPUTS);
        return NULL;
    }
    struct slide rest[2];
    for (int side = 0; side < 2; side++) {
        int64_t outputs = out.dim[ROWS + side];
        rest[side] = (struct slide){window->kernel_size.at[side], window->stride.at[side],
                                    window->padding.at[side], outputs};
    }
    while (x) {
        for (int side = 0; side < 2; side++) {
            struct slide *slide = &rest[side];
            if (slide->outputs == 1) /* the stride is free, and 2 takes fewest stages */
                slide->stride = slide->taps > MAX_POOL_EXTENT ? 2 : 1;
            if (!needs_pool(*slide)) {
                x = make_strided(g, x, ROWS + side, 0, slide->outputs, slide->stride);
                slide->stride = 1;
            }
        }
        if (!x || (!needs_pool(rest[0]) && !needs_pool(rest[1])))
            break;
        struct slide rows = take_stage(&rest[0], x->shape.dim[ROWS]);
        x = make_stage(g, x, rows, take_stage(&rest[1], x->shape.dim[COLUMNS]));
    }
    return x;
}
