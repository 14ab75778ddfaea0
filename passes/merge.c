/* The pass "merge". In a decoder's step a task takes longer to start than a small one runs, so
 * linears that share an input become one, of which each user takes a slice. "tile" and
 * "avoid-alias" then cut it as they need. */
#include <string.h>

#include "ir/constant/codes.h"
#include "passes/weighted.h"

/* Linears that become one. */
struct group {
    const struct node **members;
    size_t count;
    int64_t outputs;
    struct node *merged;
};

/* For each old node. */
struct membership {
    struct group *group;
    int64_t first;          /* of its outputs, in the group's */
    struct group **readers; /* the groups that have it as their input */
    size_t reader_count;
    bool is_cached; /* a decoder's values, which are written straight into the cache */
};

static bool can_merge(const struct node *node)
{
    return node->op == OP_LINEAR && is_weighted(node) && node->attrs.epilogue.activation == OP_NONE;
}

static bool can_join(const struct rewriter *r, const struct group *group, const struct node *node)
{
    const struct node *first = group->members[0];
    struct convolution c = convolution_of(node);
    c.out_channels += group->outputs;
    bool stays_in_notch = r->options->alias == ALIAS_OFF &&
                          stream_in_notch(stream_nearest_notch(r->options->target, &c));
    return node->attrs.epilogue.scale == first->attrs.epilogue.scale &&
           row_code_bits(r->graph->arena, node->inputs[1]) ==
               row_code_bits(r->graph->arena, first->inputs[1]) &&
           node->attrs.storage == first->attrs.storage && node->input_count == first->input_count &&
           group->outputs % LINE_CHANNELS == 0 && c.out_channels <= MAX_EXTENT && !stays_in_notch;
}

static void find_groups(const struct rewriter *r, struct membership *all)
{
    const struct graph *old = r->old;
    struct arena *arena = r->graph->arena;
    for (size_t i = old->node_count; i-- > 0;) {
        const struct node *node = old->nodes[i];
        if (node->op == OP_CACHED_ATTENTION)
            all[node->inputs[2]->id].is_cached = true;
        else if (node->op == OP_RESHAPE)
            all[node->inputs[0]->id].is_cached |= all[i].is_cached;
    }
    for (size_t i = 0; i < old->node_count; i++) {
        const struct node *node = old->nodes[i];
        if (!can_merge(node) || all[i].is_cached)
            continue;
        struct membership *input = &all[node->inputs[0]->id];
        size_t found = 0;
        while (found < input->reader_count && !can_join(r, input->readers[found], node))
            found++;
        if (found == input->reader_count)
            PUSH(arena, input->readers, input->reader_count, NEW(arena, struct group));
        struct group *group = all[i].group = input->readers[found];
        all[i].first = group->outputs;
        group->outputs += node->inputs[1]->shape.dim[0];
        PUSH(arena, group->members, group->count, node);
    }
}

/* A constant whose turn may be still to come. */
static struct node *copy_early(struct rewriter *r, const struct node *old)
{
    if (r->copies[old->id])
        return r->copies[old->id];
    for (size_t i = 0; i < old->input_count; i++)
        if (!copy_early(r, old->inputs[i]))
            return NULL;
    r->graph->layer = old->layer;
    return r->copies[old->id] = copy_node(r->graph, old, r->copies);
}

/* "mlp.gate_proj" and "mlp.up_proj" give "mlp.gate_proj+up_proj". */
static const struct layer *joint_layer(struct rewriter *r, const struct group *group)
{
    struct layer layer = *group->members[0]->layer;
    const char *first = layer.name;
    size_t shared = strrchr(first, '.') ? (size_t)(strrchr(first, '.') + 1 - first) : 0;
    for (size_t i = 1; i < group->count; i++) {
        const char *name = group->members[i]->layer->name;
        layer.name = arena_printf(r->lasting, "%s+%s", layer.name,
                                  strncmp(name, first, shared) == 0 ? name + shared : name);
    }
    return arena_copy(r->lasting, &layer, sizeof layer);
}

static struct node *make_merged(struct rewriter *r, const struct group *group, struct node *first)
{
    struct graph *g = r->graph;
    const struct layer *layer = joint_layer(r, group);
    struct node **parts = NEW_ARRAY(g->arena, struct node *, group->count);
    struct node *joined[3] = {0}; /* by input: the weight, then the bias */
    for (size_t input = 1; input < first->input_count; input++) {
        for (size_t i = 0; i < group->count; i++)
            parts[i] = copy_early(r, group->members[i]->inputs[input]);
        g->layer = layer;
        if (!(joined[input] = make_cat(g, parts, group->count, 0)))
            return NULL;
    }
    return make_like(g, first, first->inputs[0], joined[1], joined[2], &first->attrs);
}

/* Slices that are put together again in their order are one slice. */
static struct node *join_slices(struct graph *g, struct node *cat)
{
    struct node *whole = NULL;
    int64_t first = 0, end = 0;
    for (size_t i = 0; i < cat->input_count; i++) {
        const struct node *part = cat->inputs[i];
        part = part->op == OP_RESHAPE ? part->inputs[0] : part;
        const struct slice_attrs *slice = &part->attrs.slice;
        if (cat->attrs.dim != 0 || part->op != OP_SLICE || slice->step != 1 ||
            part->shape.dim[slice->dim] != shape_elements(part->shape) ||
            part->inputs[0]->shape.dim[slice->dim] != shape_elements(part->inputs[0]->shape) ||
            (i > 0 && (part->inputs[0] != whole || slice->start != end)))
            return cat;
        whole = part->inputs[0];
        first = i > 0 ? first : slice->start;
        end = slice->end;
    }
    if (whole && end - first < shape_elements(whole->shape))
        whole = make_slice(
            g, make_reshape(g, whole, (struct shape){2, {1, shape_elements(whole->shape)}}), 1,
            first, end - first);
    return make_reshape(g, whole, cat->shape);
}

static struct node *merge_node(struct rewriter *r, struct node *node)
{
    if (node->op == OP_CAT)
        return join_slices(r->graph, node);
    const struct membership *own = (const struct membership *)r->state + r->origin->id;
    struct group *group = own->group;
    if (!group || group->count < 2)
        return node;
    if (!group->merged)
        group->merged = make_merged(r, group, node);
    r->graph->layer = node->layer;
    return make_slice(r->graph, group->merged, last_axis(node), own->first,
                      node->shape.dim[last_axis(node)]);
}

bool merge_layers(struct rewriter *r)
{
    if (!r->old->context)
        return rewrite_graph(r, NULL, false);
    r->state = NEW_ARRAY(r->graph->arena, struct membership, r->old->node_count);
    find_groups(r, r->state);
    return rewrite_graph(r, merge_node, false);
}
