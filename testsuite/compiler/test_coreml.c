/* The structure of Core ML packages. What they compute is checked in testsuite/reference, through
 * coremltools. */
#include <string.h>

#include "codegen/coreml/coreml.h"
#include "codegen/coreml/translate.h"
#include "driver/backends/backend.h"
#include "passes/rewrite.h"
#include "schema.pb-c.h"
#include "support/bytes.h"
#include "support/fp16.h"
#include "support/map.h"
#include "support/text.h"
#include "testsuite/common/random_graph.h"
#include "testsuite/common/running.h"

struct contents {
    Ml__Model *model;
    const Ml__Block *block;
    const uint8_t *weights;
    size_t weight_bytes;
};

static struct coreml_plan write_packages(struct trial *t, int64_t package_bytes)
{
    struct pass_options passes =
        backend_pass_options(&coreml_backend, &(struct options){0}, chip_find("m3"));
    const struct graph *graph = passes_run(t->graph, &passes, NULL, NULL);
    const char *path = fixture_path(t->f, "m.mlpackage");
    struct diag *diag = &t->f->diag;
    const struct coreml_plan *plan =
        graph ? coreml_plan_create(t->arena, graph, path, package_bytes, diag) : NULL;
    if (!plan || !coreml_write(t->arena, plan, &(struct write_options){.threads = 2}, diag))
        fail_msg("%s", t->f->messages);
    return *plan;
}

static const uint8_t *read_part(struct trial *t, const char *package, const char *name,
                                size_t *size)
{
    const char *path = arena_printf(t->arena, "%s/Data/com.apple.CoreML/%s", package, name);
    const char *bytes = file_read(t->arena, path, GIB, size, NULL, &t->f->diag);
    assert_non_null(bytes);
    return (const uint8_t *)bytes;
}

static void free_model(void *model)
{
    ml__model__free_unpacked(model, NULL);
}

static struct contents read_package(struct trial *t, const char *path)
{
    size_t size;
    const uint8_t *packed = read_part(t, path, "model.mlmodel", &size);
    struct contents c = {.model = ml__model__unpack(NULL, size, packed)};
    assert_non_null(c.model);
    arena_defer(t->arena, free_model, c.model);
    c.block = c.model->program->functions[0]->value->blocks[0]->value;
    c.weights = read_part(t, path, "weights/weight.bin", &c.weight_bytes);
    return c;
}

/* The values of an operation that is a stored weight, or NULL. Checks the blob's header. */
static const uint8_t *stored_values(const struct contents *c, const Ml__Operation *operation)
{
    const Ml__Value *value = operation->attributes[operation->n_attributes - 1]->value;
    if (!value->blob)
        return NULL;
    uint64_t bytes = 2;
    for (size_t i = 0; i < value->type->tensor->n_dimensions; i++)
        bytes *= value->type->tensor->dimensions[i]->constant->size;
    assert_true(value->blob->offset % 64 == 0 && value->blob->offset + 64 <= c->weight_bytes);
    const uint8_t *header = c->weights + value->blob->offset;
    assert_int_equal(load32(header), 0xdeadbeef);
    assert_int_equal(load64(header + 8), bytes);
    assert_true(load64(header + 16) + bytes <= c->weight_bytes);
    return c->weights + load64(header + 16);
}

static void define_once(struct names *defined, char *name)
{
    assert_null(names_get(defined, name));
    names_set(defined, name, name);
}

static void assert_well_formed(struct trial *t, const struct contents *c)
{
    struct names defined = {.arena = t->arena};
    const Ml__Function *function = c->model->program->functions[0]->value;
    size_t blobs = 0;
    for (size_t i = 0; i < function->n_inputs; i++)
        define_once(&defined, function->inputs[i]->name);
    for (size_t i = 0; i < c->block->n_operations; i++) {
        const Ml__Operation *operation = c->block->operations[i];
        for (size_t j = 0; j < operation->n_inputs; j++)
            for (size_t k = 0; k < operation->inputs[j]->value->n_bindings; k++)
                assert_non_null(
                    names_get(&defined, operation->inputs[j]->value->bindings[k]->name));
        for (size_t j = 0; j < operation->n_outputs; j++)
            define_once(&defined, operation->outputs[j]->name);
        blobs += stored_values(c, operation) != NULL;
    }
    for (size_t i = 0; i < c->block->n_outputs; i++)
        assert_non_null(names_get(&defined, c->block->outputs[i]));
    assert_int_equal(load32(c->weights), blobs);
}

