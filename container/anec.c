/* Writes .anec, the input of libane (eiln/ane): a header of sizes and shapes in one 4 KiB page,
 * then one program's tasks and constants. The format has no names and no roles. libane takes
 * the outputs to lie from slot 4 and the inputs after them, so other slots are renumbered.
 * Every libane must then number the inputs as the model does. */
#include "container/anec.h"

#include <string.h>

#include "container/checksum.h"
#include "container/container.h"
#include "container/upgrade.h"

enum {
    ANEC_PAYLOAD_BYTES = 0x00,
    ANEC_FIRST_TASK_BYTES = 0x08,
    ANEC_TASK_COUNT = 0x0c,
    ANEC_TASK_BYTES = 0x10,
    ANEC_CONSTANT_BYTES = 0x18,
    ANEC_INPUT_COUNT = 0x20,
    ANEC_OUTPUT_COUNT = 0x24,
    ANEC_SLOT_PAGES = 0x28,
    ANEC_SHAPES = 0xa8,
    ANEC_SHAPE_BYTES = 6 * 8,
    ANEC_PAYLOAD = 0x1000,

    DRIVER_ALIGNMENT = 16, /* the driver looks for the constants at the next multiple of this */
    TASK_HEADER_BYTES = 40,
};

static bool check_fits(const struct model *model, const struct loc *loc, struct diag *diag)
{
    const struct entry *entry = model_main(model);
    const char *fitting = chip_with_driver(DRIVER_ABI_ANE_ACCEL)->name;
    if (model->target->launch.driver != DRIVER_ABI_ANE_ACCEL)
        return diag_error(diag, loc,
                          "an .anec file holds only programs for %s, and this is for %s; compile "
                          "with --target %s, or write an .hwx file",
                          fitting, model->target->name, fitting);
    if (!model->context && model_main(model)->lookup_count)
        return diag_error(diag, loc, "an .anec file cannot look up the ids of '%s'; write an .hwx",
                          model->tensors[model_main(model)->lookups->input].name);
    if (model->context)
        return diag_error(diag, loc,
                          "an .anec file cannot hold a decoder's tables and cache; write an .hwx "
                          "file");
    if (entry->program_count != 1)
        return diag_error(diag, loc,
                          "an .anec file holds one program, and this model needs %zu; write an "
                          ".hwx file",
                          entry->program_count);
    return true;
}

static void renumber(uint32_t *slot, const uint32_t new_slots[SLOT_COUNT])
{
    if (*slot < SLOT_COUNT && new_slots[*slot])
        *slot = new_slots[*slot];
}

/* The libane of joshuaswarren/omarchy-ane numbers first the inputs that a task names as a source
 * (libane/ane_bind.h), and only then those read as a kernel or not at all. Returns the inputs that
 * it would put out of order, a bit for each slot. */
static uint32_t find_overtaken_inputs(const struct model *model, const struct program *program,
                                      const struct task *tasks)
{
    uint32_t sources = 0, unnamed = 0, overtaken = 0;
    for (size_t i = 0; i < program->stream.task_count; i++)
        for (int port = PORT_SOURCE1; port <= PORT_SOURCE2; port++)
            sources |= tasks[i].ports[port].dma.enabled << tasks[i].ports[port].dma.slot;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (program->slots[slot] == NO_SURFACE ||
            model->surfaces[program->slots[slot]].role != ROLE_INPUT)
            continue;
        if (sources >> slot & 1)
            overtaken = unnamed;
        else
            unnamed |= UINT32_C(1) << slot;
    }
    return overtaken;
}

/* That libane takes a source as named unless its cache hints are the idle ones. The chip has its
 * own bits for a second source, and those stay off. */
static bool name_in_idle_source(struct task *task, uint32_t slot)
{
    struct port *idle = &task->ports[PORT_SOURCE2];
    if (task_uses_port(task, PORT_SOURCE2) || idle->dma.enabled || idle->dma.bound)
        return false;
    idle->dma.slot = slot;
    idle->dma.no_reuse_hint = HINT_LAST_READ;
    return true;
}

/* Encoding a task again could order its packets otherwise than its compiler did. So only the bits
 * that differ between two encodings, of the old task and the new, are changed; and past its header
 * only if the old one is what the file has. */
static bool rewrite_tasks(struct arena *arena, const struct model *model, struct program *program,
                          const uint32_t new_slots[SLOT_COUNT], struct diag *diag)
{
    struct task_stream *stream = &program->stream;
    struct task *tasks = tasks_decode(arena, model->target, stream, diag);
    if (!tasks)
        return false;
    struct task *moved = arena_copy(arena, tasks, stream->task_count * sizeof *tasks);
    for (struct task *task = moved; task < moved + stream->task_count; task++) {
        for (int port = 0; port < PORT_COUNT; port++)
            renumber(&task->ports[port].dma.slot, new_slots);
        renumber(&task->kernel.slot, new_slots);
    }
    uint32_t overtaken = find_overtaken_inputs(model, program, moved);
    uint8_t *bytes = arena_copy(arena, stream->bytes, stream->size);
    stream->bytes = bytes;
    for (size_t i = 0, offset = 0; i < stream->task_count; offset = tasks[i++].header.next_offset) {
        if (!overtaken && memcmp(&tasks[i], &moved[i], sizeof *tasks) == 0)
            continue;
        struct task_stream before, after;
        if (!tasks_encode(arena, model->target, &tasks[i], 1, &before, diag))
            return false;
        size_t reach = TASK_HEADER_BYTES;
        if (overtaken && before.size <= stream->size - offset &&
            memcmp(before.bytes + reach, bytes + offset + reach, before.size - reach) == 0 &&
            name_in_idle_source(&moved[i], (uint32_t)__builtin_ctz(overtaken))) {
            overtaken &= overtaken - 1;
            reach = before.size;
        }
        if (!tasks_encode(arena, model->target, &moved[i], 1, &after, diag))
            return false;
        for (size_t at = 0; at < reach; at++)
            bytes[offset + at] ^= before.bytes[at] ^ after.bytes[at];
    }
    if (overtaken)
        diag_warning(diag, NULL,
                     "omarchy-ane's libane will number the inputs out of order: it puts last those "
                     "that are unused or read only as weights, such as the one in slot %d",
                     __builtin_ctz(overtaken));
    return true;
}

