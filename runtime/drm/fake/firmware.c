/* For tests: major version 2 of the faked driver, and the firmware behind it. It reads the calls
 * and the sections by their published offsets, and shares no code with abi_firmware.c.
 *
 * It is stricter than what is known of the real one. A wrong constant in a section, a run whose
 * buffers disagree with them and a buffer without a guard page all quarantine it.
 *
 *   FAKE_ANE_BOOT=FILE    keeps what outlasts a process; delete the file to reboot
 *   FAKE_ANE_KEEPS=1      as the older drivers: closing the node unloads nothing
 *   FAKE_ANE_TABLE=N      the table holds N programs; default 250
 *   FAKE_ANE_REFUSE=N     the firmware refuses a program of N tasks or more
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "container/hash.h"
#include "runtime/drm/fake/fake.h"

enum { GENERIC = 1, KERNEL, DESCRIPTOR, OPERATION, PROCEDURE, PROPERTIES = 7, LAST_SECTION = 9 };
enum { TABLE_ENTRIES = 250, MOST_BINDS = 64, PROGRAM_IDS = 700, PROCESS_IDS = 3000 };

struct section {
    int64_t offset; /* in the memory file */
    uint64_t size;
    uint8_t *copy; /* during a call */
};

struct loaded_program {
    struct section sections[LAST_SECTION + 1];
    struct device_buffer code; /* the emulator's: tasks, then constants */
    bool users[FAKE_DESCRIPTORS];
    bool has_process;
};

static struct {
    struct {
        uint64_t quarantined;
        uint64_t digests[TABLE_ENTRIES]; /* 0: a free entry. The real driver's are SHA-256. */
    } boot;
    struct loaded_program programs[TABLE_ENTRIES]; /* those of the entries that this process uses */
    unsigned loads;
} firmware; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables) */

static void exchange_boot(bool saves)
{
    const char *path = getenv("FAKE_ANE_BOOT");
    FILE *file = path ? fopen(path, saves ? "wb" : "rb") : NULL;
    if (!file)
        return;
    size_t done = saves ? fwrite(&firmware.boot, sizeof firmware.boot, 1, file)
                        : fread(&firmware.boot, sizeof firmware.boot, 1, file);
    if (fclose(file) != 0 || done != 1)
        abort();
}

static int quarantine(int error, const char *reason)
{
    (void)fprintf(stderr, "fake ane: quarantined: %s\n", reason);
    firmware.boot.quarantined = true;
    return error;
}

static const uint8_t *pointer_at(const uint8_t *argument, size_t offset)
{
    const uint8_t *pointer = NULL;
    memcpy((void *)&pointer, argument + offset, sizeof pointer);
    return pointer;
}

/* The firmware reads sections in place, so every call fetches them again. */
static void fetch_sections(struct section *sections)
{
    for (struct section *s = sections; s <= sections + LAST_SECTION; s++) {
        s->copy = malloc(s->size + 1);
        if (!s->copy || fake_read(s->copy, s->size, s->offset) != 0)
            abort();
    }
}

static void drop_sections(struct section *sections)
{
    for (int id = 0; id <= LAST_SECTION; id++) {
        free(sections[id].copy);
        sections[id].copy = NULL;
    }
}

/* All ones past the section's end. */
static uint64_t word(const struct section *section, uint64_t offset)
{
    return offset + 4 <= section->size ? fake_get(section->copy, offset, 4) : UINT32_MAX;
}

/* The offset of the first entry with that buffer id, or 0. */
static uint64_t generic_entry(const struct section *generic, uint64_t id)
{
    for (uint64_t at = 0x208; at < generic->size; at += 0x30)
        if (word(generic, at + 4) == id)
            return at;
    return 0;
}

