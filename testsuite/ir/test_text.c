/* The IR as text: what parses, what is refused, and what the verifier catches. */
#include "testsuite/common/reading.h"

#define X "%x = input() -> [1, 4]\n"

static struct graph *parse(struct fixture *f, const char *text)
{
    f->messages = arena_strdup(f->arena, "");
    return graph_parse(f->arena, text, "t.ir", &f->diag);
}

static void handwritten_text_prints_in_full(void **state)
{
    const struct graph *graph = parse(*state, "# a comment\r\n" X "\n"
                                              "%w = constant() random=7 -> [3, 4]\n"
                                              "%y = linear(%x, %w) activation=relu in up\n"
                                              "%s = softmax(%y) dim=-1  # the last\n"
                                              "output y %s");
    assert_non_null(graph);
    assert_string_equal(graph_print(graph),
                        "%0 = input() -> [1, 4] in \"x\"\n"
                        "%1 = constant() random=7 -> [3, 4] in \"w\"\n"
                        "%2 = linear(%0, %1) activation=relu -> [1, 3] in \"up\"\n"
                        "%3 = softmax(%2) dim=1 -> [1, 3] in \"s\"\n"
                        "output \"y\" %3\n");
}

static void names_and_numbers_survive(void **state)
{
    static const char text[] =
        "graph \"caf\xc3\xa9 \\22\\0a\\5c\"\n"
        "%0 = constant() values=[0.1, -inf, 16777216, 1.1754944e-38] -> [4] in \"#\"\n"
        "%1 = constant() fill=0.30000000000000004 -> [4] in \"\"\n"
        "%2 = constant() file=\"gone.npy\" offset=4294967297 endian=big order=fortran "
        "dtype=bf16 name=\"w\" -> [4] in "
        "\"w\"\n"
        "%3 = layer_norm(%0, %1, %2) eps=1e-300 -> [4] in \"y\"\n"
        "output \"a b\" %3\n";
    const struct graph *graph = parse(*state, text);
    assert_non_null(graph);
    assert_string_equal(graph->name, "caf\xc3\xa9 \"\n\\");
    assert_true(graph->nodes[1]->source->fill == 0.1 + 0.2);
    assert_string_equal(graph_print(graph), text);
}

static void mistakes_are_refused_with_their_place(void **state)
{
    static const char *const cases[][2] = {
        {X "%y = rleu(%x)", "t.ir:2:6: error: unknown operation 'rleu'"},
        {X "%y = relu(%y)", "2:12: error: %y is not defined"},
        {X X, "%x is defined twice"},
        {X "%y = relu(%x) -> [4, 1]", "the shape is [1, 4]"},
        {X "%y = matmul(%x, %x)", "t.ir:2:1: error:"},
        {X "%y = relu(%x) colour=1", "'colour'"},
        {X "output \"y %x", "the string does not end"},
        {X "relu(%x)", "2:1: error: expected a node"},
        {"%x = input() -> [1, 1, 1, 1, 1, 1, 1]", "too many axes"},
        {"%c = constant() values=[1, 2] -> [3]", "does not match the shape"},
        {"%c = constant() fill=one -> [3]", "expected a number"},
        {"%c = constant() dtype=f8 -> [3]", "cannot have dtype=f8"},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(parse(f, cases[i][0]));
        assert_contains(f->messages, cases[i][1]);
    }
}

/* Each is a mistake that a pass could make. */
static void the_verifier_catches_damage(void **state)
{
    struct fixture *f = *state;
    for (int damage = 0; damage < 6; damage++) {
        struct graph *graph = parse(f, X "%a = relu(%x)\n%y = softmax(%a)\noutput y %y");
        assert_non_null(graph);
        struct node *a = graph->nodes[1];
        struct node *y = graph->nodes[2];
        if (damage == 0)
            a->inputs[0] = y;
        else if (damage == 1)
            a->id = 2;
        else if (damage == 2)
            y->shape.dim[1] = 5;
        else if (damage == 3)
            y->attrs.dim = -1;
        else if (damage == 4)
            a->constant = true;
        else
            graph->node_count = 2;
        assert_false(graph_verify(graph));
        assert_contains(f->messages, "invalid IR");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(handwritten_text_prints_in_full),
        TEST(names_and_numbers_survive),
        TEST(mistakes_are_refused_with_their_place),
        TEST(the_verifier_catches_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
