/* Chains on tensors too large for L2: their results against the plain reference, on the emulator,
 * and the traffic that bands leave. ANECC_BAND_SEEDS widens the random part. */
#include "testsuite/common/trial.h"

#include <stdlib.h>

#include "hw/cost.h"
#include "ir/build.h"

static struct trial *begin(void **state, uint64_t seed)
{
    struct trial *t = trial_begin(*state, seed);
    graph_begin_layer(t->graph, "chain", NULL);
    return t;
}

static size_t node_count_after(struct trial *t, const char *pass)
{
    struct pass_options options = {.target = chip_default()};
    return passes_run(t->graph, &options, pass, NULL)->node_count;
}

static bool is_banded(struct trial *t)
{
    return node_count_after(t, "band") > node_count_after(t, "pad-inputs");
}

/* The emulator is slow at these sizes, so the chips take turns. A norm can magnify the error of an
 * activation's table; a wrong slice is off by the size of the values themselves. */
static void check_on(struct trial *t, size_t turn, double share)
{
    trial_run(t, &(struct pass_options){.target = chip_at(turn % chip_count())});
    trial_compare(t, false, share, 0);
    arena_destroy(t->arena);
}

enum mask { MASK_NONE, MASK_CAUSAL, MASK_KEYS, MASK_FULL, MASK_COUNT };

struct attention {
    int64_t batch, heads, key_heads, queries, keys, width;
    enum mask mask;
};

static void add_attention(struct trial *t, struct attention a)
{
    struct node *in[4] = {trial_input(t, SHAPE(a.batch, a.heads, a.queries, a.width), -2, 2)};
    for (int i = 1; i < 3; i++)
        in[i] = trial_input(t, SHAPE(a.batch, a.key_heads, a.keys, a.width), -2, 2);
    if (a.mask >= MASK_KEYS)
        in[3] =
            trial_input(t, SHAPE(a.batch, 1, a.mask == MASK_FULL ? a.queries : 1, a.keys), -8, 0);
    struct attrs attrs = attrs_default(OP_ATTENTION);
    attrs.attention.is_causal = a.mask == MASK_CAUSAL;
    graph_begin_layer(t->graph, "attention", NULL);
    trial_output(t, graph_add(t->graph, OP_ATTENTION, in, in[3] ? 4 : 3, &attrs));
}

