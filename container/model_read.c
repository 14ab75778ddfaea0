/* Reads a model from its file, which is one of Apple's containers, one of ours with an index for
 * its note, or an index followed by containers and tables. Checks everything that the runtime
 * will use as an index or an offset. */
#include <inttypes.h>
#include <string.h>

#include "container/host_work.h"
#include "container/index.h"
#include "container/upgrade.h"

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
    struct entry *entry = model_main(model);
    model->target = container->target;
    model->name = container->procedure;
    PUSH(file->arena, entry->programs, entry->program_count, container->program);
    for (size_t i = 0; i < container->tensor_count; i++) {
        const struct surface *surface = &container->tensors[i].surface;
        if (!check_plain(file, &container->tensors[i]))
            return false;
        PUSH(file->arena, model->surfaces, model->surface_count, *surface);
        PUSH(file->arena, model->tensors, model->tensor_count,
             (struct model_tensor){.name = surface->name, .surface = i, .rank = 4});
    }
    return true;
}

/* Completes a program of the index from its container, which has to agree with it. */
static bool join_program(const struct input_file *file, const struct container *container,
                         struct model *model, struct program *program)
{
    if (model->target && model->target != container->target)
        return index_damaged(file, "its programs are for different chips");
    model->target = container->target;
    if (program->origins && program->stream.task_count != container->program.stream.task_count)
        return index_damaged(file, "it has another count of tasks than the program");
    for (size_t i = 0; program->origins && i < program->stream.task_count; i++)
        if (program->origins[i].layer >= model->layer_count)
            return index_damaged(file, "a task names no layer");

    struct program joined = container->program;
    joined.origins = program->origins;
    if (program->borrows) {
        if (program->lender >= model_main(model)->program_count)
            return index_damaged(file, "a program borrows the constants of none");
        const struct program *lender = model_program(model, program->lender);
        joined.borrows = true;
        joined.lender = program->lender;
        joined.constants_offset = lender->constants_offset;
        joined.constant_bytes = lender->constant_bytes;
    }
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        size_t index = program->slots[slot];
        if (index == NO_SURFACE && joined.slots[slot] == NO_SURFACE)
            continue;
        if (index >= model->surface_count || joined.slots[slot] == NO_SURFACE)
            return index_damaged(file, "it binds other slots than the program");
        const struct container_tensor *tensor = &container->tensors[joined.slots[slot]];
        const struct surface *ours = &model->surfaces[index], *theirs = &tensor->surface;
        if (!check_plain(file, tensor))
            return false;
        if (ours->bytes != theirs->bytes || ours->role != theirs->role ||
            memcmp(ours->shape, theirs->shape, sizeof ours->shape) != 0)
            return index_damaged(file, "it describes a tensor otherwise than the program");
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
    if (!container.program.note_offset)
        return model_from_apple(file, &container, model);
    int64_t index_bytes;
    if (!index_read(file, container.program.note_offset, model, &index_bytes))
        return false;
    if (index_bytes != container.note_bytes || model->entry_count != 1 ||
        model_main(model)->program_count != 1)
        return index_damaged(file, "the note is not that of one program");
    return join_program(file, &container, model, model_main(model)->programs);
}

static bool read_many(const struct input_file *file, struct model *model)
{
    int64_t end;
    if (!index_read(file, 0, model, &end))
        return false;
    for (size_t i = 0; i < model->entry_count; i++)
        if (model->entries[i].program_count == 0)
            return index_damaged(file, "it lists no program");
    for (size_t i = 0; i < model_program_count(model); i++) {
        struct program *program = model_program(model, i);
        struct container container;
        if (program->file_offset < end || program->file_offset % PAGE_BYTES != 0)
            return index_damaged(file, "a program is out of place");
        if (!container_read(file, program->file_offset, &container) ||
            !join_program(file, &container, model, program))
            return false;
        end = program->file_offset + program->file_bytes;
    }
    return true;
}

static bool tensor_is_sound(const struct model *model, const struct model_tensor *tensor)
{
    if (tensor->surface >= model->surface_count || tensor->rank < 1 || tensor->rank > 4)
        return false;
    for (int axis = 0; axis < 4 - tensor->rank; axis++)
        if (model_tensor_shape(model, tensor)[axis] != 1)
            return false;
    int64_t room = model->surfaces[tensor->surface].bytes / 2;
    for (int axis = 0; tensor->is_dense && axis < 4 && room > 0; axis++)
        room = tensor->dense_shape[axis] > 0 ? room / tensor->dense_shape[axis] : 0;
    return !tensor->is_dense || room > 0;
}

static bool check_model(const struct input_file *file, const struct model *model)
{
    for (size_t i = 0; i < model->surface_count; i++)
        if (!surface_is_sound(&model->surfaces[i]))
            return index_damaged(file, "a surface has an impossible shape");
    for (size_t i = 0; i < model->tensor_count; i++)
        if (!tensor_is_sound(model, &model->tensors[i]))
            return index_damaged(file, "a tensor does not match its surface");
    return host_work_check(file, model);
}

bool model_check_unwritten(struct arena *arena, const struct model *model, const char *path,
                           struct diag *diag)
{
    return check_model(&(struct input_file){arena, -1, INT32_MAX * GIB, path, diag}, model);
}

struct model *model_read(struct arena *arena, int fd, int64_t file_bytes, const char *path,
                         struct diag *diag)
{
    const struct input_file file = {arena, fd, file_bytes, path, diag};
    struct model *model = NEW(arena, struct model);
    model_add_entry(arena, model, MAIN_ENTRY);
    bool read = index_opens(&file) ? read_many(&file, model) : read_single(&file, model);
    return read && check_model(&file, model) && model_upgrade(&file, model) ? model : NULL;
}