static const char *check_generic(const struct section *generic)
{
    if (word(generic, 0) != 1 || word(generic, 4) != 0x10)
        return "the generic section's opening words";
    if (generic->size != 0x208 + 0x30 * word(generic, 0x204))
        return "the generic section's count";
    for (uint64_t at = 0x208; at < generic->size; at += 0x30) {
        uint64_t id = word(generic, at + 4), type = word(generic, at + 8);
        if (id == KERNEL || id == DESCRIPTOR || generic_entry(generic, id) != at)
            return "a buffer id is reserved or repeated";
        if (word(generic, at) != 1 || type > 1 || word(generic, at + 0x10) != type + 1 ||
            word(generic, at + 0x20) % FAKE_PAGE_BYTES || word(generic, at + 0x28) != 0xffff)
            return "a generic entry";
    }
    return NULL;
}

static const char *check_operation(const struct section *operation, const struct section *generic)
{
    if (operation->size != 0x410 || word(operation, 0) != 1 || word(operation, 0xc) > 60)
        return "the operation section's head";
    uint64_t previous = 0;
    for (uint64_t i = 0; i < word(operation, 0xc); i++) {
        uint64_t slot = word(operation, 0x10 + 8 * i), id = word(operation, 0x14 + 8 * i);
        if (slot <= previous || slot >= SLOT_COUNT ||
            (slot == 1 ? id != KERNEL : !generic_entry(generic, id)))
            return "a pair of a slot and a buffer";
        previous = slot;
    }
    return NULL;
}

static const char *check_procedure(const struct section *procedure)
{
    static const uint32_t tail[] = {1, 3, 0, 0, 1, 0, 0xffffffff, 4};
    bool good = procedure->size == 0x38 && word(procedure, 0) == 1 && word(procedure, 8) == 0x18 &&
                word(procedure, 0x10) == 0x20 &&
                memcmp(procedure->copy + 0x18, tail, sizeof tail) == 0;
    return good ? NULL : "the procedure section";
}

static const char *check_stream(const struct section *stream, const struct section *properties)
{
    uint64_t stated = word(properties, 0xc), count = 0;
    if (properties->size != 0x28 || word(properties, 0) != 1 ||
        word(properties, 0x20) != stream->size)
        return "the task properties";
    if (word(stream, 0) || word(stream, 4) || word(stream, 8) || word(stream, 12))
        return "the stream's first 16 bytes";
    for (uint64_t at = 16; at < stream->size; count++) {
        uint64_t bytes = 4 * (word(stream, at) >> 16 & 0x7ff);
        if (bytes == 0 || at + bytes > stream->size)
            return "a task's length";
        if (word(stream, at + 8) != (count ? 0U : 0x08U) + (count + 1 == stated ? 0x22U : 0U))
            return "a task's events";
        at += (bytes + 15) / 16 * 16;
    }
    if (count >= (uint64_t)fake_setting("FAKE_ANE_REFUSE", MAX_TASKS + 1))
        return "FAKE_ANE_REFUSE";
    return count && count == stated ? NULL : "the count of tasks";
}

static const char *check_sections(const struct section *s)
{
    const char *fault = s[KERNEL].size ? check_generic(&s[GENERIC]) : "no kernel section";
    fault = fault ? fault : check_operation(&s[OPERATION], &s[GENERIC]);
    fault = fault ? fault : check_procedure(&s[PROCEDURE]);
    return fault ? fault : check_stream(&s[DESCRIPTOR], &s[PROPERTIES]);
}

static bool is_guarded(const struct fake_buffer *buffer, uint64_t end)
{
    return end + FAKE_PAGE_BYTES <= (uint64_t)buffer->inner.bytes;
}

static int find_sections(int fd, const uint8_t *argument, struct section *sections)
{
    uint64_t count = fake_get(argument, 0x10, 4);
    if (count < 1 || count > LAST_SECTION || fake_get(argument, 0x14, 4) > MOST_BINDS ||
        fake_get(argument, 0x1c, 4))
        return EINVAL;
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *entry = pointer_at(argument, 0) + 24 * i;
        uint64_t id = fake_get(entry, 0, 4), size = fake_get(entry, 8, 8);
        uint64_t offset = fake_get(entry, 0x10, 8);
        const struct fake_buffer *buffer = fake_buffer_of(fd, fake_get(entry, 4, 4));
        if (id < 1 || id > LAST_SECTION || sections[id].size || !buffer ||
            offset + size > (uint64_t)buffer->inner.bytes)
            return EINVAL;
        if (!is_guarded(buffer, offset + size))
            return quarantine(EIO, "a section has no guard page");
        sections[id] = (struct section){buffer->offset + (int64_t)offset, size, NULL};
    }
    return 0;
}

