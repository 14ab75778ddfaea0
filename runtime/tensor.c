/* Inputs and outputs: dense arrays to and from the device's padded rows. */
#include <math.h>

#include "runtime/runtime.h"
#include "support/fp16.h"
#include "support/text.h"

void tensors_describe(ane_model *model)
{
    const struct model *file = model->file;
    model->filled = NEW_ARRAY(model->arena, bool, file->surface_count);
    model->ids = NEW_ARRAY(model->arena, int64_t *, file->tensor_count);
    model->tensors = NEW_ARRAY(model->arena, ane_tensor, file->tensor_count);
    for (size_t i = 0; i < file->tensor_count; i++) {
        const struct model_tensor *stored = &file->tensors[i];
        const struct surface *surface = &file->surfaces[stored->surface];
        const int64_t *shape = model_tensor_shape(file, stored);
        int64_t strides[4];
        surface_strides(surface, strides);
        ane_tensor *tensor = &model->tensors[i];
        *tensor = (ane_tensor){
            .name = stored->name,
            .role = surface->role == ROLE_INPUT ? ANE_INPUT : ANE_OUTPUT,
            .is_mask = stored->is_mask,
            .rank = stored->rank,
            .count = 1,
            .row_stride = (size_t)(stored->is_dense ? shape[3] : strides[2] / strides[3]),
        };
        for (int axis = 0; axis < stored->rank; axis++) {
            tensor->shape[axis] = shape[4 - stored->rank + axis];
            tensor->count *= (size_t)tensor->shape[axis];
        }
    }
}

static size_t surface_of(const ane_model *model, const ane_tensor *tensor)
{
    return model->file->tensors[tensor - model->tensors].surface;
}

uint16_t *tensor_memory(const ane_model *model, const ane_tensor *tensor)
{
    return (void *)model->surfaces[surface_of(model, tensor)].memory;
}

bool tensors_check_inputs(ane_model *model)
{
    for (size_t i = 0; i < model->file->tensor_count; i++) {
        const ane_tensor *tensor = &model->tensors[i];
        if (tensor->role == ANE_INPUT && !model->filled[surface_of(model, tensor)])
            return diag_error(&model->diag, NULL, "input '%s' was never written", tensor->name);
    }
    return true;
}

size_t ane_tensor_count(const ane_model *model)
{
    return runtime_is_open(model) ? model->file->tensor_count : 0;
}

const ane_tensor *ane_tensor_at(const ane_model *model, size_t index)
{
    return index < ane_tensor_count(model) ? &model->tensors[index] : NULL;
}

static const ane_tensor *find(ane_model *model, const char *name, ane_role role)
{
    if (!runtime_is_open(model))
        return NULL;
    struct suggestion suggestion = {.wanted = name ? name : ""};
    for (size_t i = 0; i < model->file->tensor_count; i++) {
        if (model->tensors[i].role != role)
            continue;
        if (strcmp(model->tensors[i].name, suggestion.wanted) == 0)
            return &model->tensors[i];
        suggestion_offer(&suggestion, model->tensors[i].name);
    }
    runtime_fail(model, "%s has no %s named '%s'", model->path,
                 role == ANE_INPUT ? "input" : "output", suggestion.wanted);
    if (suggestion.best)
        runtime_fail(model, "%s; did you mean '%s'?", model->error, suggestion.best);
    return NULL;
}

const ane_tensor *ane_find_input(ane_model *model, const char *name)
{
    return find(model, name, ANE_INPUT);
}

const ane_tensor *ane_find_output(ane_model *model, const char *name)
{
    return find(model, name, ANE_OUTPUT);
}

static int check_owner(ane_model *model, const ane_tensor *tensor)
{
    if (!runtime_is_open(model))
        return -1;
    if (!tensor)
        return model->error[0] ? -1 : runtime_fail(model, "no tensor was given");
    for (size_t i = 0; i < model->file->tensor_count; i++)
        if (tensor == &model->tensors[i])
            return 0;
    return runtime_fail(model, "the tensor does not belong to %s", model->path);
}

static int check_array(ane_model *model, const ane_tensor *tensor, const void *array, size_t count)
{
    if (check_owner(model, tensor) != 0)
        return -1;
    if (!array || count != tensor->count)
        return runtime_fail(model, "'%s' has %zu elements, but the array has %zu", tensor->name,
                            tensor->count, array ? count : 0);
    return 0;
}

static void warn_of_changes(ane_model *model, const ane_tensor *tensor, size_t saturated,
                            size_t nans)
{
    model->diag.errors = 0;
    if (saturated && !tensor->is_mask && !tensor->id_limit)
        diag_warning(&model->diag, NULL, "input '%s': %zu %s beyond fp16 saturated at +-65504",
                     tensor->name, saturated, saturated == 1 ? "value" : "values");
    if (nans)
        diag_warning(&model->diag, NULL, "input '%s': %zu %s NaN, which the engine does not keep",
                     tensor->name, nans, nans == 1 ? "value is" : "values are");
}

