/* Reads Apple's container into a program and its tensors. Versions of Apple's compiler order
 * segments, slots and descriptors differently, so a tensor is found by following references:
 * descriptor, port name, port address, place in the slot table. */
#include <inttypes.h>
#include <string.h>

#include "container/macho.h"
#include "support/file.h"

/* Far above any real file, and low enough to refuse a false size at once. */
enum { MOST_SECTIONS = 256 };

struct command {
    const uint8_t *bytes;
    uint32_t kind, size;
};

struct section {
    const uint8_t *bytes, *segment;
};

struct commands {
    const struct input_file *file;
    int64_t start;
    struct container *container;
    struct section sections[MOST_SECTIONS];
    struct command ports[SLOT_COUNT], tensors[SLOT_COUNT], program;
    size_t section_count, port_count, tensor_count;
    bool has_our_banner;
};

static bool damaged(const struct commands *r, const char *what)
{
    input_error(r->file, "damaged program: %s", what);
    return false;
}

/* A size or an offset, cut down to where sums cannot overflow and every check still fails. */
static int64_t load_size(const uint8_t *at)
{
    const uint64_t most = UINT64_C(1) << 60;
    return (int64_t)(load64(at) < most ? load64(at) : most);
}

static bool has_name(const uint8_t *at, const char *name)
{
    return strncmp((const char *)at, name, MACHO_NAME_BYTES) == 0;
}

/* The string whose offset is in `field`; NULL unless it ends inside the command. */
static const char *command_string(const struct command *command, uint32_t field)
{
    uint32_t offset = load32(command->bytes + field);
    if (offset >= command->size || !memchr(command->bytes + offset, 0, command->size - offset))
        return NULL;
    return (const char *)command->bytes + offset;
}

static bool take_segment(struct commands *r, const struct command *command)
{
    if (command->size < SEGMENT_BYTES)
        return damaged(r, "a segment command is too short");
    uint32_t count = load32(command->bytes + SEGMENT_SECTION_COUNT);
    if (count > (command->size - SEGMENT_BYTES) / SECTION_BYTES ||
        count > MOST_SECTIONS - r->section_count)
        return damaged(r, "a segment has too many sections");
    int64_t offset = load_size(command->bytes + SEGMENT_FILE_OFFSET);
    int64_t size = load_size(command->bytes + SEGMENT_FILE_SIZE);
    if (!input_holds(r->file, r->start + offset, size, "a segment"))
        return false;
    struct program *program = &r->container->program;
    program->file_bytes = max64(program->file_bytes, offset + size);
    for (size_t i = 0; i < count; i++)
        r->sections[r->section_count++] =
            (struct section){command->bytes + SEGMENT_BYTES + i * SECTION_BYTES, command->bytes};
    return true;
}

static bool take_descriptor(struct commands *r, const struct command *command)
{
    if (command->size < TENSOR_LEAST_BYTES)
        return damaged(r, "a descriptor is too short");
    uint32_t flavor = load32(command->bytes + DESCRIPTOR_FLAVOR);
    const struct program_descriptor_form *form = &r->container->target->container->descriptor;
    if (flavor == FLAVOR_TENSOR) {
        if (r->tensor_count == SLOT_COUNT)
            return damaged(r, "it has more tensors than there are slots");
        r->tensors[r->tensor_count++] = *command;
    } else if (flavor == form->flavor) {
        if (r->program.bytes)
            return input_error(r->file, "files with several procedures are not supported");
        if (command->size < form->procedure_at + 4)
            return damaged(r, "the program descriptor is too short");
        r->program = *command;
    }
    return true;
}

