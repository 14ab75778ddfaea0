/* YAML graphs: their order, the ways people save them, and what is refused. */
#include "testsuite/common/reading.h"

#include <math.h>
#include <string.h>

#include "support/file.h"
#include "support/npy.h"
#include "support/text.h"

#define X "inputs: {x: [1, 4]}\n"
#define Y "\noutputs: [y]\n"
#define CONSTANT(body) "constants: {y: " body "}" Y
#define NODE(body) X "nodes:\n- {name: y, " body "}" Y

static const char clean[] = "inputs:\n"
                            "  x: [1, 4]\n"
                            "constants:\n"
                            "  w: {shape: [4], values: [1, 2, 3, 4]}\n"
                            "nodes:\n"
                            "  - {name: a, op: rms_norm, inputs: [x, w], eps: 0.00001}\n"
                            "  - {name: b, op: rms_norm, inputs: [a, w], eps: 0.00001}\n"
                            "  - {name: y, op: mul, inputs: [b, 0.5]}\n"
                            "outputs: [y]\n";

static void nodes_are_added_depth_first(void **state)
{
    struct fixture *f = *state;
    const struct graph *graph = read_text(f, "m.yaml",
                                          "nodes:\n"
                                          "- {name: y, op: add, inputs: [b, d]}\n"
                                          "- {name: c, op: relu, inputs: [x]}\n"
                                          "- {name: dead, op: relu, inputs: [x]}\n"
                                          "- {name: a, op: tanh, inputs: [x]}\n"
                                          "- {name: d, op: mul, inputs: [c, k]}\n"
                                          "- {name: b, op: exp, inputs: a}\n"
                                          "constants: {k: {shape: [4], fill: 2}}\n"
                                          "inputs: {unused: [2], x: [1, 4]}\n"
                                          "outputs: [y, x, k]\n");
    assert_string_equal(layer_names(f, graph), "unused x a b c d y");
    assert_int_equal(layer_node(graph, "k")->id + 1, layer_node(graph, "d")->id);
    assert_int_equal(graph->outputs[1].node->op, OP_INPUT);
    assert_int_equal(graph->outputs[2].node->op, OP_CONSTANT);
}

static void a_long_chain_needs_no_deep_stack(void **state)
{
    enum { LENGTH = 30000 };
    struct fixture *f = *state;
    struct text text = {.arena = f->arena};
    text_printf(&text, "inputs: {n0: [1]}\noutputs: [n%d]\nnodes:\n", LENGTH);
    for (int i = LENGTH; i > 0; i--)
        text_printf(&text, "- {name: n%d, op: relu, inputs: [n%d]}\n", i, i - 1);
    assert_int_equal(read_text(f, "m.yaml", text.data)->node_count, LENGTH + 1);
}

static void other_spellings_give_the_same_graph(void **state)
{
    struct fixture *f = *state;
    const char *expected = graph_print(read_text(f, "m.yaml", clean));
    const char *other = "\xef\xbb\xbf%YAML 1.1\r\n--- # caf\xe9\r\n"
                        "defaults: &norm {op: RMS_Norm, eps: 1e-5, name: overridden}\r\n"
                        "inputs: {\"x\": ['1', 4.0]}\r\n"
                        "constants:\r\n"
                        "  w:\r\n"
                        "    shape: [\"4\"]\r\n"
                        "    values: [1., '2', +3, 4e0]\r\n"
                        "nodes:\r\n"
                        "  - {<<: *norm, name: a, inputs: [x, w, null]}\r\n"
                        "  - {name: b, inputs: [a, w, None], <<: [{eps: '1E-5'}, *norm]}\r\n"
                        "  - {name: y, op: MUL, inputs: [b, \"0.5\"]}\r\n"
                        "outputs: y\r\n...\r\n---\r\n";
    assert_string_equal(graph_print(read_text(f, "M.YML", other)), expected);
}

static void wide_encodings_give_the_same_graph(void **state)
{
    struct fixture *f = *state;
    const char *expected = graph_print(read_text(f, "m.yaml", clean));
    for (int form = 0; form < 8; form++) {
        int width = form & 1 ? 4 : 2;
        struct text file = {.arena = f->arena};
        for (int i = form & 2 ? -1 : 0; i < (int)strlen(clean); i++) {
            uint32_t code = i < 0 ? 0xfeff : (uint32_t)clean[i];
            for (int b = 0; b < width; b++)
                text_append(&file,
                            &(uint8_t){(uint8_t)(code >> 8 * (form & 4 ? width - 1 - b : b))}, 1);
        }
        const char *path = fixture_path(f, "wide.yaml");
        assert_true(file_replace(f->arena, path, file.data, file.length, &f->diag));
        assert_string_equal(graph_print(read_path(f, path, NULL)), expected);
        assert_true(file_replace(f->arena, path, file.data, file.length - 1, &f->diag));
        assert_null(read_path(f, path, NULL));
        assert_contains(f->messages, "not text");
    }
}

