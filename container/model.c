/* Reads a model from its file, which is one of Apple's containers, one of ours with an index for
 * its note, or an index followed by containers and tables. Checks everything that the runtime
 * will use as an index or an offset. */
#include "container/model.h"

#include <inttypes.h>
#include <string.h>

#include "container/index.h"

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

static void keep_own_layers(struct arena *arena, const struct model *whole, struct model *part)
{
    struct program *program = part->programs;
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
    struct program *program = arena_copy(arena, &model->programs[index], sizeof *program);
    *part = (struct model){
        .target = model->target, .name = model->name, .programs = program, .program_count = 1};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        size_t surface = program->slots[slot];
        if (surface == NO_SURFACE)
            continue;
        struct tensor tensor = {.name = model->surfaces[surface].name, .rank = 4};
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

static bool damaged(const struct input_file *file, const char *what)
{
    return input_error(file, "damaged index: %s", what);
}

static bool surface_is_sound(const struct surface *surface)
{
    int64_t bytes = 1;
    for (int axis = 3; axis >= 0; axis--) {
        int64_t extent = surface->shape[axis];
        if (extent < 1 || extent > INT32_MAX)
            return false;
        bytes *= axis == 3 ? align_up(2 * extent, DMA_ALIGNMENT) : extent;
        if (bytes > ADDRESS_WINDOW_BYTES)
            return false;
    }
    return bytes <= surface->bytes && surface->bytes <= ADDRESS_WINDOW_BYTES;
}

static bool check_plain(const struct input_file *file, const struct container_tensor *tensor)
{
    const char *name = tensor->surface.name;
    if (tensor->element_type != ELEMENT_FP16)
        return input_error(file, "tensor '%s' has element type %" PRIu32 "; only fp16 is supported",
                           name, tensor->element_type);
    if (!surface_is_sound(&tensor->surface))
        return input_error(file, "damaged program: tensor '%s' has an impossible shape", name);
    int64_t strides[4];
    surface_strides(&tensor->surface, strides);
    return memcmp(strides, tensor->strides, sizeof strides) == 0 ||
           input_error(file, "tensor '%s' has strides other than those of rows padded to 64 bytes",
                       name);
}

static bool model_from_apple(const struct input_file *file, const struct container *container,
                             struct model *model)
{
    model->target = container->target;
    model->name = container->procedure;
    PUSH(file->arena, model->programs, model->program_count, container->program);
    for (size_t i = 0; i < container->tensor_count; i++) {
        const struct surface *surface = &container->tensors[i].surface;
        if (!check_plain(file, &container->tensors[i]))
            return false;
        PUSH(file->arena, model->surfaces, model->surface_count, *surface);
        PUSH(file->arena, model->tensors, model->tensor_count,
             (struct tensor){.name = surface->name, .surface = i, .rank = 4});
    }
    return true;
}

/* Completes a program of the index from its container, which has to agree with it. */
static bool join_program(const struct input_file *file, const struct container *container,
                         struct model *model, struct program *program)
{
    if (model->target && model->target != container->target)
        return damaged(file, "its programs are for different chips");
    model->target = container->target;
    if (program->origins && program->stream.task_count != container->program.stream.task_count)
        return damaged(file, "it has another count of tasks than the program");
    for (size_t i = 0; program->origins && i < program->stream.task_count; i++)
        if (program->origins[i].layer >= model->layer_count)
            return damaged(file, "a task names no layer");

    struct program joined = container->program;
    joined.origins = program->origins;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        size_t index = program->slots[slot];
        if (index == NO_SURFACE && joined.slots[slot] == NO_SURFACE)
            continue;
        if (index >= model->surface_count || joined.slots[slot] == NO_SURFACE)
            return damaged(file, "it binds other slots than the program");
        const struct container_tensor *tensor = &container->tensors[joined.slots[slot]];
        const struct surface *ours = &model->surfaces[index], *theirs = &tensor->surface;
        if (!check_plain(file, tensor))
            return false;
        if (ours->bytes != theirs->bytes || ours->role != theirs->role ||
            memcmp(ours->shape, theirs->shape, sizeof ours->shape) != 0)
            return damaged(file, "it describes a tensor otherwise than the program");
        joined.slots[slot] = index;
    }
    *program = joined;
    return true;
}

static bool read_single(const struct input_file *file, struct model *model)
{
    struct container container;
    if (!container_read(file, 0, &container))
        return false;
    if (!container.note_offset)
        return model_from_apple(file, &container, model);
    int64_t index_bytes;
    if (!index_read(file, container.note_offset, model, &index_bytes))
        return false;
    if (index_bytes != container.note_bytes || model->program_count != 1)
        return damaged(file, "the note is not that of one program");
    return join_program(file, &container, model, model->programs);
}