static size_t count_operations(const struct contents *c, const char *type)
{
    size_t count = 0;
    for (size_t i = 0; i < c->block->n_operations; i++)
        count += strcmp(c->block->operations[i]->type, type) == 0;
    return count;
}

static void random_graphs_are_well_formed(void **state)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct trial *t = trial_begin(*state, seed);
        random_graph(t, 500);
        struct contents c = read_package(t, write_packages(t, 0).packages->path);
        assert_well_formed(t, &c);
        assert_int_equal(c.block->n_outputs, t->graph->output_count);
        arena_destroy(t->arena);
    }
}

static void a_constant_matrix_is_stored_by_outputs(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    const float values[] = {1, 2, 3, 4, 5, 6}, stored[] = {1, 4, 2, 5, 3, 6};
    struct node *x = trial_input(t, SHAPE(5, 2), -1, 1);
    trial_output(t,
                 make_binary(t->graph, OP_MATMUL, x, make_values(t->graph, SHAPE(2, 3), values)));
    struct contents c = read_package(t, write_packages(t, 0).packages->path);
    assert_int_equal(count_operations(&c, "conv"), 1);
    assert_int_equal(load32(c.weights), 1);
    for (size_t i = 0; i < c.block->n_operations; i++) {
        const uint8_t *bytes = stored_values(&c, c.block->operations[i]);
        for (size_t j = 0; bytes && j < COUNT_OF(stored); j++)
            assert_int_equal(bytes[2 * j] | bytes[2 * j + 1] << 8, fp16_from_float(stored[j]));
    }
}

static void chained_layers_are_transposed_only_at_their_ends(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(20, 96), -1, 1);
    for (int i = 0; i < 4; i++) {
        struct node *y = make_unary(t->graph, OP_RMS_NORM, x);
        y = make_binary(t->graph, OP_LINEAR, y, trial_weights(t, SHAPE(96, 96)));
        x = make_binary(t->graph, OP_ADD, x, make_unary(t->graph, OP_SILU, y));
    }
    trial_output(t, x);
    struct contents c = read_package(t, write_packages(t, 0).packages->path);
    assert_int_equal(count_operations(&c, "conv"), 4);
    assert_in_range(count_operations(&c, "transpose"), 2, 3);
}

enum { BLOCKS = 6, WIDTH = 64, BLOCK_BYTES = 2 * WIDTH * WIDTH };

static struct trial *decoder(struct fixture *f)
{
    struct trial *t = trial_begin(f, 1);
    struct graph *g = t->graph;
    g->context = 8;
    graph_begin_layer(g, "decoder", NULL);
    struct node *h = make_unary(g, OP_EMBEDDING, trial_weights(t, SHAPE(10, WIDTH)));
    for (int i = 0; i < BLOCKS; i++) {
        struct node *x = make_binary(g, OP_LINEAR, h, trial_weights(t, SHAPE(WIDTH, WIDTH)));
        x = make_unary(g, OP_ROPE, make_reshape(g, x, SHAPE(4, WIDTH / 4)));
        x = graph_add(g, OP_CACHED_ATTENTION, (struct node *[]){x, x, x}, 3, NULL);
        h = make_binary(g, OP_ADD, h, make_reshape(g, x, h->shape));
    }
    trial_output(t, h);
    return t;
}

