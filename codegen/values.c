#include "codegen/values.h"

#include <string.h>

#include "codegen/host.h"

/* Homes are looked for this many users ahead, which bounds the recursion. */
enum { MOST_HOPS = 16 };

struct value {
    struct view *forms;
    size_t form_count;
    size_t uses;
    const struct node *user; /* the first concatenation or cache, or else the first user */
    int64_t start;           /* along that concatenation */
    bool is_output, home_sought, has_home, has_whole;
    struct view home, whole;
};

static bool gathers(const struct node *node)
{
    return node->op == OP_CAT || node->op == OP_CACHE;
}

void values_init(struct lowering *l)
{
    l->value_count = l->graph->node_count;
    l->values = NEW_ARRAY(l->arena, struct value, l->value_count);
    for (size_t i = 0; i < l->value_count; i++) {
        const struct node *node = l->graph->nodes[i];
        int64_t start = node->op == OP_CACHE ? node->attrs.slots : 0;
        for (size_t j = 0; j < node->input_count; j++) {
            struct value *input = &l->values[node->inputs[j]->id];
            input->uses++;
            if (!input->user || (gathers(node) && !gathers(input->user))) {
                input->user = node;
                input->start = start;
            }
            if (node->op == OP_CAT)
                start += node->inputs[j]->shape.dim[node->attrs.dim];
        }
    }
    for (size_t i = 0; i < l->graph->output_count; i++)
        l->values[l->graph->outputs[i].node->id].is_output = true;
}

static struct view new_view(struct lowering *l, enum buffer_kind kind, struct shape shape,
                            int inner, bool rows_outermost)
{
    struct buffer *buffer = NEW(l->arena, struct buffer);
    buffer->kind = kind;
    struct view view = view_of_buffer(buffer, shape, inner, rows_outermost);
    if (buffer->lines > MAX_BUFFER_BYTES / 2 / buffer->pitch)
        lowering_fail(l, "needs a tensor of more than 2 GiB, with its rows padded to 64 bytes");
    return view;
}

struct view new_temporary(struct lowering *l, struct shape shape, int inner)
{
    bool is_image = shape.rank == MAX_RANK && inner == AXIS_W;
    return new_view(l, BUFFER_TEMPORARY, shape, inner, is_image);
}

size_t new_surface(struct lowering *l, const char *name, enum role role, struct shape shape)
{
    struct model *model = &l->plan->model;
    struct view view = surface_view(l, model->surface_count, shape);
    struct surface surface = {
        .name = name, .role = role, .bytes = 2 * view.buffer->lines * view.buffer->pitch};
    memcpy(surface.shape, &view.dim[AXIS_N], sizeof surface.shape);
    PUSH(l->arena, model->surfaces, model->surface_count, surface);
    return model->surface_count - 1;
}

struct view surface_view(struct lowering *l, size_t surface, struct shape shape)
{
    struct view view = new_view(l, BUFFER_SURFACE, shape, view_axis(shape, shape.rank - 1), false);
    view.buffer->surface = surface;
    view.buffer->batch = view.dim[AXIS_N];
    return view;
}

/* A constant is simply written in whichever form is needed. */
static struct view constant_as(struct lowering *l, const struct node *node, int inner)
{
    struct view view = new_view(l, BUFFER_CONSTANT, node->shape, inner, false);
    struct node *values = l->graph->nodes[node->id];
    int rank = node->shape.rank;
    if (inner != NO_AXIS && inner != AXIS_W) {
        struct attrs attrs = attrs_default(OP_PERMUTE);
        int moved = inner - (VIEW_RANK - rank);
        attrs.order.count = rank;
        for (int i = 0; i < rank; i++)
            attrs.order.at[i] = i == rank - 1 ? moved : i + (i >= moved);
        values = graph_add(l->graph, OP_PERMUTE, &values, 1, &attrs);
        l->failed |= !values;
    }
    if (values)
        view.buffer->constant = weight_pool_image(l->plan->weights, values, view.buffer->width);
    return view;
}

void value_add(struct lowering *l, const struct node *node, struct view view)
{
    if (node->id >= l->value_count)
        return; /* a constant made for one task */
    struct value *value = &l->values[node->id];
    PUSH(l->arena, value->forms, value->form_count, view);
}

void value_set_home(struct lowering *l, const struct node *node, struct view home)
{
    struct value *value = &l->values[node->id];
    if (!value->has_home)
        value->home = home;
    value->home_sought = value->has_home = true;
}

size_t value_forms(const struct lowering *l, const struct node *node, const struct view **forms)
{
    if (node->id >= l->value_count)
        return 0;
    *forms = l->values[node->id].forms;
    return l->values[node->id].form_count;
}

const struct node *value_only_user(const struct lowering *l, const struct node *node)
{
    const struct value *value = &l->values[node->id];
    return value->uses == 1 && !value->is_output ? value->user : NULL;
}

