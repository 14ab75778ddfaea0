/* The stages of scheduling, in order. */
#include "codegen/schedule/schedule.h"

#include "codegen/imitations.h"
#include "codegen/schedule/l2.h"
#include "codegen/schedule/liveness.h"
#include "codegen/schedule/order.h"
#include "codegen/schedule/park.h"
#include "codegen/schedule/partition.h"
#include "codegen/schedule/scratch.h"
#include "hw/evidence.h"
#include "hw/order_rules.h"

static bool finish_program(const struct step_list *list, const struct model *model,
                           struct program *program, struct task *tasks, bool serial)
{
    const struct chip *target = list->target;
    size_t count = program->stream.task_count;
    int64_t slot_bytes[SLOT_COUNT];
    program_slot_bytes(model, program, slot_bytes);
    int64_t mapped_bytes = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        mapped_bytes += slot_bytes[slot];
    if (mapped_bytes > ADDRESS_WINDOW_BYTES)
        return diag_error(list->diag, list->layers[program->origins[0].layer].loc,
                          "the tensors that are alive from here on take %.1f GiB; the engine can "
                          "address 3.5 GiB",
                          (double)mapped_bytes / GIB);

    uint32_t free_slot = target->first_surface_slot;
    while (free_slot < SLOT_COUNT && program->slots[free_slot] != NO_SURFACE)
        free_slot++;
    if (!tasks_order(list->arena, target, tasks, count, serial, list->diag))
        return false;
    tasks_complete(target, tasks, count);
    for (size_t i = 0; i < count; i++)
        program->origins[i].evidence = task_evidence(target, &tasks[i]);
    return tasks_check(target, tasks, count, slot_bytes, list->diag) &&
           tasks_check_lessons(target, tasks, count, list->diag) &&
           tasks_check_order(list->arena, target, tasks, count, list->diag) &&
           tasks_encode_beside(list->arena, target, tasks, count, free_slot, &program->stream,
                               list->diag);
}

struct program_plan *schedule_steps(const struct step_list *list, struct model *model,
                                    const struct program_plan *earlier, bool serial)
{
    struct entry *entry = &model->entries[model->entry_count - 1];
    find_lives(list);
    const struct step_range *ranges = partition_steps(list, model, earlier);
    for (size_t i = 0; i < entry->program_count; i++)
        l2_allocate(list, ranges[i]);
    scratch_allocate(list);
    int64_t carried_bytes = scratch_carried_end(list, ranges);

    size_t first = model_program_count(model) - entry->program_count;
    struct program_plan *plans =
        NEW_ARRAY(list->arena, struct program_plan, first + entry->program_count);
    for (size_t i = 0; i < first; i++)
        plans[i] = earlier[i];
    struct binder *binder = binder_create(list);
    for (size_t i = 0; i < entry->program_count; i++) {
        struct program *program = &entry->programs[i];
        program->scratch_bytes = scratch_end(list, ranges[i]);
        size_t count = 0;
        struct step **steps = park_sources(list, ranges[i], &count);
        size_t owner = program->borrows ? program->lender : i;
        struct task *tasks = plans[first + i].tasks =
            bind_program(binder, steps, count, program, model_program(model, owner), &plans[owner]);
        imitate_opening_spill(list->target, steps, tasks, program, carried_bytes);
        if (!finish_program(list, model, program, tasks, serial))
            return NULL;
    }
    for (struct program *p = entry->programs; p < entry->programs + entry->program_count; p++)
        if (p->borrows) /* a later borrower may have added to them */
            p->constant_bytes = model_program(model, p->lender)->constant_bytes;
    return plans;
}