static void a_large_decoder_is_cut_between_blocks(void **state)
{
    struct trial *t = decoder(*state);
    const int64_t limit = 5 * BLOCK_BYTES / 2;
    struct coreml_plan result = write_packages(t, limit);
    assert_int_equal(result.package_count, 3);
    int64_t layers = 0;
    for (size_t i = 0; i < result.package_count; i++) {
        assert_contains(result.packages[i].path, arena_printf(t->arena, "/m-%zuof3.", i + 1));
        assert_true(package_weight_bytes(&result.packages[i]) <= limit);
        struct contents c = read_package(t, result.packages[i].path);
        assert_well_formed(t, &c);
        assert_int_equal(c.block->n_outputs, 1);
        assert_int_equal(c.model->description->n_states, 2);
        const int64_t *shape = c.model->description->states[0]->type->state->array->shape;
        assert_memory_equal(shape + 1, ((int64_t[]){4, 8, 32}), 3 * sizeof *shape);
        layers += shape[0];
    }
    assert_int_equal(layers, BLOCKS);
}

static void packages_left_from_another_cut_get_a_warning(void **state)
{
    struct fixture *f = *state;
    write_packages(decoder(f), 5 * BLOCK_BYTES / 2);
    write_packages(decoder(f), 5 * BLOCK_BYTES / 2);
    assert_string_equal(f->messages, "");
    write_packages(decoder(f), 0);
    assert_contains(f->messages, "m-3of3.mlpackage' is not part of this model");
    write_packages(decoder(f), 4 * BLOCK_BYTES);
    assert_contains(f->messages, "m.mlpackage' is not part of this model");
}

static void names_that_core_ml_refuses_are_changed(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml",
                  "inputs: {0.x: [2], state: [2]}\n"
                  "nodes: [{name: a.b, op: add, inputs: [0.x, state]},\n"
                  "        {name: a_b, op: relu, inputs: [a.b]}]\n"
                  "outputs: [a.b, a_b, state]\n");
    assert_run(f, 0, "The input '0.x' is called 'v0_x'", "anecc m.yaml -o m.mlpackage");
    assert_contains(f->messages, "The input 'state' is called 'state_1'");
    assert_contains(f->messages, "The output 'a.b' is called 'a_b_1'");
    assert_null(strstr(f->messages, "The output 'a_b'"));
    struct trial *t = trial_begin(f, 1);
    struct contents c = read_package(t, fixture_path(f, "m.mlpackage"));
    assert_well_formed(t, &c);
}

static void the_bytes_do_not_depend_on_threads_or_path(void **state)
{
    assert_run(*state, 0, "",
               "for j in 1 3; do anecc -q -j $j '" SOURCE_DIR "/testsuite/golden/image.ang' "
               "-o $j.mlpackage || exit; done; diff -r 1.mlpackage 3.mlpackage");
}

static void a_folder_that_is_no_package_is_kept(void **state)
{
    assert_run(*state, 1, "not a Core ML package",
               "mkdir m.mlpackage && touch m.mlpackage/notes && anecc '" SOURCE_DIR
               "/examples/edges.yaml' -o m.mlpackage");
    assert_run(*state, 0, "notes", "ls m.mlpackage");
}

static void every_operation_that_the_passes_leave_has_a_translation(void **state)
{
    (void)state;
    for (enum op op = OP_INPUT; op < OP_COUNT; op++)
        if (op_def(op)->last_stage >= STAGE_DECOMPOSED && !translation_exists(op))
            fail_msg("codegen/coreml/translate.c has no row for %s", op_name(op));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_graphs_are_well_formed),
        TEST(a_constant_matrix_is_stored_by_outputs),
        TEST(chained_layers_are_transposed_only_at_their_ends),
        TEST(a_large_decoder_is_cut_between_blocks),
        TEST(packages_left_from_another_cut_get_a_warning),
        TEST(every_operation_that_the_passes_leave_has_a_translation),
        TEST(names_that_core_ml_refuses_are_changed),
        TEST(the_bytes_do_not_depend_on_threads_or_path),
        TEST(a_folder_that_is_no_package_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
