#include "codegen/weights/pool.h"

#include <string.h>

#include "ir/graph.h"

/* Bounds the search for an equal table. */
enum { MOST_SHARED_TABLES = 256 };

int64_t weight_image_pitch(const struct weight_key *key)
{
    return align_up(key->width, DMA_ALIGNMENT / 2);
}

int64_t weight_key_bytes(const struct weight_key *key)
{
    if (key->kind == WEIGHT_TABLE)
        return TABLE_BYTES;
    if (key->kind == WEIGHT_IMAGE) { /* always fp16, as it is read like any other tensor */
        int64_t elements = shape_elements(key->values->shape);
        if (key->width)
            elements = ceil_div(elements, key->width) * weight_image_pitch(key);
        return elements * dtype_bytes(DTYPE_F16);
    }
    int64_t bytes = 0;
    for (int core = 0; core < CORE_COUNT; core++)
        bytes += stream_bytes(&key->layout, core);
    return bytes;
}

struct weight_pool *weight_pool_create(struct arena *arena)
{
    struct weight_pool *pool = NEW(arena, struct weight_pool);
    pool->arena = arena;
    return pool;
}

const struct packed_weight *weight_pool_get(struct weight_pool *pool, const struct weight_key *key)
{
    for (size_t i = 0; key->kind == WEIGHT_TABLE && i < pool->table_count; i++)
        if (memcmp(pool->tables[i]->key.table, key->table, TABLE_BYTES) == 0)
            return pool->tables[i];
    struct packed_weight *weight = NEW(pool->arena, struct packed_weight);
    *weight = (struct packed_weight){*key, pool->count, weight_key_bytes(key)};
    PUSH(pool->arena, pool->weights, pool->count, weight);
    if (key->kind == WEIGHT_TABLE && pool->table_count < MOST_SHARED_TABLES)
        PUSH(pool->arena, pool->tables, pool->table_count, weight);
    return weight;
}

const struct packed_weight *weight_pool_kernel(struct weight_pool *pool, const struct node *values,
                                               const struct node *bias,
                                               const struct kernel_layout *layout,
                                               const uint16_t *table)
{
    struct weight_key key = {WEIGHT_KERNEL, values, layout->bias ? bias : NULL, .layout = *layout};
    if (layout->table)
        memcpy(key.table, table, TABLE_BYTES);
    return weight_pool_get(pool, &key);
}

const struct packed_weight *weight_pool_table(struct weight_pool *pool, const uint16_t *table)
{
    struct weight_key key = {.kind = WEIGHT_TABLE};
    memcpy(key.table, table, TABLE_BYTES);
    return weight_pool_get(pool, &key);
}

const struct packed_weight *weight_pool_image(struct weight_pool *pool, const struct node *values,
                                              int64_t width)
{
    return weight_pool_get(pool, &(struct weight_key){WEIGHT_IMAGE, values, .width = width});
}
