/* The .ang language: its values, its graphs, its messages and its limits. */
#include "testsuite/common/reading.h"

#define X "input x: [1, 4]\n"

static void expressions_have_their_values(void **state)
{
    static const char *const truths[] = {
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 10 - 3 - 2 == 5",
        "7 / 2 == 3.5 and -7 // 2 == -4 and -7 % 3 == 2 and type(4 / 2) == 'float'",
        "-2 ** 2 == -4 and 2 ** 3 ** 2 == 512 and 2 ** -1 == .5",
        "1e-5 == 0.00001 and 1. == 1 and 1_000 == 1E3 and -inf < 0",
        "1 < 2 and 2 <= 2 and 3 > 2 and 2 >= 2 and 1 != 2 and not 2 < 1",
        "(true or error('evaluated')) and not (false and error('evaluated'))",
        "(1 if false else 2 if true else 3) == 2",
        "\"layer\" + 1 == 'layer1' and 'ay' in 'layer' and str([1, none]) == '[1, none]'",
        "[1] + [2, 3] == (1, 2, 3) and [1, 2, 3][-1] == 3 and len([]) == 0 and not 4 in [1]",
        "(none ?? 2) == 2 and (0 ?? 2) == 0 and ([1][5] ?? 2) == 2",
        "sqrt(64) == 8 and int(-2.5) == -2 and min(3, 1, 2) == 1 and max(3, 4.5) == 4.5",
        "x.shape == [1, 4] and shape(w.a.0.weight) == [3, 4] and w.a[0].weight.shape[0] == 3",
        "exists(w.a.1) and not exists(w.a[2]) and not exists(nothing.here) and len(w.a) == 2",
        "exists(w.if.output) and exists(output.weight) and exists(weights['odd name'])",
        "(w.a.0.bias ?? none) == none and exists(weights['w']['a'][1].weight)",
        "cat([x, x], 1).shape == [1, 8] and cat(x, x, x, dim=0).shape == [3, 4]",
        "(x @ permute(x, [1, 0])).shape == [1, 1] and Sum(x, 1, true).shape == [1, 1]",
        "add(other=x, input=(x), alpha=1).shape == (1, 4,) and reshape(x, (4,)).shape == [4]",
        "scaled_dot_product_attention(query=x, key=x, value=x, dropout_p=0.0).shape == [1, 4]",
        "linear(x, bias=fill([3], 1), weight=w.a.0.weight).shape == [1, 3]",
        "(-x ** 2 + random([2, 4], 1) / constant([2, 1], [[1], [2]])).shape == [2, 4]",
    };
    struct fixture *f = *state;
    const char *weights = write_raw_weights(
        f, "w.safetensors",
#define EMPTY "\": {\"dtype\": \"F32\", \"shape\": [0], \"data_offsets\": [0, 0]},\""
        "{\"w.a.1.weight" EMPTY "w.if.output" EMPTY "output.weight" EMPTY "odd name" EMPTY
        "w.a.0.weight\": {\"dtype\": \"U8\", \"shape\": [3, 4], \"data_offsets\": [0, 12]}}",
        "twelve bytes", 12);
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        const char *text = arena_printf(
            f->arena, "weights '%s'\n" X "output y = x if %s else [%zu]", weights, truths[i], i);
        assert_int_equal(read_text(f, "m.ang", text)->outputs[0].node->op, OP_INPUT);
    }
}

static void statements_run_in_order(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "library.ang", "base += 10\nfn twice(n) { return 2 * n }");
    const struct graph *graph =
        read_text(f, "m.ang",
                  "base = 0; import 'library.ang'\r\n"
                  "import './library.ang'  # runs only once\n"
                  "total = factorial(3)\n"
                  "for i in 1..4 { for k in [10, 20] { total += i * k } }\n"
                  "fn factorial(n)\n{\n"
                  "    total = 'a local'\n"
                  "    for i in 0..5 { if n <= 1 { return 1 } }\n"
                  "    return n *\n factorial(n - 1)\n"
                  "}\n"
                  "fn offset(a, b=a + base,) { return b }\n"
                  "if total < 0 { a = 1 }\n"
                  "# between the branches\n"
                  "else if total == 186 { a, b = [twice(1),\n offset(a=1)] } else { a = 3 }\n"
                  "c = 9\n    + offset(0, b=4)\nc -= 3; c /= 2\n"
                  "input input: [total, a, b, c]\n"
                  "output output = input");
    assert_true(shape_equal(graph->outputs[0].node->shape, (struct shape){4, {186, 2, 11, 5}}));
    assert_string_equal(graph->outputs[0].name, "output");
}

