/* A real engine against the emulator, on the same program and inputs. */
#include "driver/anerun/anerun.h"

#include <stdio.h>
#include <string.h>

#include "driver/format.h"

static float *read_values(struct session *s, ane_model *model, size_t index)
{
    const ane_tensor *tensor = ane_tensor_at(model, index);
    float *values = NEW_ARRAY(s->arena, float, tensor ? tensor->count : 0);
    if (tensor && ane_read_float(model, tensor, values, tensor->count) == 0)
        return values;
    model_failed(s, model);
    return NULL;
}

static bool copy_input(struct session *s, ane_model *emulated, size_t index)
{
    const float *values = read_values(s, s->model, index);
    size_t count = ane_tensor_at(s->model, index)->count;
    return values &&
           (ane_write_float(emulated, ane_tensor_at(emulated, index), values, count) == 0 ||
            model_failed(s, emulated));
}

static bool compare_output(struct session *s, ane_model *emulated, size_t index)
{
    const ane_tensor *tensor = ane_tensor_at(s->model, index);
    const float *got = read_values(s, s->model, index);
    const float *expected = read_values(s, emulated, index);
    if (!got || !expected)
        return false;

    /* The order of a chip's additions is not published, so the last bits may differ; a wrong
     * descriptor is off by far more. */
    struct gap gap = measure_gap(got, expected, tensor->count);
    printf("%s: %zu of %zu values identical", quote_plain(s->arena, tensor->name), gap.identical,
           tensor->count);
    if (gap.identical < tensor->count)
        printf("; worst at %zu: engine %.5g, emulator %.5g, largest value %.5g", gap.worst,
               got[gap.worst], expected[gap.worst], gap.largest);
    printf("\n");
    return flush_results(s) &&
           (gap_is_tolerated(s, gap) ||
            diag_error(&s->diag, NULL,
                       "'%s' differs from the emulator's by more than %g%% of its largest value",
                       tensor->name, s->request.tolerance_percent));
}

static ane_model *open_emulator(struct session *s)
{
    if (strcmp(ane_device(s->model), "emulator") != 0)
        return open_model(s, "emulator");
    diag_error(&s->diag, NULL, "--compare needs a real engine, and there is none in use");
    return NULL;
}

static bool compare_outputs(struct session *s, ane_model *emulated)
{
    bool agree = true;
    for (size_t i = 0; i < ane_tensor_count(s->model); i++)
        if (ane_tensor_at(s->model, i)->role == ANE_OUTPUT)
            agree = compare_output(s, emulated, i) && agree;
    return agree;
}

bool run_and_compare(struct session *s)
{
    ane_model *emulated = open_emulator(s);
    if (!emulated)
        return false;
    for (size_t i = 0; i < ane_tensor_count(s->model); i++)
        if (ane_tensor_at(s->model, i)->role == ANE_INPUT && !copy_input(s, emulated, i))
            return false;

    /* The emulator goes first: a program that it faults on never reaches the chip. */
    if (ane_run(emulated) != 0)
        return diag_error(&s->diag, NULL, "on the emulator: %s", ane_error(emulated));
    if (ane_run(s->model) != 0)
        return model_failed(s, s->model);
    return compare_outputs(s, emulated);
}

bool decode_and_compare(struct session *s)
{
    ane_model *emulated = open_emulator(s);
    bool agree = emulated != NULL;
    for (size_t i = 0; agree && i < s->request.token_count; i++) {
        if (ane_decode(emulated, s->request.tokens[i]) != 0)
            return diag_error(&s->diag, NULL, "on the emulator: %s", ane_error(emulated));
        if (ane_decode(s->model, s->request.tokens[i]) != 0)
            return model_failed(s, s->model);
        agree = compare_outputs(s, emulated) && !interrupt_was_caught();
    }
    return agree;
}
