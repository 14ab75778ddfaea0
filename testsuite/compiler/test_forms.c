/* Windows, reshapes and norms that the chip has no one task for: each against the plain reference
 * at seeded shapes, and what the well-known sizes cost. */
#include "hw/cost.h"
#include "ir/build.h"
#include "testsuite/common/trial.h"

static struct trial *convolution(struct fixture *f, struct shape x, struct shape weight,
                                 struct window_attrs window)
{
    struct trial *t = trial_begin(f, 1);
    struct node *in[3] = {trial_input(t, x, -1, 1)};
    in[1] = trial_weights(t, weight);
    in[2] = trial_weights(t, SHAPE(weight.dim[0]));
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.stride = window.stride.count ? window.stride : LIST(1);
    attrs.window.dilation = window.dilation.count ? window.dilation : LIST(1);
    attrs.window.padding = window.padding.count ? window.padding : LIST(0);
    attrs.window.groups = x.dim[1] / weight.dim[1];
    graph_begin_layer(t->graph, "convolution", NULL);
    trial_output(t, graph_add(t->graph, OP_CONV2D, in, 3, &attrs));
    return t;
}

static struct trial *reshaping(struct fixture *f, struct shape from, struct shape to, bool inside)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, from, -1, 1);
    graph_begin_layer(t->graph, "reshape", NULL);
    x = make_reshape(t->graph, inside ? make_unary(t->graph, OP_ABS, x) : x, to);
    trial_output(t, inside ? make_with(t->graph, OP_MUL, x, 2) : x);
    return t;
}

static struct trial *upsampling(struct fixture *f, int64_t c, int64_t h, int64_t w, int64_t n)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, SHAPE(1, c, h, w), -1, 1);
    graph_begin_layer(t->graph, "upsample", NULL);
    x = make_reshape(t->graph, x, SHAPE(1, c, h, 1, w, 1));
    x = make_expanded(t->graph, x, SHAPE(1, c, h, n, w, n));
    trial_output(t, make_reshape(t->graph, x, SHAPE(1, c, h * n, w * n)));
    return t;
}

static void check(struct trial *t, double share)
{
    trial_check(t, share);
    arena_destroy(t->arena);
}

static struct cost cost_of(struct trial *t, struct pass_options options)
{
    const struct plan *plan = trial_plan(t, &options);
    return program_cost(options.target, plan->programs->tasks,
                        model_main(&plan->model)->programs->stream.task_count);
}

static void expect_at_most(struct trial *t, int64_t tasks, double mib)
{
    for (size_t c = 0; c < chip_count(); c++) {
        struct cost cost = cost_of(t, (struct pass_options){.target = chip_at(c)});
        assert_in_range(cost.tasks, 1, tasks);
        assert_in_range(cost.activation_bytes, 1, mib * MIB);
    }
    arena_destroy(t->arena);
}

static void any_window_is_right(void **state)
{
    struct trial *dice = trial_begin(*state, 3);
    for (int i = 0; i < 150; i++) {
        int64_t groups = 1 + trial_below(dice, 3);
        struct shape weight =
            SHAPE(i % 5 ? 1 + trial_below(dice, 3) : 16, 1 + trial_below(dice, 4), 1, 1);
        struct shape x = SHAPE(1 + (i % 7 == 0), groups * weight.dim[1], 1, 1);
        struct window_attrs w = {
            .stride = LIST(1, 1), .dilation = LIST(1, 1), .padding = LIST(0, 0, 0, 0)};
        weight.dim[0] *= groups;
        for (int side = i % 3 == 0; side < 2; side++) {
            int64_t kind = trial_below(dice, 4); /* long, strided, dilated, or both */
            int64_t taps = weight.dim[2 + side] = 1 + trial_below(dice, kind & 2 ? 4 : 20);
            w.stride.at[side] += kind & 1 ? trial_below(dice, 9) : 0;
            w.dilation.at[side] += kind & 2 ? trial_below(dice, 7) : 0;
            int64_t reach = (taps - 1) * w.dilation.at[side] + 1;
            int64_t before = w.padding.at[side] = trial_below(dice, reach);
            int64_t after = w.padding.at[2 + side] = trial_below(dice, reach);
            x.dim[2 + side] =
                max64(reach - before - after, 1) + trial_below(dice, i % 3 ? 14 : 300);
        }
        check(convolution(*state, x, weight, w), 0.004);
    }
}

static void any_reshape_is_exact(void **state)
{
    struct trial *dice = trial_begin(*state, 5);
    for (int i = 0; i < 90; i++) {
        int64_t a = 1 + trial_below(dice, 3);
        int64_t b = i % 4 ? 1 + trial_below(dice, 70) : 64;
        int64_t c = i % 5 ? 1 + trial_below(dice, 20) : 32;
        int64_t d = 1 + trial_below(dice, 40);
        const struct shape shapes[] = {SHAPE(a, b, c, d),   SHAPE(1, a * b * c * d),
                                       SHAPE(a, b * c * d), SHAPE(a * d, c, b),
                                       SHAPE(c, d * b, a),  SHAPE(a * b * c * d, 1)};
        struct shape from = shapes[i % 3 ? trial_below(dice, COUNT_OF(shapes)) : 0];
        check(reshaping(*state, from, shapes[trial_below(dice, COUNT_OF(shapes))], i % 2), 0);
    }
    for (int64_t n = 2; n < 5; n++)
        check(upsampling(*state, 7 - n, 9 * n, 47 - 5 * n, n), 0);
}

