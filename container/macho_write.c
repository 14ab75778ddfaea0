/* Writes a program in Apple's container, up to where its constants begin, in the form
 * that the chip's description gives. */
#include <inttypes.h>
#include <string.h>

#include "container/macho.h"

#define FIRST_ADDRESS INT64_C(0x30000000)
#define PROCEDURE "net"

enum {
    LONGEST_PORT_NAME = 200,
    SYMBOL_IN_SECTION = 0x0f,
    SYMBOL_LAYOUT = 0x20,
    SYMBOL_TYPE = 0x80,
    RELOCATION_KIND = 0x05000000, /* local, relative, four bytes */
    SYMBOL_MARK = 2,              /* a description of unknown meaning */
    FILE_EXECUTABLE = 2,
    FILE_FLAGS = 0x200000,

    MAY_READ = 1,
    MAY_WRITE = 2,
    MAY_EXECUTE = 4,
    SEGMENT_IS_TENSOR = 2,
    SEGMENT_NOT_RELOCATED = 4,
    PAGE_LOG2 = 14,
    LINE_LOG2 = 6,

    /* A section's flags, named for what Apple's files have in it. */
    HOLDS_INPUT = 0x21,
    HOLDS_OUTPUT = 0x23,
    HOLDS_SCRATCH = 0x25,
    HOLDS_CONSTANTS = 0x26,
    HOLDS_TASKS = 0x28,
    HAS_RELOCATIONS = 0x100,
};

/* Element types in the debugger's "stabs" notation; ELEMENT_FP16 counts from 1 in this list. */
static const char *const element_types[] = {
    "void:t1=1",
    "int8:t2=r2;0;127",
    "uint8:t3=r1;0;255",
    "int16:t4=r1;-32768;32767",
    "float16:t5=r1;2;0",
    "float:t6=r1;4;0",
    "raw10:t7=r1;-512;511",
    "lut:t8=",
    "uint4:t9=r1;0;15",
    "uint6:t10=r1;0;63",
    "uint1:t11=r1;0,1",
    "uint2:t12=r1;0;3",
    "packed10:t13=r1;-512;511",
    "y10:t14=r1;-512;511",
    "uint16:t15=r1;0;65535",
};

struct bound_tensor {
    const struct surface *surface;
    const char *name;
    int slot;
};

struct writer {
    struct text *head;
    const struct chip *target;
    const struct container_form *form;
    struct program *program;
    struct bound_tensor tensors[SLOT_COUNT]; /* in the order of their segments */
    size_t tensor_count;

    int64_t addresses[SLOT_COUNT], next_address;
    int ordinals[SLOT_COUNT], section_count;
    int command_count, constants_slot;
    size_t text_command, weights_command; /* the second is 0 without a segment for weights */
    struct text symbols, strings;
};

static uint8_t *append_zeros(struct text *text, size_t size)
{
    static const char zeros[256];
    size_t start = text->length;
    text_append(text, zeros, 0);
    while (text->length < start + size)
        text_append(text, zeros,
                    (size_t)min64(sizeof zeros, (int64_t)(start + size - text->length)));
    return (uint8_t *)text->data + start;
}

static void pad(struct text *text, int64_t alignment)
{
    append_zeros(text, (size_t)align_up((int64_t)text->length, alignment) - text->length);
}

/* The result is good until the next thing is appended. */
static uint8_t *add_command(struct writer *w, uint32_t kind, size_t size)
{
    int64_t padded = align_up((int64_t)size, 8);
    uint8_t *command = append_zeros(w->head, (size_t)padded);
    store32(command, kind);
    store32(command + COMMAND_SIZE, padded);
    w->command_count++;
    return command;
}

static void store_string(uint8_t *at, const char *string)
{
    memcpy(at, string, strlen(string) + 1);
}

/* Apple's structures find a tensor by name and quote it inside symbols, so there it gets a name
 * that is plain and unique. Our note has the real one. */