/* The caller's array: one of these is set. */
struct given {
    const uint16_t *halves;
    const float *floats;
    const int64_t *integers;
};

static double given_at(struct given given, size_t i)
{
    if (given.integers)
        return (double)given.integers[i];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): check_array has seen the array */
    return given.floats ? given.floats[i] : fp16_to_float(given.halves[i]);
}

static int keep_ids(ane_model *model, const ane_tensor *tensor, struct given given)
{
    for (size_t i = 0; i < tensor->count; i++) {
        double id = given_at(given, i);
        if (!(id >= 0 && id < (double)tensor->id_limit && id == floor(id)))
            return runtime_fail(model,
                                "input '%s' takes ids from 0 to %lld, but element %zu is %.15g",
                                tensor->name, (long long)tensor->id_limit - 1, i, id);
    }
    for (size_t i = 0; i < tensor->count; i++)
        model->ids[tensor - model->tensors][i] = (int64_t)given_at(given, i);
    return 0;
}

static int write_tensor(ane_model *model, const ane_tensor *tensor, struct given given)
{
    if (tensor->role != ANE_INPUT)
        return runtime_fail(model, "'%s' is an output, and cannot be written", tensor->name);
    if (tensor->id_limit && keep_ids(model, tensor, given) != 0)
        return -1;
    size_t width = (size_t)tensor->shape[tensor->rank - 1];
    size_t saturated = 0;
    size_t nans = 0;
    uint16_t *row = tensor_memory(model, tensor);
    for (size_t i = 0; i < tensor->count; row += tensor->row_stride) {
        for (size_t x = 0; x < width; x++, i++) {
            uint16_t half =
                given.halves ? given.halves[i] : fp16_from_float((float)given_at(given, i));
            bool infinite = (half & ~FP16_SIGN) == FP16_INFINITY;
            saturated += infinite;
            nans += !infinite && !fp16_is_finite(half);
            row[x] = (uint16_t)(half - infinite); /* the largest finite value comes just before */
        }
    }
    model->filled[surface_of(model, tensor)] = true;
    warn_of_changes(model, tensor, saturated, nans);
    return 0;
}

int ane_write_fp16(ane_model *model, const ane_tensor *tensor, const uint16_t *halves, size_t count)
{
    return check_array(model, tensor, halves, count)
               ? -1
               : write_tensor(model, tensor, (struct given){.halves = halves});
}

int ane_write_float(ane_model *model, const ane_tensor *tensor, const float *values, size_t count)
{
    return check_array(model, tensor, values, count)
               ? -1
               : write_tensor(model, tensor, (struct given){.floats = values});
}

int ane_write_int64(ane_model *model, const ane_tensor *tensor, const int64_t *values, size_t count)
{
    return check_array(model, tensor, values, count)
               ? -1
               : write_tensor(model, tensor, (struct given){.integers = values});
}

/* To `halves`, or else to `values`. */
static int read_tensor(ane_model *model, const ane_tensor *tensor, uint16_t *halves, float *values)
{
    if (tensor->role == ANE_OUTPUT && !model->has_results)
        return runtime_fail(model, "'%s' has no value until the model has run", tensor->name);
    size_t width = (size_t)tensor->shape[tensor->rank - 1];
    const uint16_t *row = tensor_memory(model, tensor);
    const int64_t *ids = model->ids[tensor - model->tensors];
    for (size_t i = 0; i < tensor->count; i += width, row += tensor->row_stride) {
        if (halves)
            memcpy(halves + i, row, width * sizeof *row);
        else
            for (size_t x = 0; x < width; x++)
                values[i + x] = ids ? (float)ids[i + x] : fp16_to_float(row[x]);
    }
    return 0;
}

int ane_read_fp16(ane_model *model, const ane_tensor *tensor, uint16_t *halves, size_t count)
{
    return check_array(model, tensor, halves, count) ? -1
                                                     : read_tensor(model, tensor, halves, NULL);
}

int ane_read_float(ane_model *model, const ane_tensor *tensor, float *values, size_t count)
{
    return check_array(model, tensor, values, count) ? -1
                                                     : read_tensor(model, tensor, NULL, values);
}

uint16_t *ane_map(ane_model *model, const ane_tensor *tensor)
{
    if (check_owner(model, tensor) != 0)
        return NULL;
    if (tensor->id_limit) {
        runtime_fail(model, "'%s' holds ids, which stay on the host: use ane_write_int64",
                     tensor->name);
        return NULL;
    }
    model->filled[surface_of(model, tensor)] = true;
    return tensor_memory(model, tensor);
}
