/* Puts a plan through the loader's own checks, and words their refusals for the model's author. */
#include "driver/loadable.h"

#include <inttypes.h>

#include "driver/format.h"
#include "frontend/frontend.h"
#include "passes/passes.h"
#include "runtime/abi_firmware.h"
#include "runtime/abi_submit.h"
#include "runtime/window.h"

enum { MOST_GUESSES = 6 };

/* Only its sizes and limits are asked for, so it has no driver behind it. */
static const struct device *device_for(struct arena *arena, const struct chip *target)
{
    if (target->launch.driver == DRIVER_ABI_FIRMWARE)
        return firmware_device_create(arena, (struct device){0}, target, NULL);
    return &submit_device_create(arena, (struct device){0}, target, NULL)->device;
}

/* Bytes past the window or the largest buffer, or less than 1 if the model fits. */
static int64_t excess_of(struct arena *arena, const struct model *model)
{
    const struct device *device = device_for(arena, model->target);
    struct window_need need = window_need(arena, device, model);
    return max64(need.least - ADDRESS_WINDOW_BYTES,
                 need.buffer_bytes - device->limits.buffer_bytes);
}

/* The same for a decoder with that context. */
static int64_t excess_at(struct arena *arena, const struct recipe *recipe, int64_t context)
{
    struct arena *work = arena_child(arena);
    struct diag unheard = {0};
    struct frontend_options reading = *recipe->reading;
    reading.context = context;
    struct frontend_result source = {0};
    struct pass_options passes = *recipe->passes;
    passes.prefill = 0; /* it gives way to the context */
    const struct graph *graph = frontend_read(work, recipe->input, &reading, &source, &unheard)
                                    ? passes_run(source.graph, &passes, NULL, &(struct pass_log){0})
                                    : NULL;
    const struct plan *plan =
        graph ? plan_create(graph, recipe->passes->target, recipe->serial) : NULL;
    int64_t excess = plan ? excess_of(work, &plan->model) : ADDRESS_WINDOW_BYTES;
    arena_destroy(work);
    return excess;
}

/* 0 if none fits. Every trial is a whole plan, but the need is nearly linear in the context, so
 * interpolation takes few. Bisection finishes where it is not. */
static int64_t largest_context(struct arena *arena, const struct recipe *recipe, int64_t high,
                               int64_t high_excess)
{
    int64_t low = 1, low_excess = high > low ? excess_at(arena, recipe, low) : high_excess;
    if (low_excess > 0)
        return 0;
    for (int trial = 0; high - low > 1; trial++) {
        int64_t step = trial < MOST_GUESSES
                           ? (high - low) * -low_excess / (high_excess - low_excess)
                           : (high - low) / 2;
        int64_t context = low + max64(step, 1), excess = excess_at(arena, recipe, context);
        *(excess > 0 ? &high : &low) = context;
        *(excess > 0 ? &high_excess : &low_excess) = excess;
    }
    return low;
}

/* There is no need to interpolate from, and plans this large take seconds, so it only halves. */
void suggest_context(struct arena *arena, int64_t context, const struct recipe *recipe,
                     struct diag *diag)
{
    if (context <= 1 || excess_at(arena, recipe, 1) > 0)
        return;
    int64_t fitting = context / 2;
    while (fitting > 1 && excess_at(arena, recipe, fitting) > 0)
        fitting /= 2;
    diag_note(diag, NULL, "a context of %" PRId64 " fits", fitting);
}

bool fits_the_window(struct arena *arena, const struct plan *plan)
{
    return excess_of(arena, &plan->model) <= 0 &&
           model_program_count(&plan->model) <=
               device_for(arena, plan->model.target)->limits.programs;
}

bool check_loadable(struct arena *arena, const struct plan *plan, const struct recipe *recipe,
                    struct diag *diag)
{
    const struct model *model = &plan->model;
    const struct device *device = device_for(arena, model->target);
    struct window_need need = window_need(arena, device, model);
    int64_t excess = excess_of(arena, model);
    int64_t fitting = excess > 0 ? largest_context(arena, recipe, model->context, excess) : 0;
    if (need.least <= ADDRESS_WINDOW_BYTES) {
        if (window_admits(device, model, &need, recipe->input, diag))
            return model_check_unwritten(arena, model, recipe->input, diag);
        if (fitting)
            diag_note(diag, NULL, "the largest context that fits is %" PRId64, fitting);
        return false;
    }

    const char *sizes = arena_printf(
        arena, "(%s) and its %s (%s) exceed the device's address window of %s",
        format_bytes(arena, (double)need.data),
        device->limits.keeps_programs ? "weights, which this chip's driver must hold all at once"
                                      : "largest program",
        format_bytes(arena, (double)need.largest),
        format_bytes(arena, (double)ADDRESS_WINDOW_BYTES));
    if (!fitting)
        return diag_error(diag, IN_FILE(recipe->input), "the model could not run: its tensors %s",
                          sizes);
    return diag_error(diag, IN_FILE(recipe->input),
                      "the largest context that fits is %" PRId64 ": at %" PRId64
                      ", the model's cache and tensors %s",
                      fitting, model->context, sizes);
}
