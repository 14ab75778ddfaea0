/* Prints a model whose tasks have been decoded, as text or as JSON. */
#include "driver/anedump/dump.h"

#include <inttypes.h>

#include "driver/format.h"
#include "driver/json.h"
#include "support/text.h"

const char *task_layer(const struct model *model, size_t program, size_t task)
{
    const struct task_origin *origins = model_program(model, program)->origins;
    return origins ? model->layer_names[origins[task].layer] : NULL;
}

static const char *evidence_word(const struct model *model, size_t program, size_t task)
{
    const struct task_origin *origins = model_program(model, program)->origins;
    return origins && origins[task].evidence == EVIDENCE_INFERRED ? "inferred" : "recorded";
}

static const char *task_kind(const struct task *task)
{
    switch (task->type) {
    case TASK_NE:
        return task->ne.operation == NE_BYPASS ? "NE copy"
               : task->ne.operation == NE_MAC  ? "NE convolution"
                                               : "NE";
    case TASK_PE_POOL:
        return "PE pool";
    case TASK_PE_UNARY:
        return "PE unary";
    case TASK_PE_BINARY:
        return "PE binary";
    case TASK_PE_GAIN_OFFSET:
        return "PE gain and offset";
    case TASK_PE_REDUCE:
        return "PE reduction";
    case TASK_PE_BINARY_REDUCE:
        return "PE binary and reduction";
    default:
        return "unknown";
    }
}

static const char *role_name(const struct surface *surface)
{
    return surface->is_cache ? "cache" : surface->role == ROLE_INPUT ? "input" : "output";
}

/* The last `rank` of the surface's four sizes. */
static const char *shape_text(struct arena *arena, const int64_t *dims, int rank)
{
    struct text text = {.arena = arena};
    for (int axis = 4 - rank; axis < 4; axis++)
        text_printf(&text, "%s%" PRId64, text.length ? ", " : "", dims[axis]);
    return arena_printf(arena, "[%s]", text.length ? text.data : "");
}

static struct cost cost_of(const struct dump *dump, size_t program)
{
    return program_cost(dump->model->target, dump->tasks[program],
                        model_program(dump->model, program)->stream.task_count);
}

/* Of the main entry point. */
static struct cost total_cost(const struct dump *dump)
{
    struct cost total = {0};
    for (size_t i = 0; i < model_main(dump->model)->program_count; i++) {
        struct cost cost = cost_of(dump, i);
        cost_add(&total, &cost);
    }
    return total;
}

/* Text leaves out what is zero, which is most of a task on some chips. */
static void print_register(void *stream, const struct register_view *view)
{
    bool is_zero = view->word == 0;
    for (size_t i = 0; i < view->field_count; i++)
        is_zero &= view->fields[i].value == 0;
    if (is_zero)
        return;
    fprintf(stream, view->in_header ? "    h%-4" PRIu32 : "    %05" PRIx32, view->address);
    fprintf(stream, "  %08" PRIx32 " ", view->word);
    for (size_t i = 0; i < view->field_count; i++)
        if (view->fields[i].value != 0)
            fprintf(stream, " %s=%s", view->fields[i].name, view->fields[i].text);
    fputc('\n', stream);
}

/* With the slot that the file has for the constants. */
static void walk_task(const struct dump *dump, size_t program, size_t index,
                      void (*visit)(void *, const struct register_view *), void *context)
{
    struct task task = dump->tasks[program][index];
    task_move_slot(&task, SLOT_CONSTANTS,
                   model_program(dump->model, program)->stream.constants_slot);
    task_walk(dump->model->target, &task, visit, context);
}

static void print_task(const struct dump *dump, struct arena *arena, size_t program, size_t index)
{
    const struct task *task = &dump->tasks[program][index];
    const char *layer = task_layer(dump->model, program, index);
    struct cost cost = task_cost(dump->model->target, task);
    fprintf(dump->out, "  task %zu: %s", index, task_kind(task));
    if (layer)
        fprintf(dump->out, ", layer '%s', %s", quote_plain(arena, layer),
                evidence_word(dump->model, program, index));
    if (cost.core_bytes > 0)
        fprintf(dump->out, ", %" PRId64 " bytes a core%s", cost.core_bytes,
                cost.tasks_in_notch ? " (in the DMA notch)" : "");
    fprintf(dump->out, ", estimated %s\n", format_time(arena, cost.total_us));
    if (!dump->brief)
        walk_task(dump, program, index, print_register, dump->out);
}

/* Gives each task an arena of its own, so that memory does not grow with the output. */
static void for_each_task(const struct dump *dump, size_t program,
                          void (*print)(const struct dump *, struct arena *, size_t, size_t))
{
    size_t count = model_program(dump->model, program)->stream.task_count;
    for (size_t i = 0; i < count && !ferror(dump->out); i++) {
        struct arena *arena = arena_child(dump->arena);
        print(dump, arena, program, i);
        arena_destroy(arena);
    }
}