static void it_builds_the_graph_that_yaml_builds(void **state)
{
    struct fixture *f = *state;
    write_weights(f, "w.safetensors", "up.weight 8,4");
    const char *yaml = graph_print(
        read_text(f, "m.yaml",
                  "name: m\nweights: w.safetensors\ninputs: {x: [1, 4]}\noutputs: [y]\nnodes:\n"
                  "- {name: up, op: linear, inputs: [x, up.weight]}\n"
                  "- {name: act, op: gelu, inputs: [up], approximate: tanh}\n"
                  "- {name: y, op: mul, inputs: [act, 0.5]}\n"));
    const struct graph *ang = read_text(f, "m.ang",
                                        "name 'm'\nweights 'w.safetensors'\n" X
                                        "act = gelu(linear(x, up.weight), approximate='tanh')\n"
                                        "output y = act * 0.5\n");
    assert_string_equal(graph_print(ang), yaml);
}

static void layers_are_named_for_people(void **state)
{
    struct fixture *f = *state;
    write_weights(f, "w.safetensors", "layers.0.up.weight 4,4 layers.1.up.weight 4,4");
    const struct graph *graph = read_text(
        f, "m.ang",
        "weights 'w.safetensors'\n" X "fn block(x, w) { return silu(linear(x, w.up.weight * 2)) }\n"
        "fn square(x) { return x * x }\n"
        "for i in 0..2 { x = x + block(x, layers[i]) }\n"
        "x = relu(relu(relu(x)))\n"
        "output y = square(tanh(x, name='last'))");
    assert_string_equal(layer_names(f, graph), "x layers.0.up layers.0.silu x.0 layers.1.up "
                                               "layers.1.silu x.1 x.relu x.relu#2 x#2 last y.mul");
}

static void params_are_set_from_outside(void **state)
{
    static const char *const wrong[][2] = {{"sise=2", "no param 'sise'; did you mean 'size'?"},
                                           {"size=big", "expected a value like 4"},
                                           {"size", "NAME=VALUE"},
                                           {"size=[1,", "-D:1:"},
                                           {"size=[1]; a = 2", "expected one value"},
                                           {"size=None", "a size must be an integer, not none"}};
    struct fixture *f = *state;
    const char *path = fixture_write(f, "m.ang",
                                     "param size = 4; param rest; param word = 'a'\n"
                                     "input x: [size, 1 if word == '7' else 2] + rest\noutput x");
    const char *definitions[] = {"rest=(2, 3)", "size=5", "word=7"};
    struct frontend_options options = {.definitions = definitions, .definition_count = 3};
    assert_true(shape_equal(read_path(f, path, &options)->nodes[0]->shape,
                            (struct shape){4, {5, 1, 2, 3}}));
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        definitions[2] = wrong[i][0];
        assert_null(read_path(f, path, &options));
        assert_contains(f->messages, wrong[i][1]);
    }
    assert_null(read_path(f, path, NULL));
    assert_contains(f->messages, "set it with -D rest=VALUE");
}

static int count_errors(struct fixture *f, const char *text)
{
    int before = f->diag.errors;
    assert_null(read_path(f, fixture_write(f, "m.ang", text), NULL));
    return f->diag.errors - before;
}

static void an_error_shows_its_line_and_calls(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(count_errors(f, X "fn inner(a) {\n  return a + fill([3], 0)\n}\n"
                                       "fn outer(a) { return inner(a) }\n"
                                       "for i in 0..9 { x = relu(outer(x)) }\noutput y = x * 2"),
                     1);
    assert_contains(f->messages, "m.ang:3:12: error: ");
    assert_contains(f->messages, "\n      return a + fill([3], 0)\n               ^\n");
    assert_contains(f->messages, "m.ang:5:22: note: in 'inner', called from here");
    assert_contains(f->messages, "m.ang:6:26: note: in 'outer', called from here");
}

static void each_mistake_is_reported_once(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(count_errors(f, "a = relu(x\nb = 1\nc = f(1,, 2,\n      3)\n"
                                     "for i 0..2 {\n  d = 1\n}\ne = $\nf = 2"),
                     4);
    assert_int_equal(
        count_errors(f, X "a = rleu(x)\nif q { b = 1 }\nc = x[0]\noutput y = a + b + c"), 3);
    assert_int_equal(count_errors(f, repeat(f, "a = q\n", 100)), 20);
}