static const char *port_name(const struct writer *w, const char *name, int slot)
{
    struct arena *arena = w->head->arena;
    char *plain = arena_printf(arena, "%.*s", LONGEST_PORT_NAME, *name ? name : "_");
    for (char *c = plain; *c; c++)
        if (!(*c >= '0' && *c <= '9') && !((*c | 0x20) >= 'a' && (*c | 0x20) <= 'z') && *c != '.')
            *c = '_';
    for (size_t i = 0; i < w->tensor_count; i++)
        if (strcmp(w->tensors[i].name, plain) == 0)
            return arena_printf(arena, "%s-%d", plain, slot);
    return plain;
}

/* In the order of the slots: all in one round, or the inputs in one and the outputs in the next. */
static void list_tensors(struct writer *w, const struct model *model)
{
    for (enum role role = ROLE_INPUT; role <= ROLE_OUTPUT; role++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            if (w->program->slots[slot] == NO_SURFACE)
                continue;
            const struct surface *surface = &model->surfaces[w->program->slots[slot]];
            if (role != (w->form->inputs_first ? surface->role : ROLE_INPUT))
                continue;
            const char *name = port_name(w, surface->name, slot);
            w->tensors[w->tensor_count++] = (struct bound_tensor){surface, name, slot};
        }
    }
}

static uint8_t *add_segment(struct writer *w, const char *name, int64_t size, int protection,
                            int flags, int sections)
{
    uint8_t *segment =
        add_command(w, COMMAND_SEGMENT, SEGMENT_BYTES + (size_t)sections * SECTION_BYTES);
    store_string(segment + SEGMENT_NAME, name);
    store64(segment + SEGMENT_ADDRESS, w->next_address);
    store64(segment + SEGMENT_SIZE, align_up(size, PAGE_BYTES));
    store32(segment + SEGMENT_MAX_PROTECTION, protection);
    store32(segment + SEGMENT_PROTECTION, protection);
    store32(segment + SEGMENT_SECTION_COUNT, sections);
    store32(segment + SEGMENT_FLAGS, flags);
    w->next_address += align_up(size, PAGE_BYTES);
    return segment;
}

struct section_spec {
    const char *name;
    int slot;
    int64_t offset, size; /* in its segment */
    int alignment_log2, flags;
};

static void set_section(struct writer *w, uint8_t *segment, size_t index, struct section_spec form)
{
    uint8_t *section = segment + SEGMENT_BYTES + index * SECTION_BYTES;
    w->addresses[form.slot] = (int64_t)load64(segment + SEGMENT_ADDRESS) + form.offset;
    w->ordinals[form.slot] = ++w->section_count;
    store_string(section, form.name);
    memcpy(section + SECTION_SEGMENT_NAME, segment + SEGMENT_NAME, MACHO_NAME_BYTES);
    store64(section + SECTION_ADDRESS, w->addresses[form.slot]);
    store64(section + SECTION_SIZE, form.size);
    store32(section + SECTION_ALIGNMENT, form.alignment_log2);
    store32(section + SECTION_FLAGS, form.flags);
}

static void add_text_segment(struct writer *w)
{
    const struct task_stream *stream = &w->program->stream;
    bool apart = w->constants_slot != SLOT_CONSTANTS;
    int64_t tasks = (int64_t)stream->size;
    int64_t constants = apart ? PAGE_BYTES : constants_section_bytes(w->program);
    int64_t gap = align_up(tasks, DMA_ALIGNMENT);
    bool relocated = stream->relocation_count > 0;
    w->text_command = w->head->length;
    uint8_t *segment = add_segment(w, "__TEXT", gap + constants, MAY_READ | MAY_EXECUTE,
                                   relocated ? 0 : SEGMENT_NOT_RELOCATED, 2);
    set_section(w, segment, 0,
                (struct section_spec){"__text", SLOT_TASKS, 0, tasks, PAGE_LOG2,
                                      HOLDS_TASKS | (relocated ? HAS_RELOCATIONS : 0)});
    set_section(w, segment, 1,
                (struct section_spec){"__const", SLOT_CONSTANTS, gap, constants, LINE_LOG2,
                                      HOLDS_CONSTANTS});
    if (!apart)
        return;
    int64_t weights = constants_section_bytes(w->program);
    w->weights_command = w->head->length;
    set_section(w, add_segment(w, WEIGHTS_SEGMENT, weights, MAY_READ, SEGMENT_NOT_RELOCATED, 1), 0,
                (struct section_spec){"__kern_0", w->constants_slot, 0, weights, LINE_LOG2,
                                      HOLDS_CONSTANTS});
}