const struct view *value_find(const struct lowering *l, const struct node *node, unsigned inners)
{
    const struct view *forms = NULL;
    size_t count = value_forms(l, node, &forms);
    for (size_t i = 0; i < count; i++)
        if (inners & INNER(view_inner(&forms[i])))
            return &forms[i];
    return NULL;
}

static struct view copy_to(struct lowering *l, const struct node *node, struct view to)
{
    const struct view *from = value_find(l, node, INNER(view_inner(&to)));
    if (!from && !node->constant)
        from = value_find(l, node, ANY_INNER);
    emit_copy(l, from ? *from : constant_as(l, node, view_inner(&to)), to);
    return to;
}

struct view value_as(struct lowering *l, const struct node *node, int inner)
{
    const struct view *found = value_find(l, node, INNER(inner));
    if (found)
        return *found;
    struct view view = node->constant ? constant_as(l, node, inner)
                                      : copy_to(l, node, new_temporary(l, node->shape, inner));
    view.buffer->staged = !node->constant;
    value_add(l, node, view);
    return view;
}

struct view value_as_dense(struct lowering *l, const struct node *node, int inner)
{
    struct view view = copy_to(l, node, new_view(l, BUFFER_TEMPORARY, node->shape, inner, false));
    view.buffer->staged = true;
    value_add(l, node, view);
    return view;
}

void value_deliver(struct lowering *l, const struct node *node, struct view place)
{
    const struct view *forms = NULL;
    size_t count = value_forms(l, node, &forms);
    for (size_t i = 0; i < count; i++)
        if (view_equal(&forms[i], &place))
            return;
    copy_to(l, node, place);
}

static const struct view *home_of(struct lowering *l, const struct node *node, int hops);

/* A write clears the rest of its last line, so parts must start on lines of their own. */
static bool can_gather_with(const struct node *cat, int inner)
{
    if (inner == NO_AXIS || inner != view_axis(cat->shape, cat->attrs.dim))
        return true;
    for (size_t i = 0; i + 1 < cat->input_count; i++)
        if (cat->inputs[i]->shape.dim[cat->attrs.dim] % LINE_ELEMENTS)
            return false;
    return true;
}

static int gathering_inner(const struct node *cat)
{
    int wish = view_axis(cat->shape,
                         cat->attrs.layout.chosen ? cat->attrs.layout.inner : cat->shape.rank - 1);
    if (can_gather_with(cat, wish))
        return wish;
    int64_t longest = NO_AXIS;
    for (int axis = 0; axis < cat->shape.rank; axis++)
        if (axis != cat->attrs.dim &&
            (longest == NO_AXIS || cat->shape.dim[axis] > cat->shape.dim[longest]))
            longest = axis;
    return view_axis(cat->shape, longest);
}

static struct view whole_of(struct lowering *l, const struct node *node, int hops)
{
    struct value *value = &l->values[node->id];
    if (value->has_whole)
        return value->whole;
    const struct view *home = node->op == OP_CAT ? home_of(l, node, hops) : NULL;
    if (node->op == OP_CACHE)
        value->whole = host_cache(l, node);
    else if (home && can_gather_with(node, view_inner(home)))
        value->whole = *home;
    else
        value->whole = new_temporary(l, node->shape, gathering_inner(node));
    value->has_whole = true;
    return value->whole;
}

struct view value_whole(struct lowering *l, const struct node *node)
{
    return whole_of(l, node, 0);
}

struct view value_part(struct lowering *l, const struct node *node, int64_t start,
                       const struct node *input)
{
    struct view part = value_whole(l, node);
    int dim = node->op == OP_CAT ? (int)node->attrs.dim : 0;
    view_narrow(&part, VIEW_RANK - node->shape.rank + dim, start, input->shape.dim[dim]);
    return part;
}

static const struct view *home_of(struct lowering *l, const struct node *node, int hops)
{
    struct value *value = &l->values[node->id];
    const struct node *user = value->user;
    if (!value->home_sought && user && hops < MOST_HOPS) {
        if (gathers(user)) {
            whole_of(l, user, hops + 1);
            value->home = value_part(l, user, value->start, node);
            value->has_home = true;
        } else if (value->uses == 1 && (user->op == OP_RESHAPE || user->op == OP_PERMUTE)) {
            const struct view *home = home_of(l, user, hops + 1);
            value->home = home ? *home : value->home;
            value->has_home = home && view_undo(&value->home, user);
        }
        value->home_sought = true;
    }
    return value->has_home ? &value->home : NULL;
}

int value_wish(struct lowering *l, const struct node *node, unsigned inners, int natural)
{
    const struct view *home = home_of(l, node, 0);
    if (home && inners & INNER(view_inner(home)))
        return view_inner(home);
    int wish =
        node->attrs.layout.chosen ? view_axis(node->shape, node->attrs.layout.inner) : natural;
    return inners & INNER(wish) ? wish : natural;
}

struct view value_place(struct lowering *l, const struct node *node, int inner)
{
    const struct view *home = home_of(l, node, 0);
    struct view view =
        home && view_inner(home) == inner ? *home : new_temporary(l, node->shape, inner);
    value_add(l, node, view);
    return view;
}
