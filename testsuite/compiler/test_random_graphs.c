/* Seeded graphs over every operation, against the plain reference. ANECC_SEEDS=FIRST,COUNT runs
 * others. */
#include <stdlib.h>

#include "driver/backends/backend.h"
#include "ir/evaluate.h"
#include "testsuite/common/random_graph.h"

/* A dozen roundings to fp16 and a table's error, on values near 1, come to about this. An element
 * from the wrong place is off by a hundred times as much. */
static const double share = 0.01;
static const double allowance = 0.005;

static void for_seeds(struct fixture *f, uint64_t first, uint64_t count, int64_t elements,
                      void (*check)(struct trial *t))
{
    char *rest = getenv("ANECC_SEEDS");
    if (rest) {
        first = strtoull(rest, &rest, 10);
        count = *rest ? strtoull(rest + 1, NULL, 10) : 1;
    }
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct trial *t = trial_begin(f, seed);
        t->graph->name = arena_printf(t->arena, "seed %llu", (unsigned long long)seed);
        random_graph(t, elements);
        check(t);
        arena_destroy(t->arena);
    }
}

/* One of the older chips and one of the newer, so that more chips take no more time. */
static void runs_on_two_targets(struct trial *t)
{
    size_t half = chip_count() / 2;
    for (size_t c = (size_t)trial_below(t, (int64_t)half); c < chip_count(); c += half) {
        const struct chip *chip = chip_at(c);
        trial_run(t, &(struct pass_options){.target = chip,
                                            .alias = (enum alias_fix)trial_below(t, 4),
                                            .fast_norms = trial_below(t, 4) == 0});
        trial_compare(t, false, share, allowance);
    }
}

static void tiny_graphs_agree(void **state)
{
    for_seeds(*state, 1000, 400, 200, runs_on_two_targets);
}

static void small_graphs_agree(void **state)
{
    for_seeds(*state, 2000, 200, 10000, runs_on_two_targets);
}

static void graphs_larger_than_l2_agree(void **state)
{
    for_seeds(*state, 3000, 8, 1500000, runs_on_two_targets);
}

/* L2 does not hold the values that a whole line of these results is made from. */
static void long_reductions_into_a_row_fit_l2(void **state)
{
    const struct shape shapes[] = {SHAPE(67, 16411, 1), SHAPE(256, 256, 16)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct trial *t = trial_begin(*state, i);
        struct node *x = trial_input(t, shapes[i], 0, 1);
        struct attrs attrs = attrs_default(OP_MEAN);
        attrs.reduce.dims = LIST(0, 1);
        trial_output(t, graph_add(t->graph, OP_MEAN, &x, 1, &attrs));
        trial_check(t, 0.002);
        arena_destroy(t->arena);
    }
}

/* Every pass keeps the graph's meaning in exact arithmetic, and leaves IR that parses back. */
static void survives_each_pass(struct trial *t)
{
    struct pass_options options = {.target = chip_find("m1"),
                                   .backend_work = trial_below(t, 4) ? 0 : coreml_backend.own_work};
    const char *name;
    const char *purpose;
    t->results = NEW_ARRAY(t->arena, float *, t->graph->output_count);
    for (size_t pass = 0; pass_describe(pass, &name, &purpose); pass++) {
        const struct graph *lowered = passes_run(t->graph, &options, name, NULL);
        assert_non_null(lowered);
        const char *text = graph_print(lowered);
        const struct graph *parsed = graph_parse(t->arena, text, name, &t->f->diag);
        assert_non_null(parsed);
        assert_string_equal(graph_print(parsed), text);

        struct evaluator *evaluator = evaluator_create(t->arena, parsed);
        assert_true(evaluator_run(evaluator, (const float *const *)t->inputs, 0));
        for (size_t i = 0; i < parsed->output_count; i++) {
            const struct node *node = parsed->outputs[i].node;
            assert_true(shape_equal(node->shape, t->graph->outputs[i].node->shape));
            t->results[i] = arena_copy(t->arena, evaluator_value(evaluator, node),
                                       (size_t)shape_elements(node->shape) * sizeof(float));
        }
        trial_compare(t, false, 1e-5, 1e-5);
    }
}

static void passes_keep_the_meaning(void **state)
{
    for_seeds(*state, 4000, 100, 500, survives_each_pass);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(passes_keep_the_meaning),
        TEST(tiny_graphs_agree),
        TEST(small_graphs_agree),
        TEST(graphs_larger_than_l2_agree),
        TEST(long_reductions_into_a_row_fit_l2),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