static bool take_command(struct commands *r, const struct command *command)
{
    switch (command->kind) {
    case COMMAND_SEGMENT:
        return take_segment(r, command);
    case COMMAND_DESCRIPTOR:
        return take_descriptor(r, command);
    case COMMAND_PORT32:
    case COMMAND_PORT64:
        if (command->size < PORT64_BYTES || !command_string(command, PORT_NAME))
            return damaged(r, "a port has no name");
        if (r->port_count == SLOT_COUNT)
            return damaged(r, "it has more ports than there are slots");
        r->ports[r->port_count++] = *command;
        return true;
    case COMMAND_BANNER:
        r->has_our_banner |=
            command->size >= COMMAND_BYTES + strlen(OUR_BANNER) &&
            memcmp(command->bytes + COMMAND_BYTES, OUR_BANNER, strlen(OUR_BANNER)) == 0;
        return true;
    case COMMAND_NOTE:
        if (command->size >= NOTE_BYTES && has_name(command->bytes + COMMAND_BYTES, NOTE_OWNER)) {
            r->container->program.note_offset = r->start + load_size(command->bytes + NOTE_OFFSET);
            r->container->note_bytes = load_size(command->bytes + NOTE_SIZE);
        }
        return true;
    default:
        return true;
    }
}

static bool find_target(struct commands *r, uint32_t subtype)
{
    r->container->target = chip_of_subtype(subtype);
    if (r->container->target)
        return true;
    input_error(r->file, "the program is for %s, CPU subtype %" PRIu32 "; only %s are supported",
                chip_unsupported_name(subtype), subtype,
                chip_names(CHIP_BY_ENGINE_AND_TITLE, ", ", " and ").text);
    return false;
}

static bool read_commands(struct commands *r)
{
    const uint8_t *header = input_read(r->file, r->start, HEADER_BYTES, "the header");
    if (!header)
        return false;
    if (load32(header) != MACHO_MAGIC || load32(header + HEADER_CPU_TYPE) != MACHO_CPU_TYPE) {
        input_error(r->file, "not a Neural Engine program (.hwx)");
        return false;
    }
    if (!find_target(r, load32(header + HEADER_CPU_SUBTYPE)))
        return false;
    uint32_t left = load32(header + HEADER_COMMAND_BYTES);
    const uint8_t *at = input_read(r->file, r->start + HEADER_BYTES, left, "the list of commands");
    if (!at)
        return false;
    for (uint32_t count = load32(header + HEADER_COMMAND_COUNT); count > 0; count--) {
        uint32_t size = left < COMMAND_BYTES ? 0 : load32(at + COMMAND_SIZE);
        if (size < COMMAND_BYTES || size > left)
            return damaged(r, "a command has a wrong size");
        if (!take_command(r, &(struct command){at, load32(at), size}))
            return false;
        at += size;
        left -= size;
    }
    /* Otherwise damage to the note's command would pass for a file of Apple's, unchecked. */
    if (r->has_our_banner && !r->container->program.note_offset)
        return damaged(r, "anecc wrote it, but its index is lost");
    return r->program.bytes || damaged(r, "it has no program descriptor");
}

static uint64_t slot_address(const struct commands *r, int slot)
{
    size_t stride = r->container->target->container->descriptor.slot_stride;
    return load64(r->program.bytes + DESCRIPTOR_STATE + (size_t)slot * stride);
}

/* The section of a segment of that name that is bound to `slot`, if its size is sound. */
static const struct section *slot_section(const struct commands *r, int slot, const char *segment)
{
    for (size_t i = 0; i < r->section_count; i++) {
        const struct section *section = &r->sections[i];
        if (load64(section->bytes + SECTION_ADDRESS) == slot_address(r, slot) &&
            has_name(section->segment + SEGMENT_NAME, segment) &&
            load_size(section->bytes + SECTION_SIZE) <= ADDRESS_WINDOW_BYTES)
            return section;
    }
    return NULL;
}

