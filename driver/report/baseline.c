/* Compares a compile with the JSON report of an earlier one. */
#include "driver/report/figures.h"
#include "driver/report/report.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "driver/format.h"
#include "support/map.h"
#include "support/text.h"
#include "support/text_file.h"

enum { MAX_BASELINE_BYTES = 128 << 20, MAX_LAYERS_NAMED = 10 };
/* A time that has been through a report has lost up to half of this. */
#define TIME_STEP_US 1e-3
#define CONSTANT_STEP 1e-2 /* and a constant of the cost model, of this */

static void release_json(void *json)
{
    json_decref(json);
}

static bool has_time(const json_t *object)
{
    const json_t *time = json_object_get(object, "estimate_us");
    return json_is_number(time) && json_number_value(time) >= 0;
}

static double time_of(const json_t *object)
{
    return json_number_value(json_object_get(object, "estimate_us"));
}

static const char *string_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *find_lack(const json_t *root)
{
    if (!string_of(root, "target"))
        return "a 'target'";
    if (!has_time(root) || time_of(root) < TIME_STEP_US)
        return "a positive 'estimate_us'";
    const json_t *layers = json_object_get(root, "layers");
    if (!json_is_array(layers))
        return "a list of 'layers'";
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!string_of(json_array_get(layers, i), "name") || !has_time(json_array_get(layers, i)))
            return "a 'name' and an 'estimate_us' in every layer";
    return NULL;
}

static const json_t *read_baseline(struct arena *arena, const char *path, struct diag *diag)
{
    const char *text = text_file_read(arena, path, MAX_BASELINE_BYTES, NULL, diag);
    if (!text)
        return NULL;
    json_error_t error;
    json_t *root = json_loads(text, JSON_DECODE_INT_AS_REAL, &error);
    if (!root && error.line < 0)
        arena_exhausted(arena);
    if (!root) {
        struct loc loc = {.file = path, .line = error.line, .column = error.column};
        diag_error(diag, &loc, "the baseline is not a JSON report: %s",
                   quote_plain(arena, error.text));
        return NULL;
    }
    arena_defer(arena, release_json, root);
    if (!find_lack(root))
        return root;
    diag_error(diag, IN_FILE(path), "the baseline is not a report of anecc's: it needs %s",
               find_lack(root));
    return NULL;
}

/* Layers of one name count as one, since nothing else tells them apart between two compiles. */
struct change {
    const char *name;
    size_t order;
    double old_us, new_us;
    bool existed, in_notch;
};

static struct change *list_changes(const struct report *report, const json_t *baseline,
                                   size_t *count)
{
    struct arena *arena = report->arena;
    struct change *changes = NEW_ARRAY(arena, struct change, report->layer_count);
    struct names by_name = {.arena = arena};
    *count = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct report_layer *layer = &report->layers[i];
        const char *name = quote_plain(arena, layer->name);
        struct change *change = names_get(&by_name, name);
        if (!change) {
            change = &changes[(*count)++];
            *change = (struct change){.name = name, .order = i};
            names_set(&by_name, name, change);
        }
        change->new_us += layer->cost.total_us;
        change->in_notch |= layer->cost.tasks_in_notch > 0;
    }
    const json_t *layers = json_object_get(baseline, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        struct change *change = names_get(&by_name, quote_plain(arena, string_of(layer, "name")));
        if (change) {
            change->old_us += time_of(layer);
            change->existed = true;
        }
    }
    return changes;
}

static double loss_us(const struct change *change)
{
    return change->new_us - change->old_us;
}

static int by_falling_loss(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (loss_us(a) != loss_us(b))
        return loss_us(a) < loss_us(b) ? 1 : -1;
    return (a->order > b->order) - (a->order < b->order);
}

static void name_slower_layers(struct text *out, const struct report *report,
                               const json_t *baseline)
{
    size_t count, slower = 0;
    struct change *changes = list_changes(report, baseline, &count);
    qsort(changes, count, sizeof *changes, by_falling_loss);
    /* The margin covers the rounding of many layers of one name. */
    while (slower < count && loss_us(&changes[slower]) > changes[slower].old_us * TIME_STEP_US)
        slower++;
    for (size_t i = 0; i < slower && i < MAX_LAYERS_NAMED; i++)
        text_printf(out, "\n  %s: %s, %s%s%s", changes[i].name,
                    format_time(out->arena, changes[i].new_us), changes[i].existed ? "was " : "new",
                    changes[i].existed ? format_time(out->arena, changes[i].old_us) : "",
                    changes[i].in_notch ? " (in the DMA notch)" : "");
    if (slower > MAX_LAYERS_NAMED)
        text_printf(out, "\n  and %zu more", slower - MAX_LAYERS_NAMED);
    if (slower == 0)
        text_printf(
            out, "\n  no layer is slower; the rest is the dispatch of %s",
            format_count(out->arena, (int64_t)model_main(report->model)->program_count, "program"));
}

/* Estimates compare only under one cost model, so a baseline's own constants are used. */
static const struct report *price_as_baseline(const struct report *report, const json_t *baseline,
                                              const char *path, struct diag *diag)
{
    struct cost_constant costs[COST_CONSTANT_COUNT];
    struct text changed = {.arena = report->arena};
    for (enum cost_constant_index i = 0; i < COST_CONSTANT_COUNT; i++) {
        costs[i] = *cost_constant(report->model->target, i);
        const json_t *constant =
            json_object_get(json_object_get(baseline, "cost_model"), cost_constant_name(i));
        double value = json_number_value(json_object_get(constant, "value"));
        if (value < CONSTANT_STEP || fabs(value - costs[i].value) < CONSTANT_STEP / 2)
            continue;
        text_printf(&changed, "%s%s %g, not %g", changed.data ? "; " : "", cost_constant_name(i),
                    value, costs[i].value);
        costs[i].value = value;
    }
    if (!changed.data)
        return report;
    diag_warning(diag, IN_FILE(path),
                 "the baseline has another cost model (%s), so this compile is compared under that "
                 "one; write the baseline again with --report",
                 changed.data);
    return report_reprice(report, costs);
}

bool report_check_baseline(const struct report *report, const char *path, double tolerance,
                           struct diag *diag)
{
    struct arena *arena = report->arena;
    const json_t *baseline = read_baseline(arena, path, diag);
    if (!baseline)
        return false;
    const char *target = string_of(baseline, "target");
    if (chip_find(target) != report->model->target)
        return diag_error(diag, IN_FILE(path), "the baseline is for target '%s', not '%s'",
                          quote_plain(arena, target), report->model->target->name);
    report = price_as_baseline(report, baseline, path, diag);
    double old_us = time_of(baseline), new_us = report->cost.total_us;
    if (new_us <= old_us * (1 + tolerance) + TIME_STEP_US)
        return true;

    struct text layers = {.arena = arena};
    name_slower_layers(&layers, report, baseline);
    return diag_error(
        diag, IN_FILE(path),
        "the estimate, %s, is %.1f%% worse than the baseline's %s; %.1f%% is allowed%s",
        format_time(arena, new_us), 100 * (new_us / old_us - 1), format_time(arena, old_us),
        100 * tolerance, layers.data);
}
