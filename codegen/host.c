#include "codegen/host.h"

#include "codegen/values.h"

/* Layers share a surface, since a program has few slots, up to a size that a program of a model
 * too large for the address window can still map beside its weights. */
#define CACHE_SURFACE_BYTES (256 * MIB)

struct view host_lookup(struct lowering *l, const struct node *node)
{
    struct model *model = &l->plan->model;
    const struct attrs *attrs = &node->attrs;
    int64_t elements = shape_elements(node->shape);
    bool one_to_a_line =
        attrs->layout.chosen && view_axis(node->shape, attrs->layout.inner) == NO_AXIS;
    struct shape stored =
        one_to_a_line ? (struct shape){3, {elements, 1, 1}} : (struct shape){1, {elements}};

    const char *kind = attrs->lookup.by_position ? "position" : "token";
    const char *name = arena_printf(l->arena, "%s_row_%zu", kind, model->lookup_count);
    size_t surface = new_surface(l, name, ROLE_INPUT, stored);
    struct view view = surface_view(l, surface, stored);
    if (!view_apply(&view, &(struct node){.op = OP_RESHAPE, .shape = node->shape}))
        lowering_fail(l, "looks up a row that is not a vector");

    size_t table_count = model->lookup_count;
    PUSH(l->arena, l->plan->tables, table_count, node->inputs[0]);
    PUSH(l->arena, model->lookups, model->lookup_count,
         (struct lookup){
             .name = node->layer->name,
             .by_position = attrs->lookup.by_position,
             .table_elements = shape_elements(node->inputs[0]->shape),
             .start = attrs->lookup.start,
             .step = attrs->lookup.step,
             .count = attrs->lookup.count,
             .surface = surface,
             .stride = one_to_a_line ? DMA_ALIGNMENT : 2,
         });
    return view;
}

/* A step writes its own row at a fixed place, the last, and attends over the whole. The host
 * then copies that row to its position, so no task needs an offset that changes. */
struct view host_cache(struct lowering *l, const struct node *node)
{
    struct model *model = &l->plan->model;
    struct buffer *buffer = NEW(l->arena, struct buffer);
    int inner = view_axis(node->shape, node->attrs.layout.chosen ? node->attrs.layout.inner : 1);
    struct view view = view_of_buffer(buffer, node->shape, inner, false);
    int64_t bytes = 2 * buffer->lines * buffer->pitch;
    if (bytes > MAX_BUFFER_BYTES)
        lowering_fail(l, "needs a cache of more than 2 GiB");

    if (l->cache_surface == NO_SURFACE ||
        model->surfaces[l->cache_surface].bytes + bytes > CACHE_SURFACE_BYTES) {
        const char *name = arena_printf(l->arena, "cache_%zu", model->store_count);
        l->cache_surface = model->surface_count;
        PUSH(l->arena, model->surfaces, model->surface_count,
             (struct surface){name, ROLE_INPUT, true, {1, 1, 0, LINE_ELEMENTS}, 0});
    }
    struct surface *surface = &model->surfaces[l->cache_surface];
    buffer->kind = BUFFER_SURFACE;
    buffer->surface = l->cache_surface;
    buffer->address = surface->bytes;
    surface->bytes += bytes;
    surface->shape[2] = surface->bytes / DMA_ALIGNMENT;

    PUSH(l->arena, model->stores, model->store_count,
         (struct store){
             .surface = buffer->surface,
             .from = buffer->address + 2 * node->attrs.slots * view.stride[AXIS_H],
             .to = buffer->address,
             .position_stride = 2 * view.stride[AXIS_H],
             .positions = node->attrs.slots,
             .count = view.dim[AXIS_W],
             .stride = 2 * view.stride[AXIS_W],
         });
    return view;
}
