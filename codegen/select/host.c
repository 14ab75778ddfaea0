#include "codegen/select/host.h"

#include "codegen/select/axes.h"

/* Layers share a surface, since a program has few slots, up to a size that a program of a model
 * too large for the address window can still map beside its weights. */
#define CACHE_SURFACE_BYTES (256 * MIB)

static void add_lookup(struct selector *s, const struct node *node, struct lookup lookup)
{
    struct entry *entry = s->entry;
    size_t table_count = entry->lookup_count;
    lookup.name = node->layer->name;
    lookup.table_elements = shape_elements(node->inputs[0]->shape);
    PUSH(s->arena, s->result->tables, table_count, node->inputs[0]);
    PUSH(s->arena, entry->lookups, entry->lookup_count, lookup);
}

struct operand host_table_rows(struct selector *s, const struct node *node)
{
    struct operand operand = new_surface(s, node_name(node), ROLE_INPUT, node->shape);
    size_t input = s->graph->output_count; /* the outputs' tensors come first */
    for (size_t i = 0; i < node->inputs[1]->id; i++)
        input += s->graph->nodes[i]->op == OP_INPUT;
    add_lookup(s, node,
               (struct lookup){
                   .key = LOOKUP_BY_INPUT,
                   .input = input,
                   .step = node->shape.dim[1],
                   .count = node->shape.dim[1],
                   .surface = operand.buffer->surface.index,
                   .stride = ELEMENT_BYTES,
                   .rows = node->shape.dim[0],
                   .row_stride = align_up(ELEMENT_BYTES * node->shape.dim[1], DMA_ALIGNMENT),
               });
    return operand;
}

/* The host can lay the rows of a chunk either way. */
static struct operand lookup_surface(struct selector *s, const struct node *node, const char *name)
{
    const struct layout_attrs *layout = &node->attrs.layout;
    int64_t rows = max64(node->attrs.lookup.rows, 1);
    int64_t width = shape_elements(node->shape) / rows;
    int inner = layout->chosen ? operand_axis(node->shape, layout->inner) : AXIS_W;
    bool by_columns = rows > 1 ? inner == AXIS_H : inner == NO_AXIS;
    struct shape stored =
        !by_columns ? (struct shape){2, {rows, width}} : (struct shape){3, {width, 1, rows}};
    struct operand operand = new_surface(s, name, ROLE_INPUT, stored);
    if (by_columns) {
        operand_swap(&operand, AXIS_W, AXIS_H);
        operand_swap(&operand, AXIS_C, AXIS_W);
    }
    return operand;
}

struct operand host_lookup(struct selector *s, const struct node *node)
{
    const struct lookup_attrs *attrs = &node->attrs.lookup;
    const char *name =
        arena_printf(s->arena, "%s_%s_%zu", attrs->by_position ? "position" : "token",
                     s->step ? "rows" : "row", s->entry->lookup_count);
    struct operand operand = lookup_surface(s, node, name);
    add_lookup(s, node,
               (struct lookup){
                   .key = attrs->by_position ? LOOKUP_BY_POSITION : LOOKUP_BY_TOKEN,
                   .start = attrs->start,
                   .step = attrs->step,
                   .count = attrs->count,
                   .surface = operand.buffer->surface.index,
                   .stride = ELEMENT_BYTES * operand.stride[AXIS_W],
                   .rows = operand.dim[AXIS_H],
                   .row_stride = ELEMENT_BYTES * operand.stride[AXIS_H],
               });
    if (!operand_reshape(&operand, node->shape))
        selector_fail(s, "looks up a row that is not a vector");
    return operand;
}

static void place_cache(struct selector *s, struct buffer *buffer)
{
    struct model *model = s->model;
    int64_t bytes = buffer_bytes(buffer);
    if (bytes > MAX_BUFFER_BYTES)
        selector_fail(s, "needs a cache of more than 2 GiB");
    if (s->cache_surface == NO_SURFACE ||
        model->surfaces[s->cache_surface].bytes + bytes > CACHE_SURFACE_BYTES) {
        const char *name = arena_printf(s->arena, "cache_%zu", s->entry->store_count);
        s->cache_surface = model->surface_count;
        PUSH(s->arena, model->surfaces, model->surface_count,
             (struct surface){name, ROLE_INPUT, true, {1, 1, 0, LINE_VALUES}, 0});
    }
    struct surface *surface = &model->surfaces[s->cache_surface];
    buffer->surface.index = s->cache_surface;
    buffer->surface.offset = surface->bytes;
    surface->bytes += bytes;
    surface->shape[2] = surface->bytes / DMA_ALIGNMENT;
}

/* A call writes its own rows at a fixed place, after the slots, and attends over the whole. The
 * host then copies them to their positions, so no task needs an offset that changes. A step uses
 * the first of the rows that prefill does. */
struct operand host_cache(struct selector *s, const struct node *node)
{
    struct buffer *buffer = add_buffer(s, BUFFER_CACHE, node_name(node));
    int inner = operand_axis(node->shape, node->attrs.layout.chosen ? node->attrs.layout.inner : 1);
    struct shape whole = {2, {node->attrs.slots + s->result->tail_rows, node->shape.dim[1]}};
    struct operand operand = operand_of_buffer(buffer, whole, inner, false);
    operand_narrow(&operand, AXIS_H, 0, node->shape.dim[0]);

    size_t number = 0;
    for (size_t i = 0; i < node->id; i++)
        number += s->graph->nodes[i]->op == OP_CACHE;
    s->result->caches[number] = buffer;
    if (s->step)
        buffer->surface = s->step->caches[number]->surface;
    else
        place_cache(s, buffer);

    PUSH(s->arena, s->entry->stores, s->entry->store_count,
         (struct cache_store){
             .surface = buffer->surface.index,
             .from = buffer->surface.offset +
                     ELEMENT_BYTES * node->attrs.slots * operand.stride[AXIS_H],
             .to = buffer->surface.offset,
             .position_stride = ELEMENT_BYTES * operand.stride[AXIS_H],
             .positions = node->attrs.slots,
             .count = operand.dim[AXIS_W],
             .stride = ELEMENT_BYTES * operand.stride[AXIS_W],
         });
    return operand;
}