/* Compilers from macOS 14 on put the inputs first. */
static bool put_outputs_first(struct arena *arena, const struct model *model,
                              struct program *program, struct diag *diag)
{
    const struct program *old = model_main(model)->programs;
    uint32_t new_slots[SLOT_COUNT] = {0}, next = model->target->first_surface_slot;
    *program = *old;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        program->slots[slot] = NO_SURFACE;
    for (enum role role = ROLE_OUTPUT; role >= ROLE_INPUT; role--) {
        for (uint32_t slot = 0; slot < SLOT_COUNT; slot++) {
            if (old->slots[slot] == NO_SURFACE || model->surfaces[old->slots[slot]].role != role)
                continue;
            new_slots[slot] = next;
            program->slots[next++] = old->slots[slot];
        }
    }
    return rewrite_tasks(arena, model, program, new_slots, diag);
}

static void describe_slots(uint8_t *header, const struct model *model,
                           const struct program *program)
{
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        if (program->slots[slot] == NO_SURFACE)
            continue;
        const struct surface *surface = &model->surfaces[program->slots[slot]];
        uint8_t *count =
            header + (surface->role == ROLE_INPUT ? ANEC_INPUT_COUNT : ANEC_OUTPUT_COUNT);
        store32(count, load32(count) + 1);
        store32(header + ANEC_SLOT_PAGES + 4 * slot, ceil_div(surface->bytes, PAGE_BYTES));

        uint8_t *shape = header + ANEC_SHAPES + slot * ANEC_SHAPE_BYTES;
        int64_t strides[4];
        surface_strides(surface, strides);
        for (size_t axis = 0; axis < 4; axis++)
            store64(shape + 8 * axis, surface->shape[axis]);
        store64(shape + 32, strides[1]);
        store64(shape + 40, strides[2]);
    }
}

int64_t anec_write_head(struct arena *arena, const struct model *model, const struct loc *loc,
                        struct output *output, struct diag *diag)
{
    struct program program;
    if (!check_fits(model, loc, diag) || !put_outputs_first(arena, model, &program, diag))
        return 0;
    const struct task_stream *stream = &program.stream;
    int64_t task_bytes = (int64_t)stream->size, gap = driver_task_bytes(stream);
    int64_t payload_bytes = gap + constants_section_bytes(&program);

    uint8_t header[ANEC_PAYLOAD] = {0};
    store64(header + ANEC_PAYLOAD_BYTES, payload_bytes);
    store32(header + ANEC_FIRST_TASK_BYTES, (int64_t)stream->first_task_size);
    store32(header + ANEC_TASK_COUNT, (int64_t)stream->task_count);
    bool is_enough = align_up(task_bytes, DRIVER_ALIGNMENT) == gap &&
                     stream->size >= stream->task_count * stream->first_task_size;
    store64(header + ANEC_TASK_BYTES, is_enough ? task_bytes : gap);
    store64(header + ANEC_CONSTANT_BYTES, constants_section_bytes(&program));
    store32(header + ANEC_SLOT_PAGES + 4 * SLOT_TASKS, ceil_div(payload_bytes, PAGE_BYTES));
    store32(header + ANEC_SLOT_PAGES + 4 * SLOT_SCRATCH,
            ceil_div(program.scratch_bytes, PAGE_BYTES));
    describe_slots(header, model, &program);
    bool written = output_reserve(output, ANEC_PAYLOAD + payload_bytes, diag) &&
                   output_write(output, header, sizeof header, 0, diag) &&
                   output_write(output, stream->bytes, stream->size, ANEC_PAYLOAD, diag);
    return written ? ANEC_PAYLOAD + gap : 0;
}

bool convert_to_anec(struct arena *arena, const char *hwx_path, struct output *output,
                     struct diag *diag)
{
    struct input_file file = {.arena = arena, .path = hwx_path, .diag = diag};
    file.fd = file_open(arena, hwx_path, &file.bytes, NULL, diag);
    const struct model *model =
        file.fd < 0 ? NULL : model_read(arena, file.fd, file.bytes, hwx_path, diag);
    int64_t constants = model ? anec_write_head(arena, model, IN_FILE(hwx_path), output, diag) : 0;
    if (!constants || !checksum_verify(&file, model, 0))
        return false;
    const struct program *program = model_main(model)->programs;
    if (model->version > 0) { /* ours, which a loader would refuse for a broken rule */
        const struct task *tasks = tasks_decode(arena, model->target, &program->stream, diag);
        if (!tasks || !program_check(model, program, tasks, diag))
            return false;
        model_warn_of_lessons(arena, model, hwx_path, diag);
    }
    return copy_constants(&file, program, output, constants);
}