static void add_segments(struct writer *w)
{
    add_segment(w, "__PAGEZERO", PAGE_BYTES, 0, SEGMENT_NOT_RELOCATED, 0);
    w->next_address = FIRST_ADDRESS;
    if (w->form->tasks_first)
        add_text_segment(w);
    int64_t scratch = w->program->scratch_bytes;
    if (scratch)
        set_section(
            w, add_segment(w, "__DATA", scratch, MAY_READ | MAY_WRITE, SEGMENT_NOT_RELOCATED, 1), 0,
            (struct section_spec){"__bss", SLOT_SCRATCH, 0, scratch, LINE_LOG2, HOLDS_SCRATCH});
    for (size_t i = 0; i < w->tensor_count; i++) {
        const struct surface *surface = w->tensors[i].surface;
        bool input = surface->role == ROLE_INPUT;
        uint8_t *segment = add_segment(w, "__FVMLIB", surface->bytes, input ? MAY_READ : MAY_WRITE,
                                       SEGMENT_IS_TENSOR | SEGMENT_NOT_RELOCATED, 1);
        set_section(w, segment, 0,
                    (struct section_spec){input ? "__const" : "__data", w->tensors[i].slot, 0,
                                          surface->bytes, PAGE_LOG2,
                                          input ? HOLDS_INPUT : HOLDS_OUTPUT});
    }
    if (!w->form->tasks_first)
        add_text_segment(w);
}

static void add_port(struct writer *w, const struct bound_tensor *tensor)
{
    int name = w->form->wide_ports ? PORT64_BYTES : PORT32_BYTES;
    uint8_t *port = add_command(w, w->form->wide_ports ? COMMAND_PORT64 : COMMAND_PORT32,
                                PORT64_BYTES + strlen(tensor->name) + 1);
    store32(port + PORT_NAME, name);
    store_bytes(port + PORT_ADDRESS, w->addresses[tensor->slot], name - PORT_ADDRESS);
    store_string(port + name, tensor->name);
}

struct header_totals {
    int64_t log_events, debug_events, longest_time;
};

/* What the program descriptor repeats from the tasks' headers. */
static struct header_totals total_headers(const struct writer *w)
{
    const struct task_stream *stream = &w->program->stream;
    struct header_totals totals = {0};
    size_t offset = stream_first_offset(w->target);
    for (size_t i = 0; i < stream->task_count; i++) {
        struct task_header header = stream_header(w->target, stream, offset);
        totals.longest_time = max64(totals.longest_time, header.time_estimate);
        totals.log_events += __builtin_popcount(header.log_events);
        totals.debug_events +=
            __builtin_popcount(header.debug_events) + w->form->descriptor.counts_tasks_as_events;
        offset = stream_next_offset(w->target, &header, offset);
    }
    return totals;
}

static uint8_t *add_descriptor(struct writer *w, uint32_t flavor, uint32_t bytes,
                               uint32_t procedure_field, size_t more_strings)
{
    uint8_t *descriptor =
        add_command(w, COMMAND_DESCRIPTOR, bytes + sizeof PROCEDURE + more_strings);
    store32(descriptor + DESCRIPTOR_FLAVOR, flavor);
    store32(descriptor + DESCRIPTOR_WORDS, (bytes - DESCRIPTOR_STATE) / 4);
    store32(descriptor + procedure_field, bytes);
    store_string(descriptor + bytes, PROCEDURE);
    return descriptor;
}

static void add_property(uint8_t *list, int tag, int64_t value)
{
    uint8_t *property = list + (size_t)load32(list) * PROPERTY_BYTES;
    store32(list, load32(list) + 1);
    store32(property + PROPERTY_TAG, tag);
    store32(property + PROPERTY_LENGTH, sizeof value);
    store64(property + PROPERTY_VALUE, value);
}