static void attention_in_blocks_is_right(void **state)
{
    const struct attention cases[] = {
        {1, 1, 1, 701, 1003, 4, MASK_NONE},
        {1, 2, 1, 515, 515, 4, MASK_CAUSAL},
        {2, 4, 2, 130, 777, 3, MASK_FULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial *t = begin(state, i);
        add_attention(t, cases[i]);
        assert_true(is_banded(t));
        check_on(t, i, 0.005);
    }
}

static struct node *convolve(struct trial *t, struct node *x, int64_t outputs, int64_t side,
                             int64_t stride, int64_t groups)
{
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.stride = LIST(stride);
    attrs.window.padding = LIST(side / 2);
    attrs.window.groups = groups;
    struct node *in[3] = {x,
                          trial_weights(t, SHAPE(outputs, x->shape.dim[1] / groups, side, side))};
    in[2] = trial_weights(t, SHAPE(outputs));
    return graph_add(t->graph, OP_CONV2D, in, 3, &attrs);
}

static struct node *project(struct trial *t, struct node *x, int64_t outputs)
{
    return make_binary(t->graph, OP_LINEAR, x,
                       trial_weights(t, SHAPE(outputs, shape_from_end(x->shape, 1))));
}

/* One more operation on x, which keeps about its size. `earlier` may be added to it. */
static struct node *random_link(struct trial *t, struct node *x, struct node *earlier)
{
    struct graph *g = t->graph;
    struct shape shape = x->shape;
    int axis = (int)trial_below(t, shape.rank);
    bool is_image = shape.rank == IMAGE_RANK && shape.dim[1] <= 16;
    switch (trial_below(t, 9)) {
    case 0:
        return make_unary(g, OP_LAYER_NORM, x);
    case 1:
        return make_binary(g, OP_ADD, x, shape_equal(shape, earlier->shape) ? earlier : x);
    case 2:
        shape.dim[axis] = 1;
        return make_binary(g, OP_MUL, x, trial_input(t, shape, 0.5, 1.5));
    case 3:
        return make_swapped(g, x, axis, (int)trial_below(t, shape.rank));
    case 4:
        return axis + 2 < shape.rank ? make_reshape(g, x, shape_merged(shape, axis, axis + 2))
                                     : make_unary(g, OP_TANH, x);
    case 5:
        return is_image ? convolve(t, x, shape.dim[1], 3, 1, axis % 2 ? shape.dim[1] : 1)
                        : make_unary(g, OP_GELU, x);
    case 6:
        return is_image                          ? convolve(t, x, shape.dim[1], 1, 1, 1)
               : shape_from_end(shape, 1) <= 128 ? project(t, x, shape_from_end(shape, 1))
                                                 : make_unary(g, OP_RELU, x);
    default:
        return make_unary(g, OP_SILU, x);
    }
}

static void random_chains_are_right(void **state)
{
    const char *seeds = getenv("ANECC_BAND_SEEDS");
    int64_t count = seeds ? strtol(seeds, NULL, 10) : 4;
    int64_t banded = 0;
    for (int64_t seed = 0; seed < count; seed++) {
        struct trial *t = begin(state, (uint64_t)seed);
        if (seeds && seed % 4 == 3) {
            int64_t key_heads = 1 + trial_below(t, 3);
            int64_t keys = 300 + trial_below(t, 900);
            enum mask mask = (enum mask)trial_below(t, MASK_COUNT);
            struct attention a = {.key_heads = key_heads, .keys = keys, .mask = mask};
            a.batch = 1 + trial_below(t, 2);
            a.heads = key_heads * (1 + trial_below(t, 3));
            a.queries = mask == MASK_CAUSAL ? keys : 100 + trial_below(t, 600);
            a.width = 1 + trial_below(t, 40);
            add_attention(t, a);
        } else {
            struct shape shape = {.rank = 2 + (int)(seed % 3)};
            int64_t left = 1000000;
            for (int axis = 0; axis < shape.rank; axis++)
                if (axis != shape.rank - 2)
                    left /= shape.dim[axis] = axis == shape.rank - 1
                                                  ? 17 + trial_below(t, 150)
                                                  : 1 + trial_below(t, 3 + 9 * axis);
            shape.dim[shape.rank - 2] = left;
            struct node *first = trial_input(t, shape, -2, 2);
            graph_begin_layer(t->graph, "chain", NULL);
            struct node *x = first = make_unary(t->graph, OP_SILU, first);
            for (int64_t links = 1 + trial_below(t, 4); links > 0; links--)
                x = random_link(t, x, first);
            trial_output(t, x);
            if (x != first && trial_below(t, 3) == 0)
                trial_output(t, first);
        }
        banded += is_banded(t);
        check_on(t, (size_t)(seed / 4 + seed), 0.05);
    }
    assert_true(2 * banded > count);
}

static void bands_of_rows_have_the_rows_around(void **state)
{
    for (int64_t stride = 1; stride <= 2; stride++) {
        struct trial *t = begin(state, 1);
        struct node *x = trial_input(t, SHAPE(1, 1, 301 * stride, 97 * stride), -2, 2);
        x = make_unary(t->graph, OP_SILU, convolve(t, x, 32, 3, stride, 1));
        trial_output(t, convolve(t, x, 2, 1, 1, 1));
        assert_true(is_banded(t));
        check_on(t, (size_t)stride, 0.01);
    }
}

static void assert_moves_at_most(struct trial *t, double mib)
{
    for (size_t c = 0; c < chip_count(); c++) {
        struct plan *plan = trial_plan(t, &(struct pass_options){.target = chip_at(c)});
        struct cost cost = program_cost(chip_at(c), plan->programs->tasks,
                                        model_main(&plan->model)->programs->stream.task_count);
        if (cost.activation_bytes > mib * MIB)
            fail_msg("%s moves %.1f MiB", chip_at(c)->name, cost.activation_bytes / MIB);
    }
    arena_destroy(t->arena);
}

static void scores_stay_in_l2(void **state)
{
    struct trial *t = begin(state, 1);
    add_attention(t, (struct attention){1, 6, 6, 1500, 1500, 64, MASK_NONE});
    assert_moves_at_most(t, 2 * 6 * 1500 * 1500 * 2.0 / MIB); /* less than one trip of the scores */
}

static void an_activation_goes_through_l2_once(void **state)
{
    struct trial *t = begin(state, 1);
    trial_output(t, make_unary(t->graph, OP_SILU, trial_input(t, SHAPE(1, 32, 320, 320), -1, 1)));
    assert_moves_at_most(t, 2 * 32 * 320 * 320 * 2.0 / MIB);
}

static int64_t packed_bytes(void **state, int64_t rows)
{
    struct trial *t = begin(state, 1);
    struct node *x = trial_input(t, SHAPE(rows, 64), -1, 1);
    trial_output(t, project(t, make_unary(t->graph, OP_GELU, project(t, x, 256)), 64));
    assert_int_equal(is_banded(t), rows > 1000);
    struct plan *plan = trial_plan(t, &(struct pass_options){.target = chip_default()});
    int64_t bytes = model_main(&plan->model)->programs->constant_bytes;
    arena_destroy(t->arena);
    return bytes;
}

static void bands_share_one_copy_of_the_weights(void **state)
{
    assert_int_equal(packed_bytes(state, 9001), packed_bytes(state, 500));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(attention_in_blocks_is_right),       TEST(random_chains_are_right),
        TEST(bands_of_rows_have_the_rows_around), TEST(scores_stay_in_l2),
        TEST(an_activation_goes_through_l2_once), TEST(bands_share_one_copy_of_the_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
