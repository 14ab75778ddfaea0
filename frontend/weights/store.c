#include "frontend/weights/store.h"

#include <string.h>

#include "ir/build.h"

enum { MAX_TENSORS = 200000, MAX_PARTS = 32 };

struct weight_store *store_create(struct arena *arena, const struct weight_source *source,
                                  const char *path)
{
    struct weight_store *store = NEW(arena, struct weight_store);
    *store = (struct weight_store){source, arena_strdup(arena, path), .by_name.arena = arena,
                                   .groups.arena = arena};
    return store;
}

bool store_check_name(struct graph_reader *r, const char *name, const struct loc *loc)
{
    int parts = 1;
    for (const char *c = name; *c; c++)
        parts += *c == '.';
    if (strlen(name) > MAX_NAME_BYTES || parts > MAX_PARTS)
        return diag_error(r->diag, loc,
                          "tensor '%.40s...' has a name past the limits of %d bytes and %d "
                          "parts",
                          name, MAX_NAME_BYTES, MAX_PARTS);
    if (r->store->count + r->store->groups.count >= MAX_TENSORS)
        return diag_error(r->diag, loc, "more than the limit of %d tensors and groups of them",
                          MAX_TENSORS);
    const struct stored_tensor *other = store_find(r, name);
    if (other)
        return diag_error(r->diag, loc, "tensor '%s' is also in '%s'", name, other->source.path);
    return true;
}

void store_add(struct graph_reader *r, struct stored_tensor *tensor)
{
    struct weight_store *store = r->store;
    PUSH(r->arena, store->tensors, store->count, tensor);
    names_set(&store->by_name, tensor->source.name, tensor);
    char *group = arena_strdup(r->arena, tensor->source.name);
    for (char *dot; (dot = strrchr(group, '.'));) {
        *dot = '\0';
        if (names_get(&store->groups, group))
            break;
        names_set(&store->groups, arena_strdup(r->arena, group), tensor);
    }
}

struct stored_tensor *store_find(const struct graph_reader *r, const char *name)
{
    return r->store ? names_get(&r->store->by_name, name) : NULL;
}

bool store_knows(const struct graph_reader *r, const char *name)
{
    return r->store && (store_find(r, name) || names_get(&r->store->groups, name));
}

void store_offer(struct graph_reader *r, struct suggestion *suggestion, bool groups)
{
    const struct weight_store *store = r->store;
    for (size_t i = 0; store && i < store->count; i++)
        reader_offer(r, suggestion, store->tensors[i]->source.name);
    for (size_t i = 0; store && groups && i < store->groups.capacity; i++)
        if (store->groups.entries[i].name)
            reader_offer(r, suggestion, store->groups.entries[i].name);
}

const char *store_prefix_hint(const struct graph_reader *r, const char *name)
{
    const char *ending = arena_printf(r->arena, ".%s", name);
    for (size_t i = 0; i < r->store->count; i++) {
        const char *stored = r->store->tensors[i]->source.name;
        if (ends_with(stored, ending))
            return arena_printf(r->arena,
                                ", which has it under the prefix '%.*s'; save the model without "
                                "its wrapper",
                                (int)(strlen(stored) - strlen(name)), stored);
    }
    return NULL;
}

static struct node *load_codes(struct graph_reader *r, const struct stored_tensor *tensor,
                               const struct loc *loc)
{
    struct node *scales = store_node(r, tensor->codes.scales, loc);
    struct stored_tensor padded = *tensor;
    padded.dims = (int64_t[]){tensor->dims[0], max64(tensor->dims[1], tensor->codes.row_length)};
    struct node *codes = r->store->source->load(r, &padded, loc);
    if (!codes || !scales)
        return NULL;
    codes = make_slice(r->graph, codes, 1, 0, tensor->dims[1]);
    if (tensor->codes.offset)
        codes = make_with(r->graph, OP_SUB, codes, tensor->codes.offset);
    return make_binary(r->graph, OP_MUL, codes, scales);
}

struct node *store_node(struct graph_reader *r, struct stored_tensor *tensor, const struct loc *loc)
{
    if (tensor->node)
        return tensor->node;
    struct node *update = NULL;
    if (tensor->update.up) {
        struct node *up = store_node(r, tensor->update.up, loc);
        struct node *down = store_node(r, tensor->update.down, loc);
        update = make_scaled(r->graph, OP_MATMUL, up, down, tensor->update.scale);
        if (!update)
            return NULL;
    }
    struct node *stored =
        (tensor->codes.scales ? load_codes : r->store->source->load)(r, tensor, loc);
    return tensor->node = update ? make_binary(r->graph, OP_ADD, stored, update) : stored;
}