static void add_program_descriptor(struct writer *w)
{
    const struct task_stream *stream = &w->program->stream;
    const struct program_descriptor_form *form = &w->form->descriptor;
    struct header_totals totals = total_headers(w);
    uint8_t *descriptor = add_descriptor(w, form->flavor, form->bytes, form->procedure_at, 0);
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        store64(descriptor + DESCRIPTOR_STATE + slot * form->slot_stride, w->addresses[slot]);
    store64(descriptor + PROGRAM_FIRST_TASK, w->addresses[SLOT_TASKS]);
    store32(descriptor + form->task_count_at, (int64_t)stream->task_count);
    store32(descriptor + form->unknown_ffff_at, 0xffff);
    store32(descriptor + form->debug_events_at, totals.debug_events);
    store32(descriptor + form->log_events_at, totals.log_events);
    if (form->first_task_length_at)
        store32(descriptor + form->first_task_length_at, (int64_t)stream->first_task_size / 4 - 1);
    if (form->first_task_start_at)
        store32(descriptor + form->first_task_start_at,
                (int64_t)stream_first_offset(w->target) / 4);
    if (form->stream_words_at)
        store32(descriptor + form->stream_words_at, (int64_t)stream->size / 4);
    if (form->unknown_ones_at)
        store64(descriptor + form->unknown_ones_at, -1);
    if (form->unknown_property)
        add_property(descriptor + form->properties_at, PROPERTY_UNKNOWN, form->unknown_property);
    if (form->properties_at)
        add_property(descriptor + form->properties_at, PROPERTY_LONGEST_TIME, totals.longest_time);
}

static void add_tensor_descriptor(struct writer *w, const struct bound_tensor *tensor)
{
    const struct surface *surface = tensor->surface;
    bool output = surface->role == ROLE_OUTPUT;
    const char *name =
        arena_printf(w->head->arena, "%s%s", tensor->name, output ? OUTPUT_SUFFIX : "");
    size_t name_at = TENSOR_BYTES + sizeof PROCEDURE, port_at = name_at + strlen(name) + 1;
    uint8_t *descriptor = add_descriptor(w, FLAVOR_TENSOR, TENSOR_BYTES, TENSOR_PROCEDURE,
                                         strlen(name) + strlen(tensor->name) + 2);
    int64_t strides[4];
    surface_strides(surface, strides);
    for (size_t axis = 0; axis < 4; axis++) {
        store32(descriptor + TENSOR_SHAPE + 4 * axis, surface->shape[axis]);
        store64(descriptor + TENSOR_STRIDES + 8 * axis, strides[axis]);
    }
    int64_t row_padding = strides[2] - 2 * surface->shape[3];
    store32(descriptor + TENSOR_UNKNOWN_3, 3);
    store32(descriptor + TENSOR_ROLE, surface->role);
    store32(descriptor + TENSOR_TYPE, ELEMENT_FP16);
    store32(descriptor + TENSOR_DEPTH, 1);
    store32(descriptor + TENSOR_INTERLEAVE, 1);
    store64(descriptor + TENSOR_SIZE, strides[0]);
    store64(descriptor + TENSOR_END,
            strides[0] - (output && w->form->trims_outputs ? row_padding : 0));
    store32(descriptor + TENSOR_NAME, (int64_t)name_at);
    store_string(descriptor + name_at, name);
    store32(descriptor + TENSOR_PORT, (int64_t)port_at);
    store_string(descriptor + port_at, tensor->name);
}

static void add_banner(struct writer *w)
{
    const char *banner = arena_printf(w->head->arena, OUR_BANNER "%s\n\t-t %s\n", ANECC_VERSION,
                                      w->target->chip_name);
    store_string(add_command(w, COMMAND_BANNER, COMMAND_BYTES + strlen(banner) + 1) + COMMAND_BYTES,
                 banner);
}

/* Its name is what was printed to `strings` from `name_at` on. */
static void add_symbol(struct writer *w, size_t name_at, int type, int section, int description,
                       int64_t value)
{
    append_zeros(&w->strings, 1);
    uint8_t *symbol = append_zeros(&w->symbols, SYMBOL_BYTES);
    store32(symbol, (int64_t)name_at);
    symbol[4] = (uint8_t)type;
    symbol[5] = (uint8_t)section;
    store_bytes(symbol + 6, description, 2);
    store64(symbol + 8, value);
}