static void print_program(const struct dump *dump, size_t index)
{
    struct arena *arena = dump->arena;
    const struct program *program = model_program(dump->model, index);
    fprintf(dump->out,
            "\nprogram %zu: %s, %" PRId64 " bytes of constants, %" PRId64 " of scratch\n", index,
            format_count(arena, (int64_t)program->stream.task_count, "task"),
            program->constant_bytes, program->scratch_bytes);
    if (program->borrows)
        fprintf(dump->out, "  of prefill, with the constants of program %zu\n", program->lender);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (program->slots[slot] == NO_SURFACE)
            continue;
        const struct surface *surface = &dump->model->surfaces[program->slots[slot]];
        fprintf(dump->out, "  slot %d: %s '%s' %s, %" PRId64 " bytes\n", slot, role_name(surface),
                quote_plain(arena, surface->name), shape_text(arena, surface->shape, 4),
                surface->bytes);
    }
    for_each_task(dump, index, print_task);
}

void dump_text(const struct dump *dump)
{
    struct arena *arena = dump->arena;
    const struct model *model = dump->model;
    const struct entry *entry = model_main(model);
    fprintf(dump->out, "target %s (%s), %s\n", model->target->name, model->target->chip_name,
            format_count(arena, (int64_t)model_program_count(model), "program"));
    for (size_t i = 0; i < model->tensor_count; i++) {
        const struct model_tensor *tensor = &model->tensors[i];
        const struct surface *surface = &model->surfaces[tensor->surface];
        fprintf(dump->out, "%s '%s' %s\n", role_name(surface), quote_plain(arena, tensor->name),
                shape_text(arena, model_tensor_shape(model, tensor), tensor->rank));
    }
    if (model->context > 0)
        fprintf(dump->out, "decoder: context %" PRId64 ", vocabulary %" PRId64 "\n", model->context,
                model->vocabulary);
    if (model_prefill(model))
        fprintf(dump->out, "prefill: %" PRId64 " tokens at a time\n", model_prefill(model)->rows);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every model has a main entry point */
    for (size_t i = 0; i < entry->lookup_count; i++)
        fprintf(dump->out, "host: look up %s of '%s' by %s\n",
                format_count(arena, entry->lookups[i].count, "value"),
                quote_plain(arena, entry->lookups[i].name),
                (const char *[]){"token", "position", "id"}[entry->lookups[i].key]);
    if (entry->store_count > 0)
        fprintf(dump->out, "host: %s to the cache\n",
                format_count(arena, (int64_t)entry->store_count, "store"));
    for (size_t i = 0; i < model_program_count(model); i++)
        print_program(dump, i);
    for (size_t i = 0; i < dump->hash_count; i++)
        fprintf(dump->out, "%sweights of %s '%s': %s\n", i ? "" : "\n", dump->hashes[i].kind,
                quote_plain(arena, dump->hashes[i].name), dump->hashes[i].digits);

    struct cost total = total_cost(dump);
    fprintf(dump->out, "\nestimate: %s on %s for %s, %s of weights and %s of activations\n",
            format_time(arena, total.total_us), model->target->name,
            format_count(arena, total.tasks, "task"), format_bytes(arena, total.weight_bytes),
            format_bytes(arena, total.activation_bytes));
}

/* JSON goes out a task at a time, and with a line for each register, slot and tensor. So Jansson
 * writes those, and the lists around them are written here. */

static void put_item(const struct dump *dump, size_t index, int indent, const char *text)
{
    fprintf(dump->out, "%s\n%*s%s", index > 0 ? "," : "", indent, "", text);
}

