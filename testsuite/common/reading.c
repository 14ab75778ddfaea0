#include "testsuite/common/reading.h"

#include <stdlib.h>
#include <string.h>

#include "support/file.h"
#include "support/text.h"

struct graph *read_path(struct fixture *f, const char *path, const struct frontend_options *options)
{
    static const struct frontend_options defaults = {0};
    struct frontend_result result;
    int errors = f->diag.errors;
    f->messages = arena_strdup(f->arena, "");
    bool done = frontend_read(f->arena, path, options ? options : &defaults, &result, &f->diag);
    assert_int_equal(done, f->diag.errors == errors);
    assert_true(!done || graph_verify(result.graph));
    return done ? result.graph : NULL;
}

struct graph *read_text(struct fixture *f, const char *name, const char *text)
{
    struct graph *graph = read_path(f, fixture_write(f, name, text), NULL);
    assert_string_equal(f->messages, "");
    assert_non_null(graph);
    return graph;
}

void assert_refusals(struct fixture *f, const char *name, const char *const (*cases)[2],
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (read_path(f, fixture_write(f, name, cases[i][0]), NULL))
            fail_msg("accepted: %.300s", cases[i][0]);
        assert_contains(f->messages, cases[i][1]);
    }
}

char *write_raw_weights(struct fixture *f, const char *name, const char *header, const void *data,
                        size_t data_bytes)
{
    struct text file = {.arena = f->arena};
    for (int i = 0; i < 8; i++)
        text_append(&file, &(uint8_t){(uint8_t)((uint64_t)strlen(header) >> 8 * i)}, 1);
    text_append(&file, header, strlen(header));
    text_append(&file, data, data_bytes);
    char *path = fixture_path(f, name);
    assert_true(file_replace(f->arena, path, file.data, file.length, &f->diag));
    return path;
}

char *write_weights(struct fixture *f, const char *name, const char *tensors)
{
    struct text header = {.arena = f->arena}, data = {.arena = f->arena};
    uint64_t seed = 1;
    char *rest = NULL;
    text_printf(&header, "{\"__metadata__\": {\"format\": \"pt\"}");
    for (const char *tensor = strtok_r(arena_strdup(f->arena, tensors), " ", &rest); tensor;
         tensor = strtok_r(NULL, " ", &rest)) {
        char *shape = strtok_r(NULL, " ", &rest);
        long count = 1;
        for (char *at = shape; *at; at += *at == ',')
            count *= strtol(at, &at, 10);
        text_printf(&header,
                    ", \"%s\": {\"dtype\": \"F32\", \"shape\": [%s], \"data_offsets\": [%zu, %zu]}",
                    tensor, shape, data.length, data.length + (size_t)count * sizeof(float));
        while (count--) {
            uint64_t bits = random_next(&seed);
            float value = (float)(128 + bits % 128) / (bits >> 63 ? -256.0F : 256.0F);
            text_append(&data, &value, sizeof value);
        }
    }
    text_printf(&header, "}");
    return write_raw_weights(f, name, header.data, data.data, data.length);
}

const struct node *layer_node(const struct graph *graph, const char *layer)
{
    for (size_t i = graph->node_count; i--;)
        if (strcmp(graph->nodes[i]->layer->name, layer) == 0)
            return graph->nodes[i];
    fail_msg("no layer '%s'", layer);
    abort();
}

char *layer_names(struct fixture *f, const struct graph *graph)
{
    struct text names = {.arena = f->arena};
    for (size_t i = 0; i < graph->node_count; i++)
        if (!graph->nodes[i]->constant)
            text_printf(&names, "%s%s", names.length ? " " : "", graph->nodes[i]->layer->name);
    return names.data;
}

char *repeat(struct fixture *f, const char *piece, size_t count)
{
    struct text text = {.arena = f->arena};
    while (count--)
        text_append(&text, piece, strlen(piece));
    return text.data;
}
