#include "testsuite/common/trial.h"

#include <math.h>
#include <stdio.h>

#include "codegen/hwx.h"
#include "ir/evaluate.h"
#include "runtime/ane_rt.h"
#include "support/fp16.h"

struct trial *trial_begin(struct fixture *f, uint64_t seed)
{
    struct arena *arena = arena_child(f->arena);
    struct trial *t = NEW(arena, struct trial);
    *t = (struct trial){
        .f = f, .arena = arena, .graph = graph_create(arena, &f->diag), .seed = seed};
    return t;
}

int64_t trial_below(struct trial *t, int64_t limit)
{
    return (int64_t)(random_next(&t->seed) % (uint64_t)limit);
}

struct node *trial_input(struct trial *t, struct shape shape, double low, double high)
{
    const struct layer *layer = t->graph->layer;
    graph_begin_layer(t->graph, arena_printf(t->arena, "x%zu", t->input_count), NULL);
    struct node *input = graph_input(t->graph, shape);
    t->graph->layer = layer;
    float *values = NEW_ARRAY(t->arena, float, shape_elements(shape));
    for (int64_t i = 0; i < shape_elements(shape); i++)
        values[i] =
            (float)fp16_round(low + (high - low) * (double)trial_below(t, 1 << 20) * 0x1p-20);
    PUSH(t->arena, t->inputs, t->input_count, values);
    return input;
}

struct node *trial_weights(struct trial *t, struct shape shape)
{
    struct source source = {
        .kind = SOURCE_RANDOM, .dtype = DTYPE_F32, .fd = -1, .seed = random_next(&t->seed) >> 32};
    return graph_constant(t->graph, shape, &source);
}

void trial_output(struct trial *t, struct node *node)
{
    if (!graph_output(t->graph, arena_printf(t->arena, "y%zu", t->graph->output_count), node))
        fail_msg("%s", t->f->messages);
}

static void give_up(const struct trial *t, const char *reason)
{
    (void)fputs(graph_print(t->graph), stderr);
    fail_msg("%s", reason);
}

struct plan *trial_plan(struct trial *t, const struct pass_options *options)
{
    t->log = (struct pass_log){0};
    struct graph *lowered = passes_run(t->graph, options, NULL, &t->log);
    struct plan *plan = lowered ? plan_create(lowered, options->target, false) : NULL;
    if (!plan)
        give_up(t, t->f->messages);
    return plan;
}

static void close_model(void *model)
{
    ane_close(model);
}

void trial_run(struct trial *t, const struct pass_options *options)
{
    struct arena *arena = arena_child(t->arena);
    struct diag *diag = &t->f->diag;
    const char *path = fixture_path(t->f, "trial.hwx");
    struct output *output = output_open(arena, path, diag);
    if (!write_hwx(arena, trial_plan(t, options), output, &(struct write_options){.threads = 1},
                   diag) ||
        !output_commit(output, diag))
        give_up(t, t->f->messages);

    ane_options settings = {sizeof settings, .device = "emulator", .threads = 1,
                            .find_overflow = 1};
    ane_model *model;
    int failed = ane_open(path, &settings, &model);
    arena_defer(arena, close_model, model);
    assert_int_equal(remove(path), 0); /* replacing a file can wait for the disk */
    for (size_t i = 0; !failed && i < t->input_count; i++) {
        const ane_tensor *input = ane_find_input(model, arena_printf(arena, "x%zu", i));
        failed = !input || ane_write_float(model, input, t->inputs[i], input->count);
    }
    failed = failed || ane_run(model);
    t->results = NEW_ARRAY(t->arena, float *, t->graph->output_count);
    for (size_t i = 0; !failed && i < t->graph->output_count; i++) {
        size_t count = (size_t)shape_elements(t->graph->outputs[i].node->shape);
        t->results[i] = NEW_ARRAY(t->arena, float, count);
        failed = ane_read_float(model, ane_find_output(model, t->graph->outputs[i].name),
                                t->results[i], count);
    }
    if (failed)
        give_up(t, arena_printf(arena, "%s: %s", options->target->name, ane_error(model)));
    const char *overflow = ane_first_overflow(model);
    t->first_overflow = overflow ? arena_strdup(t->arena, overflow) : NULL;
    arena_destroy(arena);
}

void trial_compare(const struct trial *t, bool by_rows, double share, double allowance)
{
    struct arena *arena = arena_child(t->arena);
    struct evaluator *reference = evaluator_create(arena, t->graph);
    assert_true(reference && evaluator_run(reference, (const float *const *)t->inputs, 0));
    for (size_t i = 0; i < t->graph->output_count; i++) {
        const struct node *node = t->graph->outputs[i].node;
        const float *wanted = evaluator_value(reference, node);
        int64_t count = shape_elements(node->shape);
        int64_t run = by_rows ? node->shape.dim[node->shape.rank - 1] : count;
        for (int64_t start = 0; start < count; start += run) {
            double largest = 0;
            for (int64_t j = start; j < start + run; j++)
                largest = fmax(largest, fabsf(wanted[j]));
            for (int64_t j = start; j < start + run; j++)
                if (!(fabsf(t->results[i][j] - wanted[j]) <= share * largest + allowance))
                    give_up(t, arena_printf(arena, "output %zu, element %lld: %g, not %g", i,
                                            (long long)j, t->results[i][j], wanted[j]));
        }
    }
    arena_destroy(arena);
}

static void check_targets(struct trial *t, bool by_rows, double share)
{
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        trial_run(t, &(struct pass_options){.target = chip});
        /* Rounding alone can be off by the least denormal. */
        trial_compare(t, by_rows, share, share > 0 ? 0x1p-24 : 0);
    }
}

void trial_check(struct trial *t, double share)
{
    check_targets(t, false, share);
}

void trial_check_rows(struct trial *t, double share)
{
    check_targets(t, true, share);
}
