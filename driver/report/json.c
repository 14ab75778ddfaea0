/* The report as JSON. Jansson writes the values; each member, and each layer, gets a line of its
 * own, so that two reports can be compared as text. */
#include "driver/report/figures.h"
#include "driver/report/report.h"

#include "driver/json.h"
#include "support/text.h"

enum { TIME_DECIMALS = 3, RATE_DECIMALS = 3, CONSTANT_DECIMALS = 2, ERROR_DECIMALS = 6 };

static void add(struct arena *arena, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        arena_exhausted(arena);
}

static void release_json(void *json)
{
    json_decref(json);
}

static json_t *create_object(struct arena *arena)
{
    json_t *object = json_object();
    arena_defer(arena, release_json, object);
    return object;
}

/* The members that the whole model and each layer have in common. */
static void add_costs(struct arena *arena, json_t *to, const struct cost *cost,
                      const struct cost *unfixed, int64_t inferred_tasks)
{
    add(arena, to, "tasks", json_integer(cost->tasks));
    add(arena, to, "estimate_us", json_rounded(cost->total_us, TIME_DECIMALS));
    add(arena, to, "estimate_us_unfixed", json_rounded(unfixed->total_us, TIME_DECIMALS));
    add(arena, to, "weight_bytes", json_rounded(cost->weight_bytes, 0));
    add(arena, to, "activation_bytes", json_rounded(cost->activation_bytes, 0));
    add(arena, to, "operations", json_rounded(cost->operations, 0));
    add(arena, to, "tasks_unfixed", json_integer(unfixed->tasks));
    add(arena, to, "tasks_in_notch", json_integer(cost->tasks_in_notch));
    add(arena, to, "tasks_inferred", json_integer(inferred_tasks));
    add(arena, to, "evidence", json_string(inferred_tasks > 0 ? "inferred" : "recorded"));
}

static void put_totals(struct text *out, const struct report *report)
{
    struct arena *arena = out->arena;
    const struct model *model = report->model;
    json_t *to = create_object(arena);
    add(arena, to, "report_version", json_integer(1));
    add(arena, to, "name", json_name(arena, report->name));
    add(arena, to, "target", json_string(model->target->name));
    add(arena, to, "target_has_notch", json_boolean(model->target->has_notch));
    add(arena, to, "alias", json_string(alias_fix_name(report->alias)));
    add(arena, to, "programs", json_integer((json_int_t)model_main(model)->program_count));
    add_costs(arena, to, &report->cost, &report->unfixed, report->inferred_tasks);
    if (model->context > 0) {
        add(arena, to, "context", json_integer(model->context));
        add(arena, to, "prefill",
            json_integer(model_prefill(model) ? model_prefill(model)->rows : 0));
        add(arena, to, "prefill_us", json_rounded(report->chunk_us, TIME_DECIMALS));
        add(arena, to, "first_token_us", json_rounded(report->first_token_us, TIME_DECIMALS));
        add(arena, to, "estimate_tokens_per_s",
            json_rounded(1e6 / report->cost.total_us, RATE_DECIMALS));
        add(arena, to, "estimate_tokens_per_s_unfixed",
            json_rounded(1e6 / report->unfixed.total_us, RATE_DECIMALS));
    }
    add(arena, to, "device_bytes", json_integer(report->device_bytes));
    add(arena, to, "weights_resident", json_boolean(report->device_bytes <= ADDRESS_WINDOW_BYTES));
    add(arena, to, "roofline_ops_per_byte", json_rounded(roofline_ridge(model->target), 0));
    for (void *at = json_object_iter(to); at; at = json_object_iter_next(to, at))
        text_printf(out, "  \"%s\": %s,\n", json_object_iter_key(at),
                    json_text(arena, json_incref(json_object_iter_value(at))));
}

static void put_strings(struct text *out, const char *key, const char **strings, size_t count)
{
    text_printf(out, "  \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        text_printf(out, "%s\n    %s", i > 0 ? "," : "",
                    json_text(out->arena, json_name(out->arena, strings[i])));
    text_printf(out, "%s],\n", count > 0 ? "\n  " : "");
}

static void put_constants(struct text *out, const struct chip *target)
{
    text_printf(out, "  \"cost_model\": {");
    for (enum cost_constant_index i = 0; i < COST_CONSTANT_COUNT; i++) {
        json_t *member = json_pack("{s: {s: o, s: s}}", cost_constant_name(i), "value",
                                   json_rounded(cost_constant(target, i)->value, CONSTANT_DECIMALS),
                                   "source", cost_constant(target, i)->source);
        text_printf(out, "%s\n    %s", i > 0 ? "," : "", json_contents(out->arena, member));
    }
    text_printf(out, "\n  },\n");
}

/* A model may have many thousands, so each is built in an arena of its own. */
static void put_layer(struct text *out, const struct report *report,
                      const struct report_layer *layer)
{
    struct arena *arena = arena_child(out->arena);
    json_t *to = create_object(arena);
    add(arena, to, "name", json_name(arena, layer->name));
    add(arena, to, "in_notch", json_boolean(layer->unfixed.tasks_in_notch > 0));
    add_costs(arena, to, &layer->cost, &layer->unfixed, layer->inferred_tasks);
    add(arena, to, "core_bytes", json_integer(layer->cost.core_bytes));
    add(arena, to, "core_bytes_unfixed", json_integer(layer->unfixed.core_bytes));
    add(arena, to, "rewrite", json_name(arena, layer->rewrite));
    add(arena, to, "format", json_name(arena, layer->format));
    if (report->has_rounding && layer_is_compressed(layer))
        add(arena, to, "rounding_error", json_rounded(layer_rounding_error(layer), ERROR_DECIMALS));
    text_printf(out, "%s", json_text(arena, json_incref(to)));
    arena_destroy(arena);
}

char *report_json(const struct report *report)
{
    struct text out = {.arena = report->arena};
    text_printf(&out, "{\n");
    put_totals(&out, report);
    put_strings(&out, "host_work", report->host_work, report->host_work_count);
    put_strings(&out, "notes", report->caveats, report->caveat_count);
    put_constants(&out, report->model->target);
    text_printf(&out, "  \"layers\": [");
    for (size_t i = 0; i < report->layer_count; i++) {
        text_printf(&out, "%s\n    ", i > 0 ? "," : "");
        put_layer(&out, report, &report->layers[i]);
    }
    text_printf(&out, "\n  ]\n}\n");
    return out.data;
}
