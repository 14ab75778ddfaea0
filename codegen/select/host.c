#include "codegen/select/host.h"

#include "codegen/select/axes.h"

/* Layers share a surface, since a program has few slots, up to a size that a program of a model
 * too large for the address window can still map beside its weights. */
#define CACHE_SURFACE_BYTES (256 * MIB)

static void add_lookup(struct selector *s, const struct node *node, struct lookup lookup)
{
    struct entry *entry = model_main(s->model);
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

struct operand host_lookup(struct selector *s, const struct node *node)
{
    struct model *model = s->model;
    struct entry *entry = model_main(model);
    const struct attrs *attrs = &node->attrs;
    int64_t elements = shape_elements(node->shape);
    bool one_to_a_line =
        attrs->layout.chosen && operand_axis(node->shape, attrs->layout.inner) == NO_AXIS;
    struct shape stored =
        one_to_a_line ? (struct shape){3, {elements, 1, 1}} : (struct shape){1, {elements}};

    const char *kind = attrs->lookup.by_position ? "position" : "token";
    const char *name = arena_printf(s->arena, "%s_row_%zu", kind, entry->lookup_count);
    struct operand operand = new_surface(s, name, ROLE_INPUT, stored);
    if (!operand_reshape(&operand, node->shape))
        selector_fail(s, "looks up a row that is not a vector");

    add_lookup(s, node,
               (struct lookup){
                   .key = attrs->lookup.by_position ? LOOKUP_BY_POSITION : LOOKUP_BY_TOKEN,
                   .rows = 1,
                   .start = attrs->lookup.start,
                   .step = attrs->lookup.step,
                   .count = attrs->lookup.count,
                   .surface = operand.buffer->surface.index,
                   .stride = one_to_a_line ? DMA_ALIGNMENT : ELEMENT_BYTES,
               });
    return operand;
}

/* A step writes its own row at a fixed place, the last, and attends over the whole. The host
 * then copies that row to its position, so no task needs an offset that changes. */
struct operand host_cache(struct selector *s, const struct node *node)
{
    struct model *model = s->model;
    struct entry *entry = model_main(model);
    struct buffer *buffer = add_buffer(s, BUFFER_CACHE, node_name(node));
    int inner = operand_axis(node->shape, node->attrs.layout.chosen ? node->attrs.layout.inner : 1);
    struct operand operand = operand_of_buffer(buffer, node->shape, inner, false);
    int64_t bytes = buffer_bytes(buffer);
    if (bytes > MAX_BUFFER_BYTES)
        selector_fail(s, "needs a cache of more than 2 GiB");

    if (s->cache_surface == NO_SURFACE ||
        model->surfaces[s->cache_surface].bytes + bytes > CACHE_SURFACE_BYTES) {
        const char *name = arena_printf(s->arena, "cache_%zu", entry->store_count);
        s->cache_surface = model->surface_count;
        PUSH(s->arena, model->surfaces, model->surface_count,
             (struct surface){name, ROLE_INPUT, true, {1, 1, 0, LINE_VALUES}, 0});
    }
    struct surface *surface = &model->surfaces[s->cache_surface];
    buffer->surface.index = s->cache_surface;
    buffer->surface.offset = surface->bytes;
    surface->bytes += bytes;
    surface->shape[2] = surface->bytes / DMA_ALIGNMENT;

    PUSH(s->arena, entry->stores, entry->store_count,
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