static bool read_relocations(struct commands *r, const struct section *text)
{
    struct task_stream *stream = &r->container->program.stream;
    uint32_t count = load32(text->bytes + SECTION_RELOCATION_COUNT);
    if (count > stream->size / 4)
        return damaged(r, "it has more relocations than words");
    const uint8_t *entries =
        input_read(r->file, r->start + load32(text->bytes + SECTION_RELOCATION_OFFSET),
                   (int64_t)count * RELOCATION_BYTES, "the list of relocations");
    if (!entries)
        return false;
    stream->relocations = NEW_ARRAY(r->file->arena, uint32_t, count);
    stream->relocation_count = count;
    for (size_t i = 0; i < count; i++) {
        stream->relocations[i] = load32(entries + i * RELOCATION_BYTES);
        if (stream->relocations[i] > stream->size - 4)
            return damaged(r, "a relocation lies outside the tasks");
    }
    return true;
}

static bool read_tasks(struct commands *r, const struct section *text)
{
    const struct chip *target = r->container->target;
    const struct program_descriptor_form *form = &target->container->descriptor;
    struct program *program = &r->container->program;
    struct task_stream *stream = &program->stream;
    stream->size = (size_t)load_size(text->bytes + SECTION_SIZE);
    stream->task_count = load32(r->program.bytes + form->task_count_at);
    if (stream->task_count == 0 || stream->task_count > MAX_TASKS ||
        stream->task_count > stream->size / 32)
        return damaged(r, "its count of tasks is wrong");
    stream->bytes =
        input_read(r->file, program->tasks_offset, (int64_t)stream->size, "the task stream");
    if (!stream->bytes)
        return false;
    size_t words = form->first_task_length_at
                       ? (size_t)load32(r->program.bytes + form->first_task_length_at) + 1
                       : stream_header(target, stream, stream_first_offset(target)).words;
    stream->first_task_size = 4 * words;
    if (stream->first_task_size > stream->size)
        return damaged(r, "its first task is longer than the task stream");
    return read_relocations(r, text);
}

/* Where weights have a segment of their own, that is the program's constants. */
static const struct section *find_weights(const struct commands *r)
{
    const struct chip *target = r->container->target;
    uint32_t *slot = &r->container->program.stream.constants_slot;
    for (*slot = target->first_surface_slot; target->has_weight_segment && *slot < SLOT_COUNT;
         ++*slot) {
        const struct section *weights = slot_section(r, (int)*slot, WEIGHTS_SEGMENT);
        if (weights)
            return weights;
    }
    *slot = SLOT_CONSTANTS;
    return NULL;
}

static bool read_program(struct commands *r)
{
    struct program *program = &r->container->program;
    const struct section *text = slot_section(r, SLOT_TASKS, "__TEXT");
    const struct section *constants = slot_section(r, SLOT_CONSTANTS, "__TEXT");
    const struct section *scratch = slot_section(r, SLOT_SCRATCH, "__DATA");
    if (!text || !constants || (slot_address(r, SLOT_SCRATCH) && !scratch))
        return damaged(r, "its tasks, constants or scratch have no section");
    program->tasks_offset = r->start + load32(text->bytes + SECTION_FILE_OFFSET);
    program->constants_offset = r->start + load32(constants->bytes + SECTION_FILE_OFFSET);
    program->constant_bytes = load_size(constants->bytes + SECTION_SIZE);
    program->scratch_bytes = scratch ? load_size(scratch->bytes + SECTION_SIZE) : 0;

    /* The Linux driver takes tasks and constants as one buffer. */
    if (program->constants_offset - program->tasks_offset !=
        align_up(load_size(text->bytes + SECTION_SIZE), DMA_ALIGNMENT))
        return damaged(r, "its constants do not follow its tasks");
    const struct section *weights = find_weights(r);
    if (weights) {
        program->constants_offset = r->start + load32(weights->bytes + SECTION_FILE_OFFSET);
        program->constant_bytes = load_size(weights->bytes + SECTION_SIZE);
    }
    if (program->constants_offset + program->constant_bytes > r->start + program->file_bytes)
        return damaged(r, "its constants end outside their segment");
    r->container->procedure =
        command_string(&r->program, r->container->target->container->descriptor.procedure_at);
    if (!r->container->procedure)
        return damaged(r, "its procedure has no name");
    return read_tasks(r, text);
}

