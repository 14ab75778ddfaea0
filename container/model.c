/* What follows from a model: strides, a program's slots, rules and constants, and one program as a
 * model by itself. */
#include "container/model.h"

#include <string.h>

#include "hw/order_rules.h"
#include "support/file.h"

struct entry *model_add_entry(struct arena *arena, struct model *model, const char *name)
{
    PUSH(arena, model->entries, model->entry_count, (struct entry){.name = name, .rows = 1});
    return &model->entries[model->entry_count - 1];
}

size_t model_program_count(const struct model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->entry_count; i++)
        count += model->entries[i].program_count;
    return count;
}

struct program *model_program(const struct model *model, size_t index)
{
    const struct entry *entry = model->entries;
    for (; index >= entry->program_count; entry++)
        index -= entry->program_count;
    return &entry->programs[index];
}

void surface_strides(const struct surface *surface, int64_t strides[4])
{
    strides[3] = 2;
    strides[2] = align_up(2 * surface->shape[3], DMA_ALIGNMENT);
    strides[1] = strides[2] * surface->shape[2];
    strides[0] = strides[1] * surface->shape[1];
}

void program_slot_bytes(const struct model *model, const struct program *program,
                        int64_t slot_bytes[SLOT_COUNT])
{
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        size_t surface = program->slots[slot];
        slot_bytes[slot] = surface == NO_SURFACE ? 0 : model->surfaces[surface].bytes;
    }
    slot_bytes[SLOT_TASKS] = (int64_t)program->stream.size;
    slot_bytes[SLOT_CONSTANTS] = program->constant_bytes;
    slot_bytes[SLOT_SCRATCH] = program->scratch_bytes;
}

struct order_check {
    struct arena *arena;
    const struct chip *target;
    const struct task *tasks;
    size_t count;
    struct diag *diag;
};

static bool run_order_check(void *context)
{
    const struct order_check *c = context;
    return tasks_check_order(c->arena, c->target, c->tasks, c->count, c->diag);
}

static bool is_ordered(const struct chip *target, const struct task *tasks, size_t count,
                       struct diag *diag)
{
    struct order_check check = {arena_create(), target, tasks, count, diag};
    bool ordered = check.arena ? arena_try(check.arena, diag, run_order_check, &check)
                               : diag_error(diag, NULL, "out of memory");
    arena_destroy(check.arena);
    return ordered;
}

/* Apple's own files are not refused on our reading of the waits. */
bool program_check(const struct model *model, const struct program *program,
                   const struct task *tasks, struct diag *diag)
{
    size_t count = program->stream.task_count;
    int64_t slot_bytes[SLOT_COUNT];
    program_slot_bytes(model, program, slot_bytes);
    return tasks_check(model->target, tasks, count, slot_bytes, diag) &&
           (model->version < 2 || tasks_check_lessons(model->target, tasks, count, diag)) &&
           (model->version == 0 || is_ordered(model->target, tasks, count, diag));
}

int program_read_constants(const struct program *program, int fd, void *to, int64_t offset,
                           int64_t bytes)
{
    int error = file_read_at(fd, to, (size_t)bytes, program->constants_offset + offset);
    for (size_t i = 0; !error && i < program->patch_count; i++) {
        const struct patch *patch = &program->patches[i];
        int64_t start = max64(offset, patch->offset);
        int64_t end = min64(offset + bytes, patch->offset + patch->bytes);
        if (start < end)
            memcpy((uint8_t *)to + (start - offset), patch->data + (start - patch->offset),
                   (size_t)(end - start));
    }
    return error;
}

static void keep_own_layers(struct arena *arena, const struct model *whole, struct model *part)
{
    struct program *program = model_main(part)->programs;
    size_t count = program->stream.task_count;
    size_t *places = NEW_ARRAY(arena, size_t, whole->layer_count); /* from 1 */
    program->origins = arena_copy(arena, program->origins, count * sizeof *program->origins);
    for (size_t i = 0; i < count; i++) {
        size_t layer = program->origins[i].layer;
        if (!places[layer]) {
            PUSH(arena, part->layer_names, part->layer_count, whole->layer_names[layer]);
            places[layer] = part->layer_count;
        }
        program->origins[i].layer = places[layer] - 1;
    }
}

struct model *model_of_program(struct arena *arena, const struct model *model, size_t index)
{
    struct model *part = NEW(arena, struct model);
    struct program *program = arena_copy(arena, model_program(model, index), sizeof *program);
    program->borrows = false;
    *part = (struct model){.target = model->target, .name = model->name};
    struct entry *entry = model_add_entry(arena, part, MAIN_ENTRY);
    entry->programs = program;
    entry->program_count = 1;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        size_t surface = program->slots[slot];
        if (surface == NO_SURFACE)
            continue;
        struct model_tensor tensor = {.name = model->surfaces[surface].name, .rank = 4};
        for (size_t i = 0; i < model->tensor_count; i++)
            if (model->tensors[i].surface == surface)
                tensor = model->tensors[i];
        tensor.surface = program->slots[slot] = part->surface_count;
        PUSH(arena, part->tensors, part->tensor_count, tensor);
        PUSH(arena, part->surfaces, part->surface_count, model->surfaces[surface]);
    }
    if (program->origins)
        keep_own_layers(arena, model, part);
    return part;
}