static bool read_many(const struct input_file *file, struct model *model)
{
    int64_t end;
    if (!index_read(file, 0, model, &end))
        return false;
    if (model->program_count == 0)
        return damaged(file, "it lists no program");
    for (size_t i = 0; i < model->program_count; i++) {
        struct program *program = &model->programs[i];
        struct container container;
        if (program->file_offset < end || program->file_offset % PAGE_BYTES != 0)
            return damaged(file, "a program is out of place");
        if (!container_read(file, program->file_offset, &container) ||
            !join_program(file, &container, model, program))
            return false;
        end = program->file_offset + program->file_bytes;
    }
    return true;
}

static bool tensor_is_sound(const struct model *model, const struct tensor *tensor)
{
    if (tensor->surface >= model->surface_count || tensor->rank < 1 || tensor->rank > 4)
        return false;
    for (int axis = 0; axis < 4 - tensor->rank; axis++)
        if (model->surfaces[tensor->surface].shape[axis] != 1)
            return false;
    return true;
}

/* Whether `count` pieces of `size`, at `first` and then `step` apart, all lie in 0 to `limit`. */
static bool steps_fit(int64_t first, int64_t step, int64_t count, int64_t size, int64_t limit)
{
    int64_t last;
    if (count < 1 || size < 1 || size > limit || __builtin_mul_overflow(count - 1, step, &last) ||
        __builtin_add_overflow(last, first, &last))
        return false;
    return min64(first, last) >= 0 && max64(first, last) <= limit - size;
}

static bool halves_fit(const struct model *model, size_t surface, int64_t offset, int64_t stride,
                       int64_t count)
{
    return surface < model->surface_count && offset % 2 == 0 && stride % 2 == 0 &&
           (stride > 0 || (stride == 0 && count == 1)) &&
           steps_fit(offset, stride, count, 2, model->surfaces[surface].bytes);
}

static bool check_lookup(const struct input_file *file, const struct model *model,
                         const struct lookup *lookup)
{
    int64_t indices = lookup->by_position ? model->context : model->vocabulary;
    if (!steps_fit(lookup->start, lookup->step, indices, lookup->count, lookup->table_elements) ||
        !halves_fit(model, lookup->surface, lookup->offset, lookup->stride, lookup->count))
        return damaged(file, "a look-up lies outside its table or its surface");
    return input_holds(file, lookup->table_offset, 2 * min64(lookup->table_elements, file->bytes),
                       "a table");
}

static bool store_is_sound(const struct model *model, const struct store *store)
{
    if (!halves_fit(model, store->surface, store->from, store->stride, store->count) ||
        store->to % 2 != 0 || store->position_stride % 2 != 0)
        return false;
    int64_t span = (store->count - 1) * store->stride + 2;
    return store->positions == 0 || steps_fit(store->to, store->position_stride, store->positions,
                                              span, model->surfaces[store->surface].bytes);
}

static bool check_host_work(const struct input_file *file, const struct model *model)
{
    if (model->context < 0 || model->context > INT32_MAX || model->vocabulary < 0 ||
        model->vocabulary > INT32_MAX)
        return damaged(file, "its context or its vocabulary is impossible");
    size_t outputs = 0;
    for (size_t i = 0; i < model->tensor_count; i++)
        outputs += model->surfaces[model->tensors[i].surface].role == ROLE_OUTPUT;
    if (model->context ? outputs == 0 : model->lookup_count + model->store_count > 0)
        return damaged(file, "it is only part of a decoder");
    for (size_t i = 0; i < model->lookup_count; i++)
        if (!check_lookup(file, model, &model->lookups[i]))
            return false;
    for (size_t i = 0; i < model->store_count; i++)
        if (!store_is_sound(model, &model->stores[i]))
            return damaged(file, "a store lies outside its surface");
    return true;
}

static bool check_model(const struct input_file *file, const struct model *model)
{
    for (size_t i = 0; i < model->surface_count; i++)
        if (!surface_is_sound(&model->surfaces[i]))
            return damaged(file, "a surface has an impossible shape");
    for (size_t i = 0; i < model->tensor_count; i++)
        if (!tensor_is_sound(model, &model->tensors[i]))
            return damaged(file, "a tensor does not match its surface");
    return check_host_work(file, model);
}

struct model *model_read(struct arena *arena, int fd, int64_t file_bytes, const char *path,
                         struct diag *diag)
{
    const struct input_file file = {arena, fd, file_bytes, path, diag};
    struct model *model = NEW(arena, struct model);
    bool read = index_opens(&file) ? read_many(&file, model) : read_single(&file, model);
    return read && check_model(&file, model) ? model : NULL;
}