static const struct source *constant(struct fixture *f, const char *text)
{
    return read_text(f, "m.yaml", text)->outputs[0].node->source;
}

static void constants_take_every_form(void **state)
{
    struct fixture *f = *state;
    const struct source *s = constant(f, CONSTANT("{shape: [2, 2], values: [[1, 2], [3, -.inf]]}"));
    assert_true(s->values[2] == 3 && s->values[3] == -INFINITY && s->dtype == DTYPE_F32);
    s = constant(f, CONSTANT("{shape: [2], values: [True, false]}"));
    assert_true(s->values[0] == 1 && s->values[1] == 0 && s->dtype == DTYPE_BOOL);
    assert_true(constant(f, CONSTANT("{shape: [2], fill: 1_000}"))->fill == 1000);
    assert_int_equal(constant(f, CONSTANT("{shape: [2], random: 7}"))->seed, 7);

    struct output *output = output_open(f->arena, fixture_path(f, "c.npy"), &f->diag);
    assert_true(npy_write_fp16(f->arena, output, 1, (int64_t[]){2}, (uint16_t[]){1, 2}, &f->diag));
    assert_true(output_commit(output, &f->diag));
    s = constant(f, CONSTANT("{file: c.npy}"));
    assert_true(s->kind == SOURCE_FILE && s->dtype == DTYPE_F16);
    assert_null(
        read_path(f, fixture_write(f, "m.yaml", CONSTANT("{file: c.npy, shape: [3]}")), NULL));
    assert_contains(f->messages, "'c.npy' has shape [2]");
}

static void a_norm_may_have_a_bias_alone(void **state)
{
    const struct graph *graph = read_text(
        *state, "m.yaml",
        "constants: {b: {shape: [4], fill: 3}}\n" NODE("op: layer_norm, inputs: [x, ~, b]"));
    const struct node *norm = graph->outputs[0].node;
    assert_true(norm->inputs[1]->source->fill == 1 && norm->inputs[2]->source->fill == 3);
}

static void a_number_is_not_mistaken_for_a_quoted_name(void **state)
{
    const struct graph *graph = read_text(
        *state, "m.yaml", "inputs: {'2': [4]}\nnodes: [{name: y, op: mul, inputs: ['2', 2]}]" Y);
    assert_int_equal(graph->outputs[0].node->inputs[0]->op, OP_INPUT);
    assert_int_equal(graph->outputs[0].node->inputs[1]->op, OP_CONSTANT);
}