static void mistakes_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {X, "has no output"},
        {X X, "2:7: error: input 'x' is declared twice"},
        {"a = 'open\n", "1:5: error: this string has no closing quote"},
        {"a = 1 < 2 < 3", "1:11: error: unexpected '<'"},
        {"a = 1 b\nc = 2", "1:7: error: unexpected name, expecting end of line"},
        {"input x\n", "unexpected end of line, expecting ':'"},
        {"for i in 0..4 / 2 { }", "must be an integer, not 2.0"},
        {"a = [1][1 + 1e-9]", "must be an integer, not 1.000000001"},
        {"fn f() {", "unexpected end of file"},
        {"wieghts 'a'", "did you mean 'weights'?"},
        {"weights 'gone.safetensors'", "1:1: error: cannot read"},
        {"import 'm.ang'", "a cycle"},
        {"hidden = 1\na = hiden", "2:5: error: 'hiden' is not a variable"},
        {X "a = sofmax(x)", "did you mean 'softmax'?"},
        {X "a = softmax(x, dmi=1)", "2:16: error:"},
        {X "a = softmax(dim=1, x)", "without a name follows"},
        {X "a = relu(x, 1)", "too many arguments"},
        {X "a = relu(x, x=x)", "'x' is given twice"},
        {X "a = linear(x, wieght=x)", "no input 'wieght'; did you mean 'weight'?"},
        {X "a = add(x, x, alpha=2)", "'alpha' of add is implemented only as 1"},
        {X "a = relu('x')", "must be a tensor or a number, not \"x\""},
        {X "a = x % 2", "'%' cannot join"},
        {X "if x { }", "must be true or false, not a tensor"},
        {"a = 1 // 0", "division by zero"},
        {"a = sqrt(-1)", "not a number"},
        {"a = 2 ** 60", "too large for an integer"},
        {"a = [1][1]", "outside a list of 1"},
        {"a, b = [1]", "a list of 2"},
        {"a = constant([3], [1, 2])", "needs 3 values, not 2"},
        {"a = config.b", "only for a decoder family"},
        {"for i in 0..1.5 { }", "must be an integer"},
        {"for i in 0..1 { input x: [1] }", "inside a function or a loop"},
        {"return 1", "outside any function"},
        {"fn f() { }\nfn f() { }", "defined twice"},
        {"fn f(a, a) { }", "named twice"},
        {"if true { fn f() { } }", "at the top level"},
        {"fn f(a) { }\nf()", "needs an argument for 'a'"},
        {"fn f(a) { }\nf(1, 2)", "takes 1 argument, not 2"},
        {"fn f(size) { }\nf(sise=1)", "did you mean 'size'?"},
        {"error('no ', 2, ' ways')", "1:1: error: no 2 ways"},
        {X "output y = rope(x)", "a decoder has no inputs"},
    };
    assert_refusals(*state, "m.ang", cases, COUNT_OF(cases));
}

static void limits_stop_a_program(void **state)
{
    struct fixture *f = *state;
    const char *const cases[][2] = {
        {"fn f() { f() }\nf()", "calls nest deeper than the limit of 64"},
        {"for i in 0..1000000000000 { }", "more than the limit of 1000000 turns"},
        {"for i in 0..999999 { for k in 0..999999 { } }", "steps"},
        {"a = [1]\nfor i in 0..99 { a = a + a }", "steps"},
        {"a = [1]\nfor i in 0..99 { a = [a, a] }\nb = a == a", "steps"},
        {"a = [1]\nfor i in 0..9999 { a = [a] }\nerror(a)", "[[[..."},
        {"a = 'a'\nfor i in 0..99 { a = a + a }", "longer than the limit"},
        {arena_printf(f->arena, "a = %s", repeat(f, "(", 9999)), "nesting is deeper"},
        {arena_printf(f->arena, "a = 1%s", repeat(f, "+1", 9999)), "nest deeper"},
        {repeat(f, "a", 9999), "a name is longer"},
    };
    assert_refusals(f, "m.ang", cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(expressions_have_their_values),
        TEST(statements_run_in_order),
        TEST(it_builds_the_graph_that_yaml_builds),
        TEST(layers_are_named_for_people),
        TEST(params_are_set_from_outside),
        TEST(an_error_shows_its_line_and_calls),
        TEST(each_mistake_is_reported_once),
        TEST(mistakes_are_refused),
        TEST(limits_stop_a_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