/* Apple names a constant by 64 hex digits that hash something unknown. Ours are its offset, since
 * nothing ahead of the weights may depend on their values. */
static void add_constant_symbols(struct writer *w, const struct constant_symbol *symbols,
                                 size_t count)
{
    int64_t first_offset = 0;
    for (size_t i = 0; i < count; i++) {
        size_t name_at = w->strings.length;
        if (symbols[i].core <= 0)
            first_offset = symbols[i].offset;
        text_printf(&w->strings, "K%064" PRIX64, (uint64_t)first_offset);
        if (symbols[i].core >= 0)
            text_printf(&w->strings, "_ne_%d", symbols[i].core);
        add_symbol(w, name_at, SYMBOL_IN_SECTION, w->ordinals[w->constants_slot], SYMBOL_MARK,
                   w->addresses[w->constants_slot] + symbols[i].offset);
    }
}

static void add_tensor_symbols(struct writer *w)
{
    for (size_t i = 0; i < w->tensor_count; i++) {
        const struct bound_tensor *tensor = &w->tensors[i];
        size_t name_at = w->strings.length;
        text_printf(&w->strings, "%s", tensor->name);
        add_symbol(w, name_at, SYMBOL_IN_SECTION, w->ordinals[tensor->slot],
                   w->form->marks_inputs && tensor->surface->role == ROLE_INPUT ? SYMBOL_MARK : 0,
                   w->addresses[tensor->slot]);
    }
    for (size_t i = 0; i < COUNT_OF(element_types); i++) {
        size_t name_at = w->strings.length;
        text_printf(&w->strings, "%s", element_types[i]);
        add_symbol(w, name_at, SYMBOL_TYPE, 0, 0, 0);
    }
    for (size_t i = 0; i < w->tensor_count; i++) {
        const struct surface *surface = w->tensors[i].surface;
        /* A tensor takes five type numbers: its own, and one for each axis. */
        int type = (int)(COUNT_OF(element_types) + 1 + 5 * i);
        int64_t strides[4];
        surface_strides(surface, strides);
        size_t name_at = w->strings.length;
        text_printf(&w->strings, "%s:t%d=", w->tensors[i].name, type);
        for (int axis = 0; axis < 4; axis++)
            text_printf(&w->strings, "ar1;0;%" PRId64 ";%d=s%" PRId64 "%c:", surface->shape[axis],
                        type + 1 + axis, strides[axis], "nchw"[axis]);
        text_printf(&w->strings, "%d", ELEMENT_FP16);
        add_symbol(w, name_at, SYMBOL_LAYOUT, 0, type % 32, 0);
    }
}

/* The last command, and the tables that it describes. */
static void add_symbol_table(struct writer *w)
{
    uint8_t *command = add_command(w, COMMAND_SYMBOLS, COMMAND_BYTES + 16);
    int64_t end = (int64_t)w->head->length;
    store32(command + COMMAND_BYTES, end);
    store32(command + COMMAND_BYTES + 4, (int64_t)w->symbols.length / SYMBOL_BYTES);
    store32(command + COMMAND_BYTES + 8, end + (int64_t)w->symbols.length);
    store32(command + COMMAND_BYTES + 12, (int64_t)w->strings.length);

    uint8_t *header = (uint8_t *)w->head->data;
    store32(header, MACHO_MAGIC);
    store32(header + HEADER_CPU_TYPE, MACHO_CPU_TYPE);
    store32(header + HEADER_CPU_SUBTYPE, w->form->cpu_subtype);
    store32(header + HEADER_FILE_TYPE, FILE_EXECUTABLE);
    store32(header + HEADER_COMMAND_COUNT, w->command_count);
    store32(header + HEADER_COMMAND_BYTES, end - HEADER_BYTES);
    store32(header + HEADER_FLAGS, FILE_FLAGS);

    text_append(w->head, w->symbols.data, w->symbols.length);
    text_append(w->head, w->strings.data, w->strings.length);
    pad(w->head, 8);
}