/* An input and an output may have ports of one name, so the role has to match as well. */
static const struct section *bind_tensor(const struct commands *r, const char *port_name,
                                         struct container_tensor *tensor)
{
    for (size_t i = 0; i < r->port_count; i++) {
        const struct command *port = &r->ports[i];
        if (strcmp(command_string(port, PORT_NAME), port_name) != 0)
            continue;
        const uint8_t *field = port->bytes + PORT_ADDRESS;
        uint64_t address = port->kind == COMMAND_PORT32 ? load32(field) : load64(field);
        for (int slot = (int)r->container->target->first_surface_slot; slot < SLOT_COUNT; slot++) {
            if (slot_address(r, slot) != address || r->container->program.slots[slot] != NO_SURFACE)
                continue;
            const struct section *section = slot_section(r, slot, "__FVMLIB");
            tensor->slot = slot;
            if (section && load32(section->segment + SEGMENT_PROTECTION) == tensor->surface.role)
                return section;
        }
    }
    return NULL;
}

static bool read_tensor(struct commands *r, const struct command *command)
{
    struct container *container = r->container;
    struct container_tensor *tensor = &container->tensors[container->tensor_count];
    struct surface *surface = &tensor->surface;
    const char *name = command_string(command, TENSOR_NAME);
    const char *port_name = command_string(command, TENSOR_PORT);
    uint32_t role = load32(command->bytes + TENSOR_ROLE);
    if (!name || !port_name || (role != ROLE_INPUT && role != ROLE_OUTPUT))
        return damaged(r, "a tensor has no name, or is neither input nor output");

    char *plain = arena_strdup(r->file->arena, name);
    size_t length = strlen(plain), suffix = strlen(OUTPUT_SUFFIX);
    if (role == ROLE_OUTPUT && length > suffix && !strcmp(plain + length - suffix, OUTPUT_SUFFIX))
        plain[length - suffix] = 0;
    surface->name = plain;
    surface->role = role;
    tensor->element_type = load32(command->bytes + TENSOR_TYPE);
    for (size_t axis = 0; axis < 4; axis++) {
        surface->shape[axis] = load32(command->bytes + TENSOR_SHAPE + 4 * axis);
        tensor->strides[axis] = load_size(command->bytes + TENSOR_STRIDES + 8 * axis);
    }

    const struct section *section = bind_tensor(r, port_name, tensor);
    if (!section)
        return input_error(r->file, "damaged program: tensor '%s' is bound to no slot", plain);
    int64_t bytes;
    if (__builtin_mul_overflow(surface->shape[0], tensor->strides[0], &bytes) || bytes == 0 ||
        bytes > min64(load_size(section->segment + SEGMENT_SIZE), ADDRESS_WINDOW_BYTES))
        return input_error(r->file, "damaged program: tensor '%s' does not fit its segment", plain);
    surface->bytes = max64(bytes, load_size(section->bytes + SECTION_SIZE));
    container->program.slots[tensor->slot] = container->tensor_count++;
    return true;
}

bool container_read(const struct input_file *file, int64_t offset, struct container *container)
{
    *container = (struct container){.program.file_offset = offset};
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        container->program.slots[slot] = NO_SURFACE;
    struct commands r = {.file = file, .start = offset, .container = container};
    if (!read_commands(&r) || !read_program(&r))
        return false;
    for (size_t i = 0; i < r.tensor_count; i++)
        if (!read_tensor(&r, &r.tensors[i]))
            return false;
    for (int slot = (int)container->target->first_surface_slot; slot < SLOT_COUNT; slot++)
        if (slot_address(&r, slot) && container->program.slots[slot] == NO_SURFACE &&
            slot != (int)container->program.stream.constants_slot)
            return input_error(file, "slot %d is bound to something other than a tensor", slot);
    return true;
}
