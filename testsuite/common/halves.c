#include "testsuite/common/halves.h"

#include "support/bytes.h"
#include "support/file.h"
#include "support/fp16.h"

uint16_t *halves_random(struct arena *arena, int64_t count, uint64_t seed)
{
    uint16_t *halves = NEW_ARRAY(arena, uint16_t, count);
    for (int64_t i = 0; i < count; i++)
        do
            halves[i] = (uint16_t)random_next(&seed);
        while (!fp16_is_finite(halves[i]));
    return halves;
}

const struct node *halves_constant(struct fixture *f, const char *name, const uint16_t *halves,
                                   int64_t count)
{
    struct source *source = NEW(f->arena, struct source);
    *source = (struct source){
        .kind = SOURCE_FILE, .dtype = DTYPE_F16, .name = name, .path = fixture_path(f, name)};
    int64_t size;
    assert_true(file_replace(f->arena, source->path, halves, 2 * (size_t)count, &f->diag));
    source->fd = file_open(f->arena, source->path, &size, NULL, &f->diag);
    struct graph *graph = graph_create(f->arena, &f->diag);
    graph_begin_layer(graph, name, NULL);
    const struct node *node = graph_constant(graph, (struct shape){1, {count}}, source);
    assert_non_null(node);
    return node;
}

struct sparse {
    struct text *out;
    size_t mask_at;
    int bit, mask_bits;
};

/* `value` is NULL for an empty slot. */
static void add_slot(struct sparse *s, const uint16_t *value)
{
    if (s->bit == 0) {
        s->mask_at = s->out->length;
        text_append(s->out, "\0", (size_t)s->mask_bits / 8);
    }
    if (value) {
        ((uint8_t *)s->out->data)[s->mask_at + (size_t)s->bit / 8] |= (uint8_t)(1 << s->bit % 8);
        text_append(s->out, value, 2);
    }
    s->bit = (s->bit + 1) % s->mask_bits;
}

static void add_sparse_pass(struct text *out, const struct kernel_layout *layout,
                            const uint16_t *rows, int64_t channels, bool drop_zeros)
{
    int height = layout->kernel_height, width = layout->kernel_width;
    struct sparse sparse = {.out = out, .mask_bits = layout->sparse_mask_bits};
    size_t count_at = out->length;
    text_append(out, "\0\0", 3);
    for (int64_t step = 0; step < 4 * layout->in_channels; step++) {
        int64_t input = step / 4;
        for (int64_t y = step % 4 / 2; y < align_up(height, 2); y += 2) {
            for (int64_t x = step % 2; x < align_up(width, 2); x += 2) {
                for (int64_t c = 0; c < max64(channels, layout->small_source ? 4 : 2); c++) {
                    int64_t at = ((c * layout->in_channels + input) * height + y) * width + x;
                    bool real = c < channels && y < height && x < width;
                    add_slot(&sparse,
                             real && (!drop_zeros || rows[at] & 0x7fff) ? &rows[at] : NULL);
                }
            }
        }
    }
    store_bytes((uint8_t *)out->data + count_at, (int64_t)(out->length - count_at) - 3, 3);
}

struct text halves_pack(struct arena *arena, const struct weight_key *key, const uint16_t *weights,
                        const uint16_t *bias, bool drop_zeros)
{
    const struct kernel_layout *layout = &key->layout;
    int64_t columns = layout->in_channels * layout->kernel_height * layout->kernel_width;
    int cores = 1 << layout->cores_log2;
    struct text streams[CORE_COUNT] = {0}, all = {.arena = arena};
    for (int64_t next = 0, turn = 0, channels; next < layout->out_channels; next += channels) {
        int core = (int)(turn++ % cores);
        struct text *out = &streams[core];
        out->arena = arena;
        channels = min64(INT64_C(1) << layout->group_log2,
                         ceil_div(layout->out_channels - next, cores - core));
        if (layout->table && out->length == 0)
            text_append(out, key->table, TABLE_BYTES);
        if (layout->bias)
            text_append(out, bias + next, 2 * (size_t)channels);
        if (layout->sparse_mask_bits)
            add_sparse_pass(out, layout, weights + next * columns, channels, drop_zeros);
        for (int64_t i = 0; !layout->sparse_mask_bits && i < channels * columns; i++)
            text_append(out, &weights[(next + i % channels) * columns + i / channels], 2);
    }
    for (int core = 0; core < cores; core++) {
        text_append(&all, streams[core].data, streams[core].length);
        while (all.length % 64)
            text_append(&all, "", 1);
    }
    return all;
}
