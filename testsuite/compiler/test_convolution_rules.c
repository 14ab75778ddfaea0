/* Strided, grouped and large convolutions keep every rule on every chip. ANECC_SEEDS=N tries more.
 */
#include <stdlib.h>

#include "hw/footprint.h"
#include "hw/rules.h"
#include "passes/rewrite.h"
#include "testsuite/common/trial.h"

static int64_t up_to(struct trial *t, int64_t most)
{
    return 1 + trial_below(t, most);
}

/* Small values are as likely as large ones. */
static int64_t any_scale(struct trial *t, int64_t most)
{
    return up_to(t, max64(most >> trial_below(t, 5), 1));
}

static struct trial *random_layer(struct fixture *f, uint64_t seed, int64_t channels, int64_t side)
{
    struct trial *t = trial_begin(f, seed);
    int64_t kind = trial_below(t, 4), stride = up_to(t, 2);
    int64_t groups = kind == 0 ? any_scale(t, channels) : kind == 1 ? 1 + up_to(t, 7) : 1;
    int64_t inputs = kind == 0 ? 1 : any_scale(t, channels / groups);
    int64_t outputs = kind == 0 ? 1 : any_scale(t, channels / groups);
    if (kind > 0 && trial_below(t, 2))
        outputs = align_up(outputs, CORE_COUNT);
    int64_t high = up_to(t, 7), wide = trial_below(t, 2) ? high : up_to(t, 7);
    struct attrs attrs = attrs_default(OP_CONV2D);
    int64_t top = trial_below(t, high), left = trial_below(t, wide);
    attrs.window.stride = LIST(stride, stride);
    attrs.window.padding = LIST(top, left, top, left);
    attrs.window.groups = groups;
    struct shape image =
        SHAPE(1, groups * inputs, high + any_scale(t, side), wide + any_scale(t, side));
    struct node *in[] = {trial_input(t, image, -1, 1),
                         trial_weights(t, SHAPE(groups * outputs, inputs, high, wide)),
                         trial_weights(t, SHAPE(groups * outputs))};
    struct node *y = graph_add(t->graph, OP_CONV2D, in, 2 + (size_t)trial_below(t, 2), &attrs);
    trial_output(t, trial_below(t, 3) ? y : make_unary(t->graph, OP_TANH, y));
    return t;
}

struct seen {
    int narrow_sparse, buffered, near_kernel_memory, pages;
};

/* As a loader would: from the words. */
static void check_words(struct trial *t, const struct chip *chip, struct seen *seen)
{
    const struct model *model = &trial_plan(t, &(struct pass_options){.target = chip})->model;
    for (size_t p = 0; p < model_main(model)->program_count; p++) {
        const struct program *program = &model_main(model)->programs[p];
        size_t count = program->stream.task_count;
        int64_t slot_bytes[SLOT_COUNT];
        program_slot_bytes(model, program, slot_bytes);
        const struct task *tasks = tasks_decode(t->arena, chip, &program->stream, &t->f->diag);
        if (!tasks || !tasks_check(chip, tasks, count, slot_bytes, &t->f->diag) ||
            !tasks_check_lessons(chip, tasks, count, &t->f->diag))
            fail_msg("%s: %s", chip->name, t->f->messages);
        seen->pages += program->stream.size > TASK_PAGE_BYTES;
        for (const struct task *task = tasks; task < tasks + count; task++) {
            const struct port *result = &task->ports[PORT_RESULT];
            seen->narrow_sparse +=
                task->ne.sparse && !task->ne.small_source && !task->ne.group_log2;
            seen->buffered += task->kernel.bound && result->dma.enabled && !result->l2.unbuffered;
            seen->near_kernel_memory += task->ne.sparse &&
                                        task->out_height * task->out_width > BATCH_PIXELS &&
                                        task->kernel.cores[0].size > KERNEL_MEMORY_BYTES * 3 / 4;
        }
    }
}

static uint64_t seed_count(uint64_t usual)
{
    const char *asked = getenv("ANECC_SEEDS");
    return asked ? strtoull(asked, NULL, 10) : usual;
}

static void large_layers_break_no_rule(void **state)
{
    struct seen seen = {0};
    for (uint64_t seed = 1; seed <= seed_count(150); seed++) {
        struct trial *t =
            seed % 3 ? random_layer(*state, seed, 2048, 40) : random_layer(*state, seed, 128, 320);
        for (size_t i = 0; i < chip_count(); i++)
            check_words(t, chip_at(i), &seen);
        arena_destroy(t->arena);
    }
    assert_true(seen.narrow_sparse > 0);
    assert_true(seen.buffered > 0);
    assert_true(seen.near_kernel_memory > 0);
    assert_true(seen.pages > 0);
}

static void small_layers_also_give_their_result(void **state)
{
    for (uint64_t seed = 1; seed <= seed_count(40); seed++) {
        struct trial *t = random_layer(*state, seed, 40, 60);
        trial_check(t, 0.01);
        arena_destroy(t->arena);
    }
}

/* Its last tile is at most 8 by 8, but shares weights that are not laid out for that mode. */
static void a_narrow_strided_image_is_tiled_in_one_mode(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.stride = LIST(2, 2);
    attrs.window.groups = 4096;
    struct node *in[] = {trial_input(t, SHAPE(1, 4096, 21, 15), -1, 1),
                         trial_weights(t, SHAPE(4096, 1, 3, 3))};
    trial_output(t, graph_add(t->graph, OP_CONV2D, in, 2, &attrs));
    trial_check(t, 0.003);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(large_layers_break_no_rule),
        TEST(small_layers_also_give_their_result),
        TEST(a_narrow_strided_image_is_tiled_in_one_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