/* The table's entry with that digest, or -1. */
static int find_entry(uint64_t digest)
{
    long entries = min64(fake_setting("FAKE_ANE_TABLE", TABLE_ENTRIES), TABLE_ENTRIES);
    for (int i = 0; i < entries; i++)
        if (firmware.boot.digests[i] == digest)
            return i;
    return -1;
}

static int load_program(int fd, uint8_t *argument)
{
    struct section sections[LAST_SECTION + 1] = {0};
    int error = find_sections(fd, argument, sections);
    if (error)
        return error;
    fetch_sections(sections);
    uint64_t digest = 0;
    for (uint64_t id = 1; id <= LAST_SECTION; id++)
        if (sections[id].copy)
            digest = XXH64(sections[id].copy, sections[id].size, digest + id) | 1;
    const char *fault = check_sections(sections);
    drop_sections(sections);

    int entry = find_entry(digest) >= 0 ? find_entry(digest) : find_entry(0);
    if (entry < 0)
        return ENOSPC;
    if (fault)
        return quarantine(EPROTO, fault);
    firmware.loads += firmware.boot.digests[entry] != digest;
    firmware.boot.digests[entry] = digest;
    struct loaded_program *program = &firmware.programs[entry];
    if (!program->sections[KERNEL].size)
        memcpy(program->sections, sections, sizeof sections);
    program->users[fd] = true;
    fake_put(argument, 0x18, 4, (uint64_t)entry + PROGRAM_IDS);
    return 0;
}

static struct loaded_program *program_of(int fd, const uint8_t *argument)
{
    uint64_t entry = fake_get(argument, 0, 4) - PROGRAM_IDS;
    bool ours = entry < TABLE_ENTRIES && firmware.programs[entry].users[fd];
    return ours ? &firmware.programs[entry] : NULL;
}

static uint64_t process_of(const struct loaded_program *program)
{
    return PROCESS_IDS + (uint64_t)(program - firmware.programs);
}

static int create_process(int fd, uint8_t *argument)
{
    struct loaded_program *program = program_of(fd, argument);
    if (!program)
        return ENOENT;
    program->has_process = true;
    fake_put(argument, 4, 4, process_of(program));
    return 0;
}

/* Gives each slot of the operation section the call's buffer with that id. */
static int bind_slots(int fd, const uint8_t *argument, const struct section *sections,
                      struct fake_buffer **bound)
{
    const struct section *generic = &sections[GENERIC], *operation = &sections[OPERATION];
    uint64_t count = fake_get(argument, 0x10, 4);
    if (count != word(generic, 0x204))
        return quarantine(EPROTO, "a run has not the generic section's number of buffers");
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *entry = pointer_at(argument, 0x18) + 32 * i;
        uint64_t id = fake_get(entry, 0, 4), size = fake_get(entry, 0x18, 8);
        struct fake_buffer *buffer = fake_buffer_of(fd, fake_get(entry, 4, 4));
        if (!buffer || size > (uint64_t)buffer->inner.bytes || fake_get(entry, 0xc, 4) ||
            fake_get(entry, 0x10, 8))
            return EINVAL;
        uint64_t at = generic_entry(generic, id);
        if (!at || word(generic, at + 8) != fake_get(entry, 8, 4) ||
            word(generic, at + 0x20) != size)
            return quarantine(EPROTO, "a run's buffer disagrees with the generic section");
        if (!is_guarded(buffer, size))
            return quarantine(EIO, "a run's buffer has no guard page");
        for (uint64_t pair = 0; pair < word(operation, 0xc); pair++)
            if (word(operation, 0x14 + 8 * pair) == id)
                bound[word(operation, 0x10 + 8 * pair)] = buffer;
    }
    return 0;
}

