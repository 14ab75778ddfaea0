#include "codegen/select/placement.h"

#include "codegen/select/copy.h"
#include "codegen/select/host.h"

/* Homes are looked for this many users ahead, which bounds the recursion. */
enum { MOST_HOPS = 16 };

struct value {
    struct operand *placements;
    size_t placement_count;
    size_t uses;
    const struct node *user; /* the first concatenation or cache, or else the first user */
    int64_t start;           /* along that concatenation */
    bool is_output, home_sought, has_home, has_whole;
    struct operand home, whole;
    struct staged_rows *staged;
};

static bool gathers(const struct node *node)
{
    return node->op == OP_CAT || node->op == OP_CACHE;
}

int gathering_axis(const struct node *node)
{
    return node->op == OP_CAT ? (int)node->attrs.dim : 0;
}

void values_init(struct selector *s)
{
    s->values = NEW_ARRAY(s->arena, struct value, s->graph->node_count);
    for (size_t i = 0; i < s->graph->node_count; i++) {
        const struct node *node = s->graph->nodes[i];
        int64_t start = node->op == OP_CACHE ? node->attrs.slots : 0;
        for (size_t j = 0; j < node->input_count; j++) {
            struct value *input = &s->values[node->inputs[j]->id];
            input->uses++;
            if (!input->user || (gathers(node) && !gathers(input->user))) {
                input->user = node;
                input->start = start;
            }
            if (node->op == OP_CAT)
                start += node->inputs[j]->shape.dim[node->attrs.dim];
        }
    }
    for (size_t i = 0; i < s->graph->output_count; i++)
        s->values[s->graph->outputs[i].node->id].is_output = true;
}

void value_add(struct selector *s, const struct node *node, struct operand operand)
{
    struct value *value = &s->values[node->id];
    PUSH(s->arena, value->placements, value->placement_count, operand);
}

void value_set_home(struct selector *s, const struct node *node, struct operand home)
{
    struct value *value = &s->values[node->id];
    if (!value->has_home)
        value->home = home;
    value->home_sought = value->has_home = true;
}

size_t value_placements(const struct selector *s, const struct node *node,
                        const struct operand **placements)
{
    *placements = s->values[node->id].placements;
    return s->values[node->id].placement_count;
}

size_t value_uses(const struct selector *s, const struct node *node)
{
    return s->values[node->id].uses;
}

struct staged_rows **value_staged_rows(struct selector *s, const struct node *node)
{
    return &s->values[node->id].staged;
}

const struct node *value_only_user(const struct selector *s, const struct node *node)
{
    const struct value *value = &s->values[node->id];
    return value->uses == 1 && !value->is_output ? value->user : NULL;
}

const struct operand *value_find(const struct selector *s, const struct node *node, unsigned inners)
{
    const struct operand *placements = NULL;
    size_t count = value_placements(s, node, &placements);
    for (size_t i = 0; i < count; i++)
        if (inners & INNER(operand_inner(&placements[i])))
            return &placements[i];
    return NULL;
}

static struct operand copy_to(struct selector *s, const struct node *node, struct operand to)
{
    const struct operand *from = value_find(s, node, INNER(operand_inner(&to)));
    if (!from && !node->constant)
        from = value_find(s, node, ANY_INNER);
    add_copy(s, from ? *from : new_constant(s, s->graph->nodes[node->id], operand_inner(&to)), to);
    return to;
}

struct operand value_as(struct selector *s, const struct node *node, int inner)
{
    const struct operand *found = value_find(s, node, INNER(inner));
    if (found)
        return *found;
    struct operand operand = node->constant
                                 ? new_constant(s, s->graph->nodes[node->id], inner)
                                 : copy_to(s, node, new_temporary(s, node, node->shape, inner));
    operand.buffer->staged = !node->constant;
    value_add(s, node, operand);
    return operand;
}

struct operand value_as_dense(struct selector *s, const struct node *node, int inner)
{
    struct operand operand = copy_to(
        s, node, new_buffer(s, BUFFER_TEMPORARY, node_name(node), node->shape, inner, false));
    operand.buffer->staged = true;
    value_add(s, node, operand);
    return operand;
}