static void well_known_windows_are_cheap(void **state)
{
    expect_at_most(convolution(*state, SHAPE(1, 768, 1, 499), SHAPE(768, 48, 1, 128),
                               (struct window_attrs){.padding = LIST(0, 64)}),
                   60, 40);
    expect_at_most(convolution(*state, SHAPE(1, 1, 1, 480400), SHAPE(402, 1, 1, 400),
                               (struct window_attrs){.stride = LIST(1, 160)}),
                   40, 10);
    expect_at_most(convolution(*state, SHAPE(1, 320, 33, 33), SHAPE(256, 320, 3, 3),
                               (struct window_attrs){.padding = LIST(12), .dilation = LIST(12)}),
                   20, 30);
    const int64_t patches[] = {4, 14, 16, 32};
    for (size_t i = 0; i < COUNT_OF(patches); i++)
        expect_at_most(convolution(*state, SHAPE(1, 3, 224, 224),
                                   SHAPE(96, 3, patches[i], patches[i]),
                                   (struct window_attrs){.stride = LIST(patches[i])}),
                       6, 3);
}

static void reshapes_move_a_few_times_their_size(void **state)
{
    const struct shape images[] = {SHAPE(1, 256, 56, 56), SHAPE(1, 24, 111, 111),
                                   SHAPE(1, 3, 300, 300), SHAPE(4, 512, 28, 28)};
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        struct shape flat = SHAPE(images[i].dim[0], shape_span(images[i], 1, 4));
        double mib = 2 * (double)shape_elements(flat) / MIB;
        expect_at_most(reshaping(*state, images[i], flat, false), 12, 5 * mib);
        expect_at_most(reshaping(*state, flat, images[i], false), 12, 5 * mib);
    }
    expect_at_most(upsampling(*state, 64, 256, 256, 2), 200, 5 * 32);
}

static struct trial *permuting(struct fixture *f, struct shape shape, bool to_planes, bool inside)
{
    struct trial *t = trial_begin(f, 1);
    if (!to_planes)
        shape = SHAPE(shape.dim[0], shape.dim[3], shape.dim[1], shape.dim[2]);
    struct node *x = trial_input(t, shape, -1, 1);
    graph_begin_layer(t->graph, "permute", NULL);
    x = inside ? make_unary(t->graph, OP_ABS, x) : x;
    x = make_permute(t->graph, x, to_planes ? LIST(0, 3, 1, 2) : LIST(0, 2, 3, 1));
    trial_output(t, inside ? make_with(t->graph, OP_MUL, x, 2) : x);
    return t;
}

static void channel_last_images_lie_without_padding(void **state)
{
    const struct shape images[] = {SHAPE(1, 128, 160, 3), SHAPE(2, 97, 101, 3),
                                   SHAPE(1, 130, 128, 1), SHAPE(1, 135, 131, 1),
                                   SHAPE(3, 70, 88, 4)};
    for (size_t i = 0; i < 2 * COUNT_OF(images); i++)
        check(permuting(*state, images[i / 2], i % 2, i % 3 == 0), 0);
    for (int to_planes = 0; to_planes < 2; to_planes++) {
        expect_at_most(permuting(*state, SHAPE(1, 1080, 1920, 3), to_planes, false), 60, 50);
        expect_at_most(permuting(*state, SHAPE(1, 300, 300, 3), to_planes, false), 12, 3);
    }
}

static void fast_norms_are_never_slower(void **state)
{
    struct trial *dice = trial_begin(*state, 9);
    for (int i = 0; i < 60; i++) {
        struct shape shape = SHAPE(1 + trial_below(dice, 2), 1, 1 + trial_below(dice, 70),
                                   16 + trial_below(dice, i % 4 ? 100 : 1000));
        shape.dim[1 + i % 2] *= 1 + trial_below(dice, 56);
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, shape, -1, 1);
        graph_begin_layer(t->graph, "norm", NULL);
        trial_output(t, make_unary(t->graph, i % 3 ? OP_LAYER_NORM : OP_RMS_NORM, x));
        struct pass_options fast = {.fast_norms = true};
        for (size_t c = 0; c < chip_count(); c++) {
            fast.target = chip_at(c);
            double safe_us = cost_of(t, (struct pass_options){.target = fast.target}).total_us;
            double fast_us = cost_of(t, fast).total_us;
            if (fast_us > safe_us)
                fail_msg("%s on %s: %g us, against %g", shape_text(t->arena, shape),
                         fast.target->name, fast_us, safe_us);
        }
        if (shape_elements(shape) < 50000) {
            trial_run(t, &fast);
            trial_compare(t, true, 0.01, 0);
        }
        arena_destroy(t->arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_window_is_right),
        TEST(any_reshape_is_exact),
        TEST(well_known_windows_are_cheap),
        TEST(reshapes_move_a_few_times_their_size),
        TEST(channel_last_images_lie_without_padding),
        TEST(fast_norms_are_never_slower),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