static int run_program(int fd, const uint8_t *argument, struct loaded_program *program)
{
    const struct section *sections = program->sections;
    const char *fault = check_sections(sections);
    if (fault)
        return quarantine(EPROTO, fault);
    struct fake_buffer *bound[SLOT_COUNT + 1] = {0};
    int error = bind_slots(fd, argument, sections, bound);
    int64_t kernel_at = align_up((int64_t)sections[DESCRIPTOR].size, DMA_ALIGNMENT);
    if (!error && !program->code.handle)
        error = fake_allocate_inner(kernel_at + (int64_t)sections[KERNEL].size, &program->code);
    if (error)
        return error;
    memcpy(program->code.memory, sections[DESCRIPTOR].copy, sections[DESCRIPTOR].size);
    memcpy(program->code.memory + kernel_at, sections[KERNEL].copy, sections[KERNEL].size);
    struct submission submission = {.task_bytes = (uint64_t)kernel_at,
                                    .task_count = (uint32_t)word(&sections[PROPERTIES], 0xc),
                                    .handles = {program->code.handle}};
    error = fake_run(&submission, bound);
    return error ? quarantine(error, "a run did not finish") : 0;
}

static int execute(int fd, const uint8_t *argument)
{
    uint64_t priority = fake_get(argument, 8, 4), count = fake_get(argument, 0x10, 4);
    if (priority < 2 || priority > 7 || count < 1 || count > MOST_BINDS ||
        fake_get(argument, 0x14, 4))
        return EINVAL;
    struct loaded_program *program = program_of(fd, argument);
    if (!program || !program->has_process || fake_get(argument, 4, 4) != process_of(program))
        return ENOENT;
    fetch_sections(program->sections);
    int error = run_program(fd, argument, program);
    drop_sections(program->sections);
    return error;
}

int fake_firmware_call(int fd, unsigned long request, uint8_t *argument)
{
    if (request != 0xc0206444 && request != 0xc0086445 && request != 0xc0206446)
        return ENOTTY;
    if (fd >= FAKE_DESCRIPTORS)
        return EMFILE;
    exchange_boot(false);
    int error = firmware.boot.quarantined ? ETIMEDOUT
                : request == 0xc0206444   ? load_program(fd, argument)
                : request == 0xc0086445   ? create_process(fd, argument)
                                          : execute(fd, argument);
    exchange_boot(true);
    return error;
}

/* Of the kernel sections that this process has loaded, counting shared ones once. */
static uint64_t kernel_bytes(void)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < TABLE_ENTRIES; i++) {
        const struct section *kernel = &firmware.programs[i].sections[KERNEL];
        bool seen = false;
        for (size_t j = 0; j < i; j++) {
            const struct section *other = &firmware.programs[j].sections[KERNEL];
            seen |= other->size && other->offset == kernel->offset;
        }
        bytes += seen ? 0 : kernel->size;
    }
    return bytes;
}

void fake_firmware_close(int fd, bool last)
{
    exchange_boot(false);
    uint64_t held = kernel_bytes();
    unsigned left = 0;
    for (size_t i = 0; i < TABLE_ENTRIES; i++) {
        struct loaded_program *program = &firmware.programs[i];
        bool used = fd < FAKE_DESCRIPTORS && program->users[fd];
        if (used)
            program->users[fd] = false;
        if (used && !memchr(program->users, true, sizeof program->users) &&
            !fake_setting("FAKE_ANE_KEEPS", 0)) {
            firmware.boot.digests[i] = 0;
            *program = (struct loaded_program){0};
        }
        left += firmware.boot.digests[i] != 0;
    }
    exchange_boot(true);
    if (!last)
        return;
    (void)fprintf(stderr, "fake ane: %u programs loaded, %u left in the table; %llu kernel bytes\n",
                  firmware.loads, left, (unsigned long long)held);
    memset(firmware.programs, 0, sizeof firmware.programs);
    firmware.loads = 0;
}