static void mistakes_are_refused_with_their_place(void **state)
{
    static const char *const cases[][2] = {
        {"", "the file is empty"},
        {"[1]", "1:1: error: the model must be a mapping"},
        {"inputs: [\n", "not valid YAML"},
        {"inputs:\n\tx: [1]\n", "2:1: error: YAML must be indented with spaces"},
        {X "outputs: [x]\n---\n" X, "a second document"},
        {X "ouputs: [x]", "2:1: error: unknown key 'ouputs'; did you mean 'outputs'?"},
        {X X, "2:1: error: key 'inputs' is repeated; it is also on line 1"},
        {X, "the model has no 'outputs'"},
        {X "outputs: []", "has no output"},
        {X "outputs: [x, x]", "2:14: error: output 'x' is named twice"},
        {"inputs: {y: [1, 0]}" Y, "every size must be at least 1"},
        {"inputs: {y: [1, 2.5]}" Y, "1:17: error: a size must be an integer"},
        {"inputs: {y: [1, 1, 1, 1, 1, 1, 1]}" Y, "rank 7; the limit is 6"},
        {"inputs: {y: [1e9, 1e9, 1e9]}" Y, "the limit is"},
        {NODE("op: reul, inputs: [x]"),
         "3:17: error: unknown operation 'reul'; did you mean 'relu'?"},
        {NODE("op: relu, input: [x]"), "unknown key 'input'; did you mean 'inputs'?"},
        {NODE("op: softmax, inputs: [x], dimm: 1"), "did you mean 'dim'?"},
        {NODE("op: pad, inputs: [x], pad: [1, 1], mode: mirror"), "'mode' of pad must be"},
        {NODE("op: index_select, inputs: [x, x], dim: 1"), "expects a constant index"},
        {NODE("op: index_select, inputs: [x, 4], dim: 1"), "indices from -4 to 3, not 4"},
        {NODE("op: split, inputs: [x], split_size_or_sections: [1, 2], dim: 1, index: 0"),
         "add up to 3"},
        {NODE("op: chunk, inputs: [x], chunks: 2, dim: 1, index: 2"), "'index' from -2 to 1"},
        {NODE("op: group_norm, inputs: [x], num_groups: 3"), "among 3 groups"},
        {NODE("op: layer_norm, inputs: [x], normalized_shape: [3]"), "ends with"},
        {NODE("op: expand, inputs: [x], size: [2, 8]"), "cannot expand"},
        {NODE("op: interpolate, inputs: [x]"), "needs a 'size' or a 'scale_factor'"},
        {NODE("op: interpolate, inputs: [x], scale_factor: 0"), "cannot scale"},
        {NODE("op: interpolate, inputs: [x], size: 2e9"), "picks more than"},
        {NODE("op: max_pool1d, inputs: [x], kernel_size: 2, return_indices: true"),
         "only as false"},
        {NODE("op: relu, inputs: [xx]"), "3:32: error: 'xx' is not an input"},
        {NODE("op: relu, inputs: [[x]]"), "must be a single value, not a list"},
        {NODE("op: add, inputs: [x, .nan]"), "NaN"},
        {NODE("op: add, inputs: [~, x]"), "input 1 of 'add' cannot be left out"},
        {NODE("op: matmul, inputs: [x, x]"), "m.yaml:3:3: error:"},
        {NODE("op: relu, inputs: [y]"), "a cycle: 'y' -> 'y'"},
        {NODE("op: relu, inputs: [z]}\n- {name: z, op: relu, inputs: [y]"), "'y' -> 'z' -> 'y'"},
        {NODE("op: relu, inputs: [x]}\n- {name: dead, op: relu, inputs: [q]"), "'q' is not"},
        {NODE("op: relu, inputs: [x]}\n- {name: x, op: relu, inputs: [y]"), "defined twice"},
        {CONSTANT("{shape: [3], values: [1, 2]}"), "needs 3 values here, not 2"},
        {CONSTANT("{shape: [2, 2], values: [[1], [2, 3, 4]]}"), "needs 2 values here, not 1"},
        {CONSTANT("{shape: [1], values: [one]}"), "'one' is not a number"},
        {CONSTANT("{shape: [1], fill: 1, random: 1}"), "one of 'values', 'fill' and 'random'"},
        {CONSTANT("{file: gone.npy}"), "gone.npy"},
        {"a: &a [*a]", "a cycle"},
        {"a: *b", "no anchor"},
        {"<<: 3", "'<<' takes a mapping"},
        {"checkpoint: d\n" X, "stands in place of a graph"},
        {X "outputs: [x]\ncontext: 8", "3:10: error: 'context' is for decoders"},
        {"checkpoint: d\ncontext: 99999", "2:10: error: a context of 99999"},
    };
    assert_refusals(*state, "m.yaml", cases, COUNT_OF(cases));
}

static void limits_refuse_at_once(void **state)
{
    struct fixture *f = *state;
    struct text bomb = {.arena = f->arena};
    text_printf(&bomb, "a0: &a0 [1, 1]\n");
    for (int i = 1; i < 60; i++)
        text_printf(&bomb, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    const char *const cases[][2] = {{bomb.data, "with its aliases expanded"},
                                    {repeat(f, "[", 100000), "nesting is deeper"},
                                    {repeat(f, "%TAG ! x\n", 1000), "directives"}};
    assert_refusals(f, "m.yaml", cases, COUNT_OF(cases));
}

static void examples_are_read(void **state)
{
    assert_non_null(read_path(*state, SOURCE_DIR "/examples/mlp.yaml", NULL));
    assert_non_null(read_path(*state, SOURCE_DIR "/examples/edges.yaml", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nodes_are_added_depth_first),
        TEST(a_long_chain_needs_no_deep_stack),
        TEST(other_spellings_give_the_same_graph),
        TEST(wide_encodings_give_the_same_graph),
        TEST(constants_take_every_form),
        TEST(a_norm_may_have_a_bias_alone),
        TEST(a_number_is_not_mistaken_for_a_quoted_name),
        TEST(mistakes_are_refused_with_their_place),
        TEST(limits_refuse_at_once),
        TEST(examples_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
