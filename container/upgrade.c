/* Takes the programs of a version-1 file, and gives them tasks and patches of their constants that
 * keep the rules of hw/rules_lessons.c and hw/order_rules.c, as far as that needs no buffer to move
 * or grow. */
#include "container/upgrade.h"

#include <string.h>

#include "container/container.h"
#include "hw/footprint.h"
#include "hw/order_rules.h"
#include "support/bytes.h"

/* A place among the slots of a sparse batch. */
struct slots {
    uint8_t *at, *mask;
    int bit, mask_bits;
};

/* Steps to the next slot, and returns the byte with its bit. Its value, if any, is at `at`. */
static uint8_t *next_slot(struct slots *s, uint8_t *bit)
{
    if (s->bit % s->mask_bits == 0) {
        s->mask = s->at;
        s->at += s->mask_bits / 8;
        s->bit = 0;
    }
    *bit = (uint8_t)(1 << s->bit % 8);
    return s->mask + s->bit++ / 8;
}

/* Copies a batch's weights into zeros of another layout. anecc stores every real tap, so the masks
 * follow from the shape; false if they do not. */
static bool repack_weights(const struct kernel_layout *old, struct slots from,
                           const struct kernel_layout *new, struct slots to, int64_t channels)
{
    int taps = sparse_tap_count(old);
    for (int64_t row = 0; row < old->in_channels * taps; row++) {
        bool is_tap = sparse_tap(old, (int)(row % taps)) >= 0;
        for (int64_t slot = 0; slot < sparse_slots_per_tap(old, channels); slot++) {
            uint8_t bit;
            bool real = is_tap && slot < channels;
            const uint8_t *found = next_slot(&from, &bit);
            if (((*found & bit) != 0) != real)
                return false;
            uint8_t *mask =
                slot < sparse_slots_per_tap(new, channels) ? next_slot(&to, &bit) : NULL;
            if (!real || !mask)
                continue;
            *mask |= bit;
            memcpy(to.at, from.at, 2);
            to.at += 2;
            from.at += 2;
        }
    }
    return true;
}

static bool repack_stream(const struct kernel_layout *old, uint8_t *from,
                          const struct kernel_layout *new, uint8_t *to, int core)
{
    memcpy(to, from, old->table ? TABLE_BYTES : 0);
    for (int64_t i = 0; i < stream_batch_count(old, core); i++) {
        struct stream_batch was = stream_batch(old, core, i), is = stream_batch(new, core, i);
        int64_t head = batch_head_bytes(old, was.channels);
        const uint8_t *count = from + was.offset + head - SPARSE_COUNT_BYTES;
        if ((count[0] | count[1] << 8 | count[2] << 16) != was.bytes - head)
            return false;
        memcpy(to + is.offset, from + was.offset, (size_t)head);
        store_bytes(to + is.offset + head - SPARSE_COUNT_BYTES, is.bytes - head,
                    SPARSE_COUNT_BYTES);
        struct slots source = {.at = from + was.offset + head, .mask_bits = old->sparse_mask_bits};
        struct slots sink = {.at = to + is.offset + head, .mask_bits = old->sparse_mask_bits};
        if (!repack_weights(old, source, new, sink, was.channels))
            return false;
    }
    return true;
}

static bool has_strided_weights(const struct task *task)
{
    return task->type == TASK_NE && task->ne.sparse && !task->ne.implicit_kernel &&
           task->kernel.slot == SLOT_CONSTANTS;
}

static bool is_patched(const struct program *program, const struct task *task)
{
    for (size_t i = program->patch_count; i-- > 0;)
        if (program->patches[i].offset == task->kernel.cores[0].offset)
            return true;
    return false;
}

/* Version 1 gave every tap four slots, as only small-source mode has. Each stream keeps its place
 * and shrinks. Streams of another form are left: `anedump --extract` writes mended ones. */
static bool patch_weights(const struct input_file *file, const struct chip *target,
                          struct program *program, const struct task *task, int64_t *budget)
{
    struct kernel_layout new = task_kernel_layout(target, task), old = new;
    old.small_source = true;
    int64_t bytes = 0, offset = task->kernel.cores[0].offset;
    for (int core = 0; core < CORE_COUNT; core++) {
        const struct core_stream *stream = &task->kernel.cores[core];
        if (stream_bytes(&old, core) != (stream->enabled ? stream->size : 0) ||
            (stream->enabled && stream->offset != offset + bytes))
            return true;
        bytes += stream_bytes(&old, core);
    }
    *budget -= bytes;
    if (*budget < 0 || offset + bytes > program->constant_bytes)
        return input_error(file, "damaged program: its weights overlap");
    uint8_t *stored = input_read(file, program->constants_offset + offset, bytes, "the weights");
    if (!stored)
        return false;
    uint8_t *mended = NEW_ARRAY(file->arena, uint8_t, bytes);
    for (int core = 0; core < CORE_COUNT && stream_bytes(&old, core); core++) {
        int64_t at = task->kernel.cores[core].offset - offset;
        if (!repack_stream(&old, stored + at, &new, mended + at, core))
            return true;
    }
    PUSH(file->arena, program->patches, program->patch_count,
         (struct patch){offset, bytes, mended});
    return true;
}

