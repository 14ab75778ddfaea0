#include "codegen/weights/pool.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "container/hash.h"
#include "ir/graph.h"
#include "ir/schema.h"

enum {
    MOST_RELATIVES = 256, /* of one hash; bounds the search for an equal weight */
    MOST_VALUES_HASHED = 16,
    MOST_NODES_COMPARED = 1024, /* constants that take more to compute count as unequal */
};

int64_t weight_image_pitch(const struct weight_key *key)
{
    return align_up(key->width, DMA_ALIGNMENT / 2);
}

int64_t weight_scales_offset(const struct weight_key *key)
{
    int64_t codes = weight_format_bytes(key->layout.format, shape_elements(key->values->shape));
    return align_up(codes, DMA_ALIGNMENT) + DMA_ALIGNMENT;
}

int64_t weight_key_bytes(const struct weight_key *key)
{
    if (key->kind == WEIGHT_CODES)
        return weight_scales_offset(key) + SCALE_BYTES * key->values->shape.dim[0];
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

static bool same_source(const struct source *a, const struct source *b, int64_t elements)
{
    if (a->kind != b->kind || a->dtype != b->dtype)
        return false;
    switch (a->kind) {
    case SOURCE_FILE:
        /* Without its file a tensor has no offset, and only its name tells it from the others. */
        return strcmp(a->path, b->path) == 0 && a->offset == b->offset &&
               (a->fd >= 0 || strcmp(a->name, b->name) == 0);
    case SOURCE_VALUES:
        return a->values == b->values || memcmp((const void *)a->values, (const void *)b->values,
                                                (size_t)elements * sizeof *a->values) == 0;
    case SOURCE_FILL:
        return a->fill == b->fill && !signbit(a->fill) == !signbit(b->fill);
    case SOURCE_RANDOM:
        return a->seed == b->seed;
    }
    return false;
}

static bool same_constant(const struct node *a, const struct node *b, int *budget)
{
    if (a == b)
        return true;
    if (!a || !b || --*budget < 0 || a->op != b->op || a->input_count != b->input_count ||
        !shape_equal(a->shape, b->shape))
        return false;
    if (a->op == OP_CONSTANT)
        return same_source(a->source, b->source, shape_elements(a->shape));
    struct attr_fields fields = attr_fields(a->op);
    for (const struct attr_spec *field = fields.at; field->name; field++)
        if (!attr_equal(field, &a->attrs, &b->attrs))
            return false;
    for (size_t i = 0; i < a->input_count; i++)
        if (!same_constant(a->inputs[i], b->inputs[i], budget))
            return false;
    return true;
}

static bool same_layout(const struct kernel_layout *a, const struct kernel_layout *b)
{
    return a->format == b->format && a->out_channels == b->out_channels &&
           a->in_channels == b->in_channels && a->groups == b->groups &&
           a->kernel_height == b->kernel_height && a->kernel_width == b->kernel_width &&
           a->cores_log2 == b->cores_log2 && a->group_log2 == b->group_log2 && a->bias == b->bias &&
           a->table == b->table && a->sparse_mask_bits == b->sparse_mask_bits &&
           a->small_source == b->small_source && a->scales == b->scales;
}

bool weight_key_equal(const struct weight_key *a, const struct weight_key *b)
{
    int budget = MOST_NODES_COMPARED;
    return a->kind == b->kind && a->width == b->width && a->factor == b->factor &&
           memcmp(a->table, b->table, TABLE_BYTES) == 0 && same_layout(&a->layout, &b->layout) &&
           same_constant(a->values, b->values, &budget) && same_constant(a->bias, b->bias, &budget);
}

struct weight_pool *weight_pool_create(struct arena *arena)
{
    struct weight_pool *pool = NEW(arena, struct weight_pool);
    pool->arena = pool->by_hash.arena = arena;
    return pool;
}

static uint64_t mix(uint64_t hash, int64_t value)
{
    return XXH64(&value, sizeof value, hash);
}

static uint64_t hash_source(uint64_t hash, const struct source *source, int64_t elements)
{
    switch (source->kind) {
    case SOURCE_FILE:
        return source->fd >= 0 ? mix(hash, source->offset)
                               : XXH64(source->name, strlen(source->name), hash);
    case SOURCE_VALUES:
        return XXH64(source->values,
                     (size_t)min64(elements, MOST_VALUES_HASHED) * sizeof *source->values, hash);
    case SOURCE_FILL:
        return XXH64(&source->fill, sizeof source->fill, hash);
    case SOURCE_RANDOM:
        break;
    }
    return mix(hash, (int64_t)source->seed);
}

/* Of enough to tell tensors, and the slices of one, apart. */
static uint64_t hash_constant(uint64_t hash, const struct node *node, int *budget)
{
    if (!node || --*budget < 0)
        return hash;
    hash = mix(mix(hash, node->op), shape_elements(node->shape));
    if (node->op == OP_CONSTANT)
        return hash_source(hash, node->source, shape_elements(node->shape));
    if (node->op == OP_SLICE)
        hash = mix(hash, node->attrs.slice.start);
    for (size_t i = 0; i < node->input_count; i++)
        hash = hash_constant(hash, node->inputs[i], budget);
    return hash;
}

struct weight_list {
    const struct packed_weight **weights;
    size_t count;
};

/* The weights among which one with an equal key would be; NULL if it is not to be shared. */
static struct weight_list *find_relatives(struct weight_pool *pool, const struct weight_key *key)
{
    if (key->kind != WEIGHT_TABLE && !pool->merges)
        return NULL;
    int budget = MOST_NODES_COMPARED;
    uint64_t hash = hash_constant(XXH64(key->table, TABLE_BYTES, 0), key->values, &budget);
    const char *name = arena_printf(pool->arena, "%" PRIx64, hash);
    if (!names_get(&pool->by_hash, name))
        names_set(&pool->by_hash, name, NEW(pool->arena, struct weight_list));
    return names_get(&pool->by_hash, name);
}

const struct packed_weight *weight_pool_get(struct weight_pool *pool, const struct weight_key *key)
{
    struct weight_list *relatives = find_relatives(pool, key);
    for (size_t i = 0; relatives && i < relatives->count; i++)
        if (weight_key_equal(&relatives->weights[i]->key, key))
            return relatives->weights[i];
    struct packed_weight *weight = NEW(pool->arena, struct packed_weight);
    *weight = (struct packed_weight){*key, pool->count, weight_key_bytes(key),
                                     NEW(pool->arena, struct rounding_loss)};
    PUSH(pool->arena, pool->weights, pool->count, weight);
    if (relatives && relatives->count < MOST_RELATIVES)
        PUSH(pool->arena, relatives->weights, relatives->count, weight);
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
