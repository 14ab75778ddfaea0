/* The Core ML back end: packages, from which Apple's compiler makes the tasks. */
#include "codegen/coreml/coreml.h"

#include <math.h>

#include "driver/backends/backend.h"
#include "driver/format.h"
#include "support/text.h"
#include "support/utf8.h"

enum { MOST_NOTES_IN_BRIEF = 6 };

static bool plan_packages(struct artifact *a, struct graph *graph, const struct chip *target)
{
    (void)target;
    struct coreml_plan *plan =
        coreml_plan_create(a->arena, graph, a->path, a->options->package_bytes, a->diag);
    for (size_t i = 0; plan && i < plan->package_count; i++) {
        const struct mil *program = plan->packages[i].program;
        paths_add(a->arena, &a->files, plan->packages[i].path);
        for (size_t j = 0; j < program->rounded_count; j++)
            PUSH(a->arena, a->rounded, a->rounded_count, program->rounded[j]);
    }
    a->state = plan;
    return plan != NULL;
}

static void summarize_rounding(struct text *text, const struct artifact *a)
{
    const char *worst = NULL;
    double most = 0;
    for (size_t i = 0; i < a->rounded_count; i++) {
        const struct rounding_loss *loss = a->rounded[i].weight->loss;
        if (loss->errors > most * loss->weights) {
            most = loss->errors / loss->weights;
            worst = a->rounded[i].name;
        }
    }
    if (worst)
        text_printf(text, "the worst rounding error is %.2f%%, in %s\n", 100 * sqrt(most),
                    quote_plain(a->arena, worst));
}

static const char *summarize(const struct artifact *a, const struct pass_log *log)
{
    const struct coreml_plan *plan = a->state;
    struct text text = {.arena = a->arena};
    size_t count = log->note_count;
    size_t shown =
        a->options->verbose || count <= MOST_NOTES_IN_BRIEF ? count : MOST_NOTES_IN_BRIEF;
    text_printf(&text, "%s rewritten by the alias pass\n",
                format_count(a->arena, (int64_t)count, "layer"));
    for (size_t i = 0; i < shown; i++)
        text_printf(&text, "  %s: %s\n", quote_plain(a->arena, log->notes[i].layer->name),
                    log->notes[i].text);
    if (shown < count)
        text_printf(&text, "  and %zu more (-v lists them)\n", count - shown);
    for (const struct package *p = plan->packages; p < plan->packages + plan->package_count; p++)
        text_printf(&text, "%s: %zu Core ML operations, %.1f MB of weights\n",
                    quote_plain(a->arena, p->path), p->program->operation_count,
                    (double)package_weight_bytes(p) / 1e6);
    summarize_rounding(&text, a);
    for (size_t i = 0; i < plan->note_count; i++)
        text_printf(&text, "%s\n", quote_plain(a->arena, plan->notes[i]));
    if (a->options->report)
        text_printf(&text, "The report estimates anecc's own tasks; Core ML chooses its own.\n");
    return text.data;
}

static bool write_packages(const struct artifact *a)
{
    return coreml_write(a->arena, a->state, a->write, a->diag);
}

const struct backend coreml_backend = {
    .suffix = ".mlpackage",
    .writes_folders = true,
    .own_work = WORK_LEGALIZE | WORK_TILE | WORK_LAY_OUT,
    .alias = ALIAS_SPLIT_INPUT,
    .plan = plan_packages,
    .summary = summarize,
    .write = write_packages,
};
