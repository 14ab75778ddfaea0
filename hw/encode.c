/* Tasks to the words of a stream, in the form of Apple's current compiler. */
#include "hw/fields.h"
#include "support/text.h"

struct encoder {
    const struct chip *target;
    const struct register_map *map;
    size_t header_registers;
    struct text out;
    struct task_stream *stream;
    struct diag *diag;

    /* The newest task, whose header waits for the place and size of the next. */
    struct task pending;
    size_t pending_offset, pending_words;
};

static void store_word(char *at, uint32_t word)
{
    for (int i = 0; i < 4; i++)
        at[i] = (char)(word >> 8 * i);
}

static void append_zeros(struct text *out, size_t end)
{
    static const char zeros[64];
    while (out->length < end)
        text_append(out, zeros, (size_t)min64(sizeof zeros, (int64_t)(end - out->length)));
}

static bool refuse(struct encoder *e, size_t index, const struct task *task, const uint32_t *member)
{
    return diag_error(e->diag, NULL, "task %zu: %s: the value %u (%#x) does not fit this field",
                      index, task_register(e->target, task, member).text, *member, *member);
}

/* Writes the pending task's header, given the task that follows it (0 words if none does). */
static void finish_header(struct encoder *e, size_t next_offset, size_t next_words)
{
    struct register_image image;
    e->pending.header.words = (uint32_t)e->pending_words;
    e->pending.header.next_offset = (uint32_t)next_offset;
    e->pending.header.next_words = (uint32_t)next_words;
    image_fill(e->map, &e->pending, e->header_registers, &image);
    for (size_t i = 0; i < e->header_registers && image.written[i]; i++)
        store_word(e->out.data + e->pending_offset + 4 * i, (uint32_t)image.values[i]);
}

static void note_relocations(struct encoder *e, const struct register_image *image)
{
    for (size_t i = 0; i < e->map->register_count; i++) {
        const struct reg *reg = &e->map->registers[i];
        if (reg->relocated_if && image->written[i] && task_value(&e->pending, reg->relocated_if) &&
            task_value(&e->pending, reg->relocated_slot) == e->stream->constants_slot)
            PUSH(e->out.arena, e->stream->relocations, e->stream->relocation_count,
                 (uint32_t)(e->pending_offset + 4 * image->positions[i]));
    }
}

static bool encode_task(struct encoder *e, const struct task *task, size_t index)
{
    const struct register_map *map = e->map;
    struct task stored = *task;
    task_move_slot(&stored, SLOT_CONSTANTS, e->stream->constants_slot);
    const uint32_t *misplaced = map->to_registers(&stored);
    if (misplaced)
        return refuse(e, index, &stored, misplaced);
    struct register_image image;
    const struct field *misfit = image_fill(map, &stored, map->register_count, &image);
    if (misfit)
        return refuse(e, index, &stored, task_member(&stored, misfit->member));

    uint32_t words[MAX_TASK_WORDS];
    size_t header_words = 0;
    while (header_words < e->header_registers && image.written[header_words])
        header_words++;
    size_t offset = (size_t)align_up((int64_t)e->out.length, (int64_t)map->task_alignment);
    size_t count = map->pack(map, &image, words, header_words, offset);
    if (map->is_linked && task_crosses_page(offset, count))
        offset = (size_t)align_up((int64_t)offset, TASK_PAGE_BYTES);
    append_zeros(&e->out, offset + 4 * count);
    for (size_t i = header_words; i < count; i++)
        store_word(e->out.data + offset + 4 * i, words[i]);
    if (index == 0)
        e->stream->first_task_size = 4 * count;
    else
        finish_header(e, offset, count);

    e->pending = stored;
    e->pending_offset = offset;
    e->pending_words = count;
    note_relocations(e, &image);
    return true;
}

static uint32_t constants_slot(const struct chip *target, const struct task *tasks, size_t count,
                               uint32_t free_slot)
{
    bool has_weights = false;
    for (const struct task *task = tasks; task < tasks + count; task++) {
        const struct kernel_dma *kernel = &task->kernel;
        has_weights |= kernel->table_bound || (kernel->bound && kernel->slot == SLOT_CONSTANTS);
        free_slot = (uint32_t)max64(free_slot, task_last_slot(task) + 1);
    }
    return target->has_weight_segment && has_weights ? free_slot : SLOT_CONSTANTS;
}

bool tasks_encode(struct arena *arena, const struct chip *target, const struct task *tasks,
                  size_t count, struct task_stream *stream, struct diag *diag)
{
    return tasks_encode_beside(arena, target, tasks, count, target->first_surface_slot, stream,
                               diag);
}

bool tasks_encode_beside(struct arena *arena, const struct chip *target, const struct task *tasks,
                         size_t count, uint32_t free_slot, struct task_stream *stream,
                         struct diag *diag)
{
    *stream = (struct task_stream){
        .task_count = count, .constants_slot = constants_slot(target, tasks, count, free_slot)};
    if (count == 0 || count > MAX_TASKS)
        return diag_error(diag, NULL, "a program has 1 to %d tasks, not %zu", MAX_TASKS, count);

    struct encoder e = {
        .target = target,
        .map = target->registers,
        .out = {.arena = arena},
        .stream = stream,
        .diag = diag,
    };
    while (e.map->registers[e.header_registers].in_header)
        e.header_registers++;
    char first[4];
    store_word(first, e.map->first_word);
    text_append(&e.out, first, e.map->prologue_bytes ? sizeof first : 0);
    append_zeros(&e.out, e.map->prologue_bytes);

    for (size_t i = 0; i < count; i++)
        if (!encode_task(&e, &tasks[i], i))
            return false;
    finish_header(&e, 0, 0);
    stream->bytes = (const uint8_t *)e.out.data;
    stream->size = e.out.length;
    return true;
}