static void mend_task(const struct chip *target, const struct program *program, struct task *task)
{
    if (task->type != TASK_NE)
        return;
    task->ne.unit_max = (uint32_t)max64(task->ne.unit_max, least_unit_max(task));
    if (has_strided_weights(task) && is_patched(program, task)) {
        task->ne.small_source = 0; /* a layer's last tile may have had it */
        struct kernel_layout layout = task_kernel_layout(target, task);
        for (int core = 0; core < CORE_COUNT; core++)
            if (task->kernel.cores[core].enabled)
                task->kernel.cores[core].size = (uint32_t)stream_bytes(&layout, core);
    }
    /* Later tasks may need all of a source that this one keeps. */
    if (has_strided_weights(task) && task->ports[PORT_SOURCE1].l2.type != L2_KEPT) {
        task->in_width = (uint32_t)min64(task->in_width, columns_reached(task));
        task->in_height = (uint32_t)min64(task->in_height, rows_reached(task));
    }
    target->complete(task);
}

static bool upgrade_program(const struct input_file *file, struct arena *work,
                            const struct model *model, struct program *program)
{
    const struct chip *target = model->target;
    size_t count = program->stream.task_count;
    int64_t slot_bytes[SLOT_COUNT], budget = program->constant_bytes;
    program_slot_bytes(model, program, slot_bytes);
    struct diag quiet = {0};
    struct task *tasks = tasks_decode(work, target, &program->stream, &quiet);
    if (!tasks || !tasks_check(target, tasks, count, slot_bytes, &quiet))
        return true;
    for (const struct task *task = tasks; task < tasks + count; task++)
        if (has_strided_weights(task) && !task->ne.small_source && task->ne.group_log2 < 2 &&
            !is_patched(program, task) && !patch_weights(file, target, program, task, &budget))
            return false;
    for (size_t i = 0; i < count; i++)
        mend_task(target, program, &tasks[i]);
    /* What no wait mends is reported by whoever checks the program. */
    tasks_add_missing_waits(work, target, tasks, count, &quiet);
    struct task_stream stored = program->stream, *stream = &program->stream;
    if (!tasks_encode(file->arena, target, tasks, count, stream, file->diag))
        return false;
    program->is_mended = program->patch_count > 0 || stream->size != stored.size ||
                         memcmp(stream->bytes, stored.bytes, stored.size) != 0;
    return true;
}

bool model_upgrade(const struct input_file *file, struct model *model)
{
    bool sound = true;
    for (size_t i = 0; sound && model->version == 1 && i < model_main(model)->program_count; i++) {
        struct arena *work = arena_child(file->arena);
        sound = upgrade_program(file, work, model, &model_main(model)->programs[i]);
        arena_destroy(work);
    }
    return sound;
}

bool copy_constants(const struct input_file *file, const struct program *program,
                    struct output *output, int64_t offset)
{
    struct arena *work = arena_child(file->arena);
    uint8_t *buffer = NEW_ARRAY(work, uint8_t, MIB);
    bool copied = true;
    for (int64_t done = 0; copied && done < program->constant_bytes; done += MIB) {
        int64_t bytes = min64(MIB, program->constant_bytes - done);
        int error = program_read_constants(program, file->fd, buffer, done, bytes);
        copied = error ? input_error(file, "cannot read the constants: %s", strerror(error))
                       : output_write(output, buffer, (size_t)bytes, offset + done, file->diag);
    }
    arena_destroy(work);
    return copied;
}

bool write_program_anew(const struct input_file *file, const struct model *model, size_t index,
                        struct output *output)
{
    const struct program *program = model_program(model, index);
    struct container stored;
    if (!container_read(file, program->file_offset, &stored))
        return false;
    const uint8_t *bytes =
        input_read(file, stored.program.note_offset, stored.note_bytes, "the note");
    if (!bytes)
        return false;
    struct text note = {.arena = file->arena}, head = {.arena = file->arena};
    text_append(&note, bytes, (size_t)stored.note_bytes);
    const struct model *alone = model_of_program(file->arena, model, index);
    const struct program *placed = model_main(alone)->programs;
    return container_write(&head, alone, &note, NULL, 0, file->diag) &&
           output_reserve(output, placed->file_bytes, file->diag) &&
           output_write(output, head.data, head.length, 0, file->diag) &&
           copy_constants(file, program, output, placed->constants_offset);
}

struct warning {
    const char *path;
    struct diag *diag;
};

static void demote(void *context, enum severity severity, const char *message)
{
    const struct warning *warning = context;
    (void)severity;
    diag_warning(warning->diag, IN_FILE(warning->path),
                 "this file of format version 1 may fail on a chip; compile the model again: %s",
                 message + strlen("error: "));
}

void model_warn_of_lessons(struct arena *arena, const struct model *model, const char *path,
                           struct diag *diag)
{
    struct diag quiet = {0}, demoted = {.sink = demote, .context = &(struct warning){path, diag}};
    const struct entry *entry = model_main(model);
    for (size_t i = 0; model->version == 1 && !demoted.errors && i < entry->program_count; i++) {
        const struct program *program = &entry->programs[i];
        struct arena *work = arena_child(arena);
        const struct task *tasks = tasks_decode(work, model->target, &program->stream, &quiet);
        if (tasks && program_check(model, program, tasks, &quiet))
            tasks_check_lessons(model->target, tasks, program->stream.task_count, &demoted);
        arena_destroy(work);
    }
}
