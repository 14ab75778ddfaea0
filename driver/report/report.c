/* Prices a plan layer by layer, with the alias pass and without, and prints the summary. */
#include "driver/report/report.h"
#include "driver/report/figures.h"

#include <inttypes.h>
#include <string.h>

#include "driver/format.h"
#include "support/map.h"
#include "support/text.h"

enum { SHORT_SUMMARY_LAYERS = 6 };

const char *alias_fix_name(enum alias_fix alias)
{
    static const char *const names[] = {[ALIAS_SPLIT] = "split",
                                        [ALIAS_SPLIT_INPUT] = "split-input",
                                        [ALIAS_PAD] = "pad",
                                        [ALIAS_OFF] = "off"};
    return names[alias];
}

/* Names may repeat, so `rows` is keyed by the layer's address. */
static struct report_layer *find_row(struct report *report, struct address_map *rows,
                                     const struct layer *layer, const char *name)
{
    struct report_layer *row = address_map_get(rows, layer);
    if (!row) {
        row = &report->layers[report->layer_count++];
        row->name = name;
        address_map_set(rows, layer, row);
    }
    return row;
}

static struct cost price_plan(struct report *report, struct address_map *rows,
                              const struct plan *plan, const struct chip *target, bool is_unfixed)
{
    const struct model *model = &plan->model;
    const struct entry *entry = model_main(model);
    struct report_layer **row_of =
        NEW_ARRAY(report->arena, struct report_layer *, model->layer_count);
    struct cost total = {0};
    if (!is_unfixed)
        report->row_of = row_of;
    for (size_t p = 0; p < entry->program_count; p++) {
        const struct program *program = &entry->programs[p];
        total.total_us += cost_constant(target, COST_DISPATCH_US)->value;
        for (size_t t = 0; t < program->stream.task_count; t++) {
            size_t layer = program->origins[t].layer;
            if (!row_of[layer])
                row_of[layer] =
                    find_row(report, rows, plan->layers[layer], model->layer_names[layer]);
            struct report_layer *row = row_of[layer];
            struct cost cost = task_cost(target, &plan->programs[p].tasks[t]);
            cost_add(&total, &cost);
            cost_add(is_unfixed ? &row->unfixed : &row->cost, &cost);
            if (!is_unfixed && program->origins[t].evidence == EVIDENCE_INFERRED) {
                row->inferred_tasks++;
                report->inferred_tasks++;
            }
        }
    }
    return total;
}

struct report *report_reprice(const struct report *report,
                              const struct cost_constant costs[COST_CONSTANT_COUNT])
{
    struct arena *arena = report->arena;
    struct chip target = *report->model->target;
    target.costs = costs;
    struct report *other = NEW(arena, struct report);
    *other = (struct report){arena, report->plan, report->model,
                             .layers = NEW_ARRAY(arena, struct report_layer, report->layer_count)};
    struct address_map rows = {.arena = arena};
    other->cost = price_plan(other, &rows, report->plan, &target, false);
    return other;
}

/* A prompt that fills the context is taken in chunks, and its last token by a step. */
static void price_prompt(struct report *report)
{
    const struct model *model = report->model;
    const struct entry *prefill = model_prefill(model);
    double step_us = report->cost.total_us;
    report->first_token_us = (double)model->context * step_us;
    if (!prefill)
        return;
    for (size_t i = model_main(model)->program_count; i < model_program_count(model); i++)
        report->chunk_us += program_cost(model->target, report->plan->programs[i].tasks,
                                         model_program(model, i)->stream.task_count)
                                .total_us;
    int64_t chunks = (model->context - 1) / prefill->rows,
            left = (model->context - 1) % prefill->rows;
    report->first_token_us =
        (double)(chunks + (left > 1)) * report->chunk_us + (left == 1 ? 2 : 1) * step_us;
}

static int64_t device_bytes(const struct model *model)
{
    int64_t bytes = 0, scratch = 0;
    for (size_t i = 0; i < model_program_count(model); i++) {
        const struct program *program = model_program(model, i);
        bytes += (int64_t)program->stream.size + (program->borrows ? 0 : program->constant_bytes);
        scratch = max64(scratch, program->scratch_bytes);
    }
    for (size_t i = 0; i < model->surface_count; i++)
        bytes += model->surfaces[i].bytes;
    return bytes + scratch;
}

static void list_host_work(struct report *report)
{
    struct arena *arena = report->arena;
    const struct model *model = report->model;
    const struct entry *entry = model_main(model);
    int64_t by_token = 0, by_position = 0, stored = 0;
    for (size_t i = 0; i < entry->lookup_count; i++) {
        const struct lookup *l = &entry->lookups[i];
        int64_t bytes = 2 * l->count * l->rows;
        if (l->key == LOOKUP_BY_INPUT)
            PUSH(arena, report->host_work, report->host_work_count,
                 arena_printf(arena, "look up the ids '%s' in the table of '%s' (%s)",
                              quote_plain(arena, model->tensors[l->input].name),
                              quote_plain(arena, l->name), format_bytes(arena, (double)bytes)));
        else
            *(l->key == LOOKUP_BY_POSITION ? &by_position : &by_token) += bytes;
    }
    for (size_t i = 0; i < entry->store_count; i++)
        stored += 2 * entry->stores[i].count;

    const struct {
        const char *work;
        int64_t bytes;
    } steps[] = {
        {"look up the token's embedding", by_token},
        {"look up the position's rope and mask rows", by_position},
        {"store the keys and values in the cache", stored},
        {"choose the next token from the logits", 2 * model->vocabulary},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].bytes > 0)
            PUSH(arena, report->host_work, report->host_work_count,
                 arena_printf(arena, "%s (%s)", steps[i].work,
                              format_bytes(arena, (double)steps[i].bytes)));
}

