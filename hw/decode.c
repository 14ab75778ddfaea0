/* The words of a stream to tasks. Every bit must be explained by the chip's field table. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "hw/fields.h"

enum {
    MEMBER_COUNT = sizeof(struct task) / sizeof(uint32_t),
    MIN_HEADER_BYTES = 32,
};

struct decoder {
    const struct chip *target;
    const struct register_map *map;
    const struct task_stream *stream;
    struct diag *diag;
    /* The field that gives the task's type, on which the meaning of some others depends. */
    const struct field *type_field;
    size_t type_register;

    size_t index, offset, size; /* of the task being read */
    struct register_image image;
    bool assigned[MEMBER_COUNT];
};

static uint32_t load_word(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static struct register_name name_register(const struct reg *reg)
{
    struct register_name name;
    const char *first = reg->field_count ? reg->fields[0].name : "always zero";
    const char *more = reg->field_count > 1 ? ", ..." : "";
    if (reg->in_header)
        snprintf(name.text, sizeof name.text, "header word %u (%s%s)", reg->address, first, more);
    else
        snprintf(name.text, sizeof name.text, "register 0x%04x (%s%s)", reg->address, first, more);
    return name;
}

bool unpack_register(struct unpacking *in, uint32_t address, uint64_t packet_bits)
{
    const struct register_map *map = in->map;
    /* Registers mostly come in the table's order, so the search starts after the last one. */
    size_t i = in->next_register;
    for (size_t tried = 0; tried < map->register_count; tried++, i++) {
        if (i == map->register_count)
            i = 0;
        const struct reg *reg = &map->registers[i];
        if (reg->address != address || reg->in_header)
            continue;
        if (in->position == in->word_count)
            return diag_error(in->diag, NULL, "task %zu: %s: the task ends inside its packet",
                              in->task_index, name_register(reg).text);
        if (in->image->written[i])
            return diag_error(in->diag, NULL, "task %zu: %s is written twice", in->task_index,
                              name_register(reg).text);
        in->image->values[i] = load_word(in->bytes + 4 * in->position++) | packet_bits;
        in->image->written[i] = true;
        in->next_register = i + 1;
        return true;
    }
    return diag_error(in->diag, NULL, "task %zu: unknown register 0x%04x", in->task_index, address);
}

bool unpack_padding(struct unpacking *in, uint32_t address)
{
    bool pads = in->map->padding.tail_bytes && address == in->map->padding.address &&
                in->position < in->word_count &&
                load_word(in->bytes + 4 * in->position) == in->map->padding.value;
    in->position += pads;
    return pads;
}

static bool read_fields(struct decoder *d, size_t index, struct task *task)
{
    const struct reg *reg = &d->map->registers[index];
    uint64_t value = d->image.written[index] ? d->image.values[index] : reg->initial;
    uint64_t unexplained = value;
    for (size_t i = 0; i < reg->field_count; i++) {
        const struct field *field = &reg->fields[i];
        if (!field_applies(field->only, task))
            continue;
        uint32_t quantity = field_extract(field, value);
        uint32_t *member = task_member(task, field->member);
        if (d->assigned[field->member] && *member != quantity)
            return diag_error(d->diag, NULL, "task %zu: %s disagrees with %s", d->index,
                              name_register(reg).text, task_register(d->target, task, member).text);
        *member = quantity;
        d->assigned[field->member] = true;
        unexplained &= ~field_mask(field);
    }
    if (unexplained >> PACKET_SLOT_LSB)
        return diag_error(d->diag, NULL, "task %zu: %s cannot be relative to a slot", d->index,
                          name_register(reg).text);
    if (unexplained)
        return diag_error(d->diag, NULL, "task %zu: %s: no field explains bits 0x%08" PRIx64,
                          d->index, name_register(reg).text, unexplained);
    return true;
}

/* Also settles the task's size, where the header gives it. */
static bool read_header(struct decoder *d, struct unpacking *in, struct task *task)
{
    size_t room = d->stream->size - d->offset;
    for (size_t i = 0; d->map->registers[i].in_header; i++) {
        if (!register_is_written(&d->map->registers[i], task, 0, true))
            break;
        if (4 * (i + 1) > room)
            return diag_error(d->diag, NULL, "task %zu: the stream ends inside its header",
                              d->index);
        d->image.values[i] = load_word(in->bytes + 4 * in->position++);
        d->image.written[i] = true;
        if (!read_fields(d, i, task))
            return false;
    }
    if (!d->map->is_linked)
        d->size = 4 * (size_t)task->header.words;
    if (d->size > room || d->size % 4 != 0 || d->size < 4 * in->position)
        return diag_error(d->diag, NULL, "task %zu: its size of %zu bytes %s", d->index, d->size,
                          d->size > room ? "runs past the end of the stream" : "is impossible");
    if (task_needs_padding(d->map, d->offset + d->size))
        return diag_error(d->diag, NULL,
                          "task %zu: it ends in the last %zu bytes of a line, so it needs padding",
                          d->index, d->map->padding.tail_bytes);
    in->word_count = d->size / 4;
    return true;
}

/* Where a chip has no initial values, whether registers keep their values from one task to the next
 * is not known. */
static bool check_all_written(struct decoder *d, const struct task *task)
{
    for (size_t i = 0; i < d->map->register_count; i++) {
        const struct reg *reg = &d->map->registers[i];
        if (!d->image.written[i] && register_is_written(reg, task, reg->initial, false))
            return diag_error(d->diag, NULL, "task %zu: %s is never written", d->index,
                              name_register(reg).text);
    }
    return true;
}

static bool decode_task(struct decoder *d, struct task *task)
{
    const struct register_map *map = d->map;
    memset(d->image.written, 0, sizeof d->image.written);
    memset(d->assigned, 0, sizeof d->assigned);
    struct unpacking in = {
        .map = map,
        .bytes = d->stream->bytes + d->offset,
        .task_index = d->index,
        .image = &d->image,
        .diag = d->diag,
    };
    if (!read_header(d, &in, task))
        return false;
    while (in.position < in.word_count)
        if (!map->unpack_packet(&in, load_word(in.bytes + 4 * in.position++)))
            return false;

    if (d->image.written[d->type_register])
        task->type = field_extract(d->type_field, d->image.values[d->type_register]);
    for (size_t i = 0; i < map->register_count; i++)
        if (!map->registers[i].in_header && !read_fields(d, i, task))
            return false;
    if (!map->omits_defaults && !check_all_written(d, task))
        return false;
    const uint32_t *misplaced = map->from_registers(task);
    if (misplaced)
        return diag_error(d->diag, NULL, "task %zu: %s contradicts the task's other registers",
                          d->index, task_register(d->target, task, misplaced).text);
    task->ne.exponent_table = (task->header.debug_events & EVENTS_WORK) == EVENTS_EXPONENT_TABLE;
    return true;
}

size_t stream_first_offset(const struct chip *target)
{
    return target->registers->prologue_bytes;
}

struct task_header stream_header(const struct chip *target, const struct task_stream *stream,
                                 size_t offset)
{
    struct task task = {0};
    const struct reg *reg = target->registers->registers;
    for (; reg->in_header && reg->presence == WRITTEN_ALWAYS && offset + 4 <= stream->size; reg++) {
        for (size_t i = 0; i < reg->field_count; i++)
            *task_member(&task, reg->fields[i].member) =
                field_extract(&reg->fields[i], load_word(stream->bytes + offset));
        offset += 4;
    }
    return task.header;
}

size_t stream_next_offset(const struct chip *target, const struct task_header *header,
                          size_t offset)
{
    const struct register_map *map = target->registers;
    if (map->is_linked)
        return header->next_offset;
    return (size_t)align_up((int64_t)offset + 4 * (int64_t)header->words,
                            (int64_t)map->task_alignment);
}

/* Tasks must lie in order, so that no chain can loop. */
static bool find_next(struct decoder *d, const struct task *task)
{
    const struct task_header *header = &task->header;
    size_t end = d->offset + d->size;
    bool more = d->index + 1 < d->stream->task_count;
    bool says_more = d->map->is_linked ? header->next_offset != 0 : !header->last;
    const uint32_t *link = d->map->is_linked ? &header->next_offset : &header->last;
    if (more != says_more)
        return diag_error(d->diag, NULL, "task %zu: %s: the chain %s, but the task count is %zu",
                          d->index, task_register(d->target, task, link).text,
                          more ? "ends here" : "goes on", d->stream->task_count);
    if (!more)
        return true;

    size_t next = stream_next_offset(d->target, header, d->offset);
    if (next < end || next >= d->stream->size || next % d->map->task_alignment != 0)
        return diag_error(d->diag, NULL, "task %zu: %s: the chain is broken at offset %#zx",
                          d->index, task_register(d->target, task, link).text, next);
    d->offset = next;
    d->size = 4 * (size_t)header->next_words;
    return true;
}

static bool read_prologue(struct decoder *d)
{
    const struct task_stream *stream = d->stream;
    size_t bytes = d->map->prologue_bytes;
    if (stream->task_count == 0 || stream->task_count > MAX_TASKS)
        return diag_error(d->diag, NULL, "a program has 1 to %d tasks, not %zu", MAX_TASKS,
                          stream->task_count);
    if (stream->size < bytes + stream->task_count * MIN_HEADER_BYTES)
        return diag_error(d->diag, NULL, "a stream of %zu bytes is too short for %zu tasks",
                          stream->size, stream->task_count);
    for (size_t at = 0; at < bytes; at += 4) {
        uint32_t word = load_word(stream->bytes + at);
        if (word != 0 && (at > 0 || word != d->map->first_word))
            return diag_error(d->diag, NULL, "unknown word 0x%08x before the first task", word);
    }
    d->offset = bytes;
    d->size = stream->first_task_size;
    return true;
}

static void find_type_field(struct decoder *d)
{
    for (size_t i = 0; i < d->map->register_count; i++) {
        const struct reg *reg = &d->map->registers[i];
        for (size_t j = 0; j < reg->field_count; j++) {
            if (reg->fields[j].member == MEMBER(type)) {
                d->type_field = &reg->fields[j];
                d->type_register = i;
            }
        }
    }
}

/* Weights that are not constants are marked as aligned, so the words show which slot is meant. */
static bool find_weight_segment(const struct decoder *d, struct task *tasks)
{
    uint32_t last = 0;
    struct task *end = tasks + d->stream->task_count;
    for (const struct task *task = tasks; task < end; task++)
        last = (uint32_t)max64(last, task_last_slot(task));
    bool found = false;
    for (const struct task *task = tasks; task < end; task++) {
        const struct kernel_dma *k = &task->kernel;
        if (!k->table_bound && (!k->bound || task->ne.aligned_kernel))
            continue;
        const uint32_t *slot = k->table_bound ? &k->table_slot : &k->slot;
        if (*slot != last || last < d->target->first_surface_slot)
            return diag_error(d->diag, NULL,
                              "task %zu: %s: weights must have the slot after the tensors",
                              (size_t)(task - tasks), task_register(d->target, task, slot).text);
        found = true;
    }
    for (struct task *task = tasks; found && task < end; task++)
        task_move_slot(task, last, SLOT_CONSTANTS);
    return true;
}

struct task *tasks_decode(struct arena *arena, const struct chip *target,
                          const struct task_stream *stream, struct diag *diag)
{
    struct decoder d = {
        .target = target,
        .map = target->registers,
        .stream = stream,
        .diag = diag,
    };
    if (!read_prologue(&d))
        return NULL;
    find_type_field(&d);
    struct task *tasks = NEW_ARRAY(arena, struct task, stream->task_count);
    for (; d.index < stream->task_count; d.index++)
        if (!decode_task(&d, &tasks[d.index]) || !find_next(&d, &tasks[d.index]))
            return NULL;
    return !target->has_weight_segment || find_weight_segment(&d, tasks) ? tasks : NULL;
}