static void add_relocations(struct writer *w)
{
    const struct task_stream *stream = &w->program->stream;
    uint8_t *text = (uint8_t *)w->head->data + w->text_command + SEGMENT_BYTES;
    store32(text + SECTION_RELOCATION_OFFSET,
            stream->relocation_count ? (int64_t)w->head->length : 0);
    store32(text + SECTION_RELOCATION_COUNT, (int64_t)stream->relocation_count);
    for (size_t i = 0; i < stream->relocation_count; i++) {
        uint8_t *entry = append_zeros(w->head, RELOCATION_BYTES);
        store32(entry, stream->relocations[i]);
        store32(entry + 4, RELOCATION_KIND + w->ordinals[w->constants_slot]);
    }
}

static void add_tasks(struct writer *w)
{
    struct program *program = w->program;
    pad(w->head, PAGE_BYTES);
    uint8_t *segment = (uint8_t *)w->head->data + w->text_command;
    int64_t segment_bytes = (int64_t)load64(segment + SEGMENT_SIZE);
    program->file_offset = 0;
    program->tasks_offset = (int64_t)w->head->length;
    program->constants_offset =
        program->tasks_offset + w->addresses[SLOT_CONSTANTS] - w->addresses[SLOT_TASKS];
    program->file_bytes = program->tasks_offset + segment_bytes;
    store64(segment + SEGMENT_FILE_OFFSET, program->tasks_offset);
    store64(segment + SEGMENT_FILE_SIZE, segment_bytes);
    store32(segment + SEGMENT_BYTES + SECTION_FILE_OFFSET, program->tasks_offset);
    store32(segment + SEGMENT_BYTES + SECTION_BYTES + SECTION_FILE_OFFSET,
            program->constants_offset);
    if (w->weights_command) {
        uint8_t *weights = (uint8_t *)w->head->data + w->weights_command;
        program->constants_offset = program->file_bytes;
        program->file_bytes += (int64_t)load64(weights + SEGMENT_SIZE);
        store64(weights + SEGMENT_FILE_OFFSET, program->constants_offset);
        store64(weights + SEGMENT_FILE_SIZE, program->file_bytes - program->constants_offset);
        store32(weights + SEGMENT_BYTES + SECTION_FILE_OFFSET, program->constants_offset);
    }
    text_append(w->head, program->stream.bytes, program->stream.size);
}

bool container_write(struct text *head, const struct model *model, const struct text *note,
                     const struct constant_symbol *symbols, size_t symbol_count, struct diag *diag)
{
    struct writer w = {.head = head,
                       .target = model->target,
                       .form = model->target->container,
                       .program = &model_main(model)->programs[0],
                       .symbols.arena = head->arena,
                       .strings.arena = head->arena};
    w.constants_slot = (int)max64(w.program->stream.constants_slot, SLOT_CONSTANTS);
    append_zeros(head, HEADER_BYTES);
    list_tensors(&w, model);
    add_segments(&w);
    if (w.next_address > 4 * GIB)
        return diag_error(diag, NULL,
                          "a program's tasks, constants, scratch and tensors take %" PRId64
                          " bytes; the limit is %" PRId64,
                          w.next_address - FIRST_ADDRESS, 4 * GIB - FIRST_ADDRESS);
    for (size_t i = 0; i < w.tensor_count; i++)
        add_port(&w, &w.tensors[i]);
    add_program_descriptor(&w);
    for (enum role role = ROLE_INPUT; role <= ROLE_OUTPUT; role++)
        for (size_t i = 0; i < w.tensor_count; i++)
            if (w.tensors[i].surface->role == role)
                add_tensor_descriptor(&w, &w.tensors[i]);
    add_banner(&w);
    size_t note_command = head->length;
    store_string(add_command(&w, COMMAND_NOTE, NOTE_BYTES) + COMMAND_BYTES, NOTE_OWNER);

    append_zeros(&w.strings, 1);
    add_constant_symbols(&w, symbols, symbol_count);
    add_tensor_symbols(&w);
    add_symbol_table(&w);
    add_relocations(&w);

    store64((uint8_t *)head->data + note_command + NOTE_OFFSET, (int64_t)head->length);
    store64((uint8_t *)head->data + note_command + NOTE_SIZE, (int64_t)note->length);
    text_append(head, note->data, note->length);
    add_tasks(&w);
    return true;
}