static json_t *shape_json(const int64_t *dims, int rank)
{
    json_t *shape = json_array();
    for (int axis = 4 - rank; axis < 4; axis++) {
        if (json_array_append_new(shape, json_integer(dims[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

struct register_list {
    const struct dump *dump;
    struct arena *arena;
    size_t count;
};

static void put_register(void *context, const struct register_view *view)
{
    struct register_list *list = context;
    json_t *fields = json_object();
    int failed = 0;
    for (size_t i = 0; i < view->field_count; i++)
        failed |=
            json_object_set_new(fields, view->fields[i].name, json_integer(view->fields[i].value));
    json_t *item =
        json_pack("{s: I, s: I, s: o}", view->in_header ? "header" : "address",
                  (json_int_t)view->address, "word", (json_int_t)view->word, "fields", fields);
    const char *text = json_text(list->arena, item);
    if (failed)
        arena_exhausted(list->arena);
    put_item(list->dump, list->count++, 8, text);
}

static const char *cost_members(struct arena *arena, struct cost cost)
{
    return json_contents(arena, json_pack("{s: o, s: o, s: o, s: I, s: b}", "estimate_us",
                                          json_rounded(cost.total_us, 3), "weight_bytes",
                                          json_rounded(cost.weight_bytes, 0), "activation_bytes",
                                          json_rounded(cost.activation_bytes, 0), "core_bytes",
                                          (json_int_t)cost.core_bytes, "in_notch",
                                          cost.tasks_in_notch > 0));
}

static void put_task(const struct dump *dump, struct arena *arena, size_t program, size_t index)
{
    const struct task *task = &dump->tasks[program][index];
    json_t *origin = json_pack("{s: s, s: o, s: s}", "kind", task_kind(task), "layer",
                               json_name(arena, task_layer(dump->model, program, index)),
                               "evidence", evidence_word(dump->model, program, index));
    put_item(dump, index, 6, "{");
    fprintf(dump->out, "%s, ", json_contents(arena, origin));
    fputs(cost_members(arena, task_cost(dump->model->target, task)), dump->out);
    if (!dump->brief) {
        fputs(", \"registers\": [", dump->out);
        walk_task(dump, program, index, put_register, &(struct register_list){dump, arena, 0});
        fputc(']', dump->out);
    }
    fputc('}', dump->out);
}

static void put_program(const struct dump *dump, size_t index)
{
    struct arena *arena = dump->arena;
    const struct program *program = model_program(dump->model, index);
    json_t *sizes = json_pack("{s: I, s: I}", "constant_bytes", (json_int_t)program->constant_bytes,
                              "scratch_bytes", (json_int_t)program->scratch_bytes);
    put_item(dump, index, 4, "{");
    fprintf(dump->out, "%s, ", json_contents(arena, sizes));
    if (program->borrows)
        fprintf(dump->out, "\"entry\": \"" PREFILL_ENTRY "\", \"constants_of\": %zu, ",
                program->lender);
    fprintf(dump->out, "%s, \"slots\": [", cost_members(arena, cost_of(dump, index)));
    size_t bound = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (program->slots[slot] == NO_SURFACE)
            continue;
        const struct surface *surface = &dump->model->surfaces[program->slots[slot]];
        json_t *item =
            json_pack("{s: i, s: o, s: s, s: o, s: I}", "slot", slot, "name",
                      json_name(arena, surface->name), "role", role_name(surface), "shape",
                      shape_json(surface->shape, 4), "bytes", (json_int_t)surface->bytes);
        put_item(dump, bound++, 6, json_text(arena, item));
    }
    fputs("], \"tasks\": [", dump->out);
    for_each_task(dump, index, put_task);
    fputs("]}", dump->out);
}

void dump_json(const struct dump *dump)
{
    struct arena *arena = dump->arena;
    const struct model *model = dump->model;
    json_t *chip =
        json_pack("{s: s, s: s}", "target", model->target->name, "chip", model->target->chip_name);
    fprintf(dump->out, "{\n  %s,\n  ", json_contents(arena, chip));
    if (model->context > 0) {
        json_t *decoder =
            json_pack("{s: I, s: I, s: I}", "context", (json_int_t)model->context, "prefill",
                      (json_int_t)(model_prefill(model) ? model_prefill(model)->rows : 0),
                      "vocabulary", (json_int_t)model->vocabulary);
        fprintf(dump->out, "%s,\n  ", json_contents(arena, decoder));
    }
    fputs(cost_members(arena, total_cost(dump)), dump->out);
    if (dump->checked) {
        fputs(",\n  \"findings\": [", dump->out);
        for (size_t i = 0; i < dump->finding_count; i++)
            put_item(dump, i, 4, json_text(arena, json_name(arena, dump->findings[i])));
        fputc(']', dump->out);
    }
    if (dump->hashed) {
        fputs(",\n  \"hashes\": [", dump->out);
        for (size_t i = 0; i < dump->hash_count; i++) {
            const struct weight_hash *hash = &dump->hashes[i];
            json_t *item = json_pack("{s: o, s: s}", hash->kind, json_name(arena, hash->name),
                                     "hash", hash->digits);
            put_item(dump, i, 4, json_text(arena, item));
        }
        fputc(']', dump->out);
    }
    fputs(",\n  \"tensors\": [", dump->out);
    for (size_t i = 0; i < model->tensor_count; i++) {
        const struct model_tensor *tensor = &model->tensors[i];
        const struct surface *surface = &model->surfaces[tensor->surface];
        json_t *item = json_pack("{s: o, s: s, s: o}", "name", json_name(arena, tensor->name),
                                 "role", role_name(surface), "shape",
                                 shape_json(model_tensor_shape(model, tensor), tensor->rank));
        put_item(dump, i, 4, json_text(arena, item));
    }
    fputs("],\n  \"programs\": [", dump->out);
    for (size_t i = 0; i < model_program_count(model); i++)
        put_program(dump, i);
    fputs("]\n}\n", dump->out);
}