void value_deliver(struct selector *s, const struct node *node, struct operand place)
{
    const struct operand *placements = NULL;
    size_t count = value_placements(s, node, &placements);
    for (size_t i = 0; i < count; i++)
        if (operand_equal(&placements[i], &place))
            return;
    copy_to(s, node, place);
}

static const struct operand *home_of(struct selector *s, const struct node *node, int hops);

/* A write clears the rest of its last line, so parts must start on lines of their own. */
static bool can_gather_with(const struct node *cat, int inner)
{
    if (inner == NO_AXIS || inner != operand_axis(cat->shape, cat->attrs.dim))
        return true;
    for (size_t i = 0; i + 1 < cat->input_count; i++)
        if (cat->inputs[i]->shape.dim[cat->attrs.dim] % LINE_VALUES)
            return false;
    return true;
}

static int gathering_inner(const struct node *cat)
{
    int wish = operand_axis(cat->shape, cat->attrs.layout.chosen ? cat->attrs.layout.inner
                                                                 : cat->shape.rank - 1);
    if (can_gather_with(cat, wish))
        return wish;
    int64_t longest = NO_AXIS;
    for (int axis = 0; axis < cat->shape.rank; axis++)
        if (axis != cat->attrs.dim &&
            (longest == NO_AXIS || cat->shape.dim[axis] > cat->shape.dim[longest]))
            longest = axis;
    return operand_axis(cat->shape, longest);
}

static struct operand whole_of(struct selector *s, const struct node *node, int hops)
{
    struct value *value = &s->values[node->id];
    if (value->has_whole)
        return value->whole;
    const struct operand *home = node->op == OP_CAT ? home_of(s, node, hops) : NULL;
    if (node->op == OP_CACHE)
        value->whole = host_cache(s, node);
    else if (home && can_gather_with(node, operand_inner(home)))
        value->whole = *home;
    else
        value->whole = new_temporary(s, node, node->shape, gathering_inner(node));
    value->has_whole = true;
    return value->whole;
}

struct operand value_whole(struct selector *s, const struct node *node)
{
    return whole_of(s, node, 0);
}

struct operand value_part(struct selector *s, const struct node *node, int64_t start,
                          const struct node *input)
{
    struct operand part = value_whole(s, node);
    int dim = gathering_axis(node);
    operand_narrow(&part, OPERAND_RANK - node->shape.rank + dim, start, input->shape.dim[dim]);
    return part;
}

static const struct operand *home_of(struct selector *s, const struct node *node, int hops)
{
    struct value *value = &s->values[node->id];
    const struct node *user = value->user;
    if (!value->home_sought && user && hops < MOST_HOPS) {
        if (gathers(user)) {
            whole_of(s, user, hops + 1);
            value->home = value_part(s, user, value->start, node);
            value->has_home = true;
        } else if (value->uses == 1 && (user->op == OP_RESHAPE || user->op == OP_PERMUTE)) {
            const struct operand *home = home_of(s, user, hops + 1);
            value->home = home ? *home : value->home;
            value->has_home = home && operand_undo(&value->home, user);
        }
        value->home_sought = true;
    }
    return value->has_home ? &value->home : NULL;
}

void value_send_home(struct selector *s, const struct node *node)
{
    const struct node *user = s->values[node->id].user;
    if (user && user->op == OP_CAT && !op_has(node->op, TRAIT_REARRANGES) && node->input_count &&
        ELEMENT_BYTES * shape_elements(user->shape) > L2_BYTES / 4)
        value_deliver(s, node, *home_of(s, node, 0));
}

int value_wish(struct selector *s, const struct node *node, unsigned inners, int natural)
{
    const struct operand *home = home_of(s, node, 0);
    if (home && inners & INNER(operand_inner(home)))
        return operand_inner(home);
    int wish =
        node->attrs.layout.chosen ? operand_axis(node->shape, node->attrs.layout.inner) : natural;
    return inners & INNER(wish) ? wish : natural;
}

struct operand value_place(struct selector *s, const struct node *node, int inner)
{
    const struct operand *home = home_of(s, node, 0);
    struct operand operand =
        home && operand_inner(home) == inner ? *home : new_temporary(s, node, node->shape, inner);
    value_add(s, node, operand);
    return operand;
}