static void list_caveats(struct report *report)
{
    struct arena *arena = report->arena;
    if (!report->model->target->has_notch && report->unfixed.tasks_in_notch > 0)
        PUSH(arena, report->caveats, report->caveat_count,
             arena_printf(arena,
                          "this chip is not known to have the notch, so no gain is claimed for it; "
                          "see --target %s",
                          chip_with_notch()->name));
    if (report->plan->no_prefill)
        PUSH(arena, report->caveats, report->caveat_count,
             arena_printf(arena,
                          "there is no prefill, so a prompt is taken one token at a time: %s",
                          quote_plain(arena, report->plan->no_prefill)));
    if (report->device_bytes > ADDRESS_WINDOW_BYTES)
        PUSH(arena, report->caveats, report->caveat_count,
             arena_printf(arena,
                          "the estimate assumes resident weights, but %s does not fit the %s "
                          "address window: programs are loaded in turn, which is slower",
                          format_bytes(arena, (double)report->device_bytes),
                          format_bytes(arena, ADDRESS_WINDOW_BYTES)));
}

struct report *report_create(struct arena *arena, const struct plan *plan,
                             const struct plan *unfixed, const struct pass_log *log,
                             enum alias_fix alias)
{
    size_t note_count = log ? log->note_count : 0;
    struct report *report = NEW(arena, struct report);
    *report = (struct report){
        .arena = arena,
        .plan = plan,
        .model = &plan->model,
        .name = plan->model.name ? plan->model.name : "model",
        .alias = alias,
        .device_bytes = device_bytes(&plan->model),
        .layers = NEW_ARRAY(arena, struct report_layer,
                            plan->model.layer_count + unfixed->model.layer_count + note_count),
    };
    struct address_map rows = {.arena = arena};
    report->cost = price_plan(report, &rows, plan, plan->model.target, false);
    report->unfixed = price_plan(report, &rows, unfixed, plan->model.target, true);
    for (size_t i = 0; i < note_count; i++) {
        const struct rewrite_note *note = &log->notes[i];
        struct report_layer *row = find_row(report, &rows, note->layer, note->layer->name);
        if (!row->rewrite)
            row->rewrite = note->text;
        else if (!strstr(row->rewrite, note->text))
            row->rewrite = arena_printf(arena, "%s; %s", row->rewrite, note->text);
    }
    report_find_formats(report);
    price_prompt(report);
    list_host_work(report);
    list_caveats(report);
    return report;
}

/* Layers that the pass rewrote, and those that are in the notch still. */
static void summarise_layers(struct text *out, const struct report *report, bool verbose)
{
    int64_t rewritten = 0, left = 0, listed = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct report_layer *layer = &report->layers[i];
        rewritten += layer->rewrite != NULL;
        left += layer->cost.tasks_in_notch > 0;
        if (!layer->rewrite && layer->cost.tasks_in_notch == 0)
            continue;
        if (++listed > SHORT_SUMMARY_LAYERS && !verbose)
            continue;
        text_printf(out, "  %s: ", quote_plain(out->arena, layer->name));
        if (layer->rewrite)
            text_printf(out, "%s\n", quote_plain(out->arena, layer->rewrite));
        else
            text_printf(out, "%s a core, left in the DMA notch\n",
                        format_bytes(out->arena, (double)layer->cost.core_bytes));
    }
    if (listed > SHORT_SUMMARY_LAYERS && !verbose)
        text_printf(out, "  and %" PRId64 " more (-v lists them)\n", listed - SHORT_SUMMARY_LAYERS);
    text_printf(out, "%s rewritten by --alias %s; %s in the DMA notch\n",
                format_count(out->arena, rewritten, "layer"), alias_fix_name(report->alias),
                left > 0 ? format_count(out->arena, left, "layer") : "none");
}

static const char *time_and_rate(const struct report *report, double microseconds)
{
    const char *time = format_time(report->arena, microseconds);
    if (report->model->context == 0)
        return time;
    return arena_printf(report->arena, "%s (%.2f tok/s)", time, 1e6 / microseconds);
}

char *report_summary(const struct report *report, bool verbose)
{
    struct arena *arena = report->arena;
    const struct model *model = report->model;
    struct text out = {.arena = arena};
    text_printf(&out, "%s for %s: %s, %s, %s of weights streamed %s\n",
                quote_plain(arena, report->name), model->target->name,
                format_count(arena, (int64_t)model_main(model)->program_count, "program"),
                format_count(arena, report->cost.tasks, "task"),
                format_bytes(arena, report->cost.weight_bytes),
                model->context > 0 ? "a token" : "a run");
    summarise_formats(&out, report);
    summarise_layers(&out, report, verbose);
    text_printf(&out, "estimated time: %s", time_and_rate(report, report->cost.total_us));
    if (report->alias != ALIAS_OFF)
        text_printf(&out, " with the pass, %s without",
                    time_and_rate(report, report->unfixed.total_us));
    text_printf(&out, "\n");
    if (model->context > 0)
        text_printf(&out,
                    "estimated time to the first token: %s after a prompt of %" PRId64
                    ", taken %" PRId64 " at a time\n",
                    format_time(arena, report->first_token_us), model->context,
                    model->entries[model->entry_count - 1].rows);
    for (size_t i = 0; i < report->caveat_count; i++)
        text_printf(&out, "note: %s\n", report->caveats[i]);
    for (size_t i = 0; verbose && i < report->host_work_count; i++)
        text_printf(&out, "on the host: %s\n", report->host_work[i]);
    if (verbose)
        text_printf(&out, "evidence: %" PRId64 " of the tasks recorded, %" PRId64 " inferred\n",
                    report->cost.tasks - report->inferred_tasks, report->inferred_tasks);
    return out.data;
}
