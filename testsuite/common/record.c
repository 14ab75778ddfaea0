/* Reads a .td record, lays its tasks out as a stream, and binds its tensors to slots. It knows
 * just enough of each encoding for that, so that it can stand as a check on the field tables. */
#include "testsuite/common/record.h"

#include <ctype.h>
#include <glob.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/file.h"
#include "testsuite/common/testing.h"

enum { H13_TASK_ALIGNMENT = 256, MASKED_TASK_ALIGNMENT = 16 };

static const char *after(const char *line, const char *key)
{
    assert_contains(line, key);
    return strstr(line, key) + strlen(key);
}

static void read_four(const char *text, int64_t values[4])
{
    for (int i = 0; i < 4; i++) {
        char *end;
        values[i] = strtoll(text, &end, 10);
        text = end + 1;
    }
}

static void read_tensor(struct arena *arena, struct record *record, const char *line)
{
    struct record_tensor tensor = {.role = line[0] == 'i' ? ROLE_INPUT : ROLE_OUTPUT};
    read_four(after(line, "shape="), tensor.shape);
    read_four(after(line, "strides="), tensor.strides);
    tensor.bytes = tensor.shape[0] * strtoll(after(line, "bytes="), NULL, 10);
    PUSH(arena, record->tensors, record->tensor_count, tensor);
}

static void read_words(struct arena *arena, struct record_task *task, const char *text)
{
    while (*text) {
        char *end;
        uint32_t word = (uint32_t)strtoul(text, &end, 16);
        if (strncmp(end, " ????????", 9) == 0 && end == text) { /* the first of two paddings */
            word = 0xdead;
            end += 9;
        }
        assert_ptr_not_equal(end, text);
        long copies = *end == '*' ? strtol(end + 1, &end, 10) : 1;
        for (long i = 0; i < copies; i++)
            PUSH(arena, task->words, task->word_count, word);
        text = end;
    }
}

static void read_line(struct arena *arena, struct record *record, const char *key, const char *rest)
{
    if (strcmp(key, "case") == 0) {
        record->name = rest;
    } else if (strcmp(key, "target") == 0) {
        record->target = chip_find(rest);
    } else if (strcmp(key, "graph") == 0) {
        record->graph = rest;
    } else if (strcmp(key, "tensor") == 0) {
        read_tensor(arena, record, rest);
    } else if (strcmp(key, "const") == 0) {
        record->constant_bytes = strtoll(after(rest, "size="), NULL, 10);
        if (!strstr(rest, "sha256=unknown"))
            record->constant_sha256 = arena_printf(arena, "%.64s", after(rest, "sha256="));
        record->fill = after(rest, "fill=");
    } else if (strcmp(key, "task") == 0) {
        PUSH(arena, record->tasks, record->stream.task_count, (struct record_task){0});
    } else if (record->tasks) {
        struct record_task *task = &record->tasks[record->stream.task_count - 1];
        read_words(arena, task, rest);
        if (strcmp(key, "header") == 0)
            task->header_count = task->word_count;
    }
}

static void lay_out_stream(struct arena *arena, struct record *record)
{
    bool h13 = record->target == chip_find("m1");
    struct task_stream *stream = &record->stream;
    stream->size = h13 ? 0 : MASKED_TASK_ALIGNMENT;
    for (size_t i = 0; i < stream->task_count; i++) {
        struct record_task *task = &record->tasks[i];
        task->offset = (size_t)align_up((int64_t)stream->size,
                                        h13 ? H13_TASK_ALIGNMENT : MASKED_TASK_ALIGNMENT);
        stream->size = task->offset + 4 * task->word_count;
    }
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, stream->size);
    bytes[0] = 1; /* opens Apple's later streams; an H13 task overwrites it */
    for (size_t i = 0; i < stream->task_count; i++)
        memcpy(bytes + record->tasks[i].offset, record->tasks[i].words,
               4 * record->tasks[i].word_count);
    stream->bytes = bytes;
    stream->first_task_size = 4 * record->tasks[0].word_count;
}

struct record_write *record_writes(struct arena *arena, const struct chip *target,
                                   const struct record_task *task, size_t *count)
{
    struct record_write *writes = NULL;
    *count = 0;
    for (size_t at = task->header_count; at < task->word_count;) {
        uint32_t head = task->words[at++];
        uint32_t address = (head & 0x7fff) * 4;
        uint64_t present = (UINT64_C(2) << (head >> 15 & 63)) - 1;
        int slot = -1;
        if (target == chip_find("m1")) {
            address = head & 0x3ffffff;
            present = (UINT64_C(2) << (head >> 26)) - 1;
        } else if (head >> 31) {
            present = (head >> 15 & 0xffff) << 1 | 1;
        } else if (head >> 29) {
            slot = (int)(head >> 23 & 63);
        }
        for (; present; present >>= 1, address += 4) {
            if (!(present & 1))
                continue;
            assert_true(at < task->word_count);
            PUSH(arena, writes, *count, (struct record_write){address, task->words[at], slot, at});
            at++;
        }
    }
    return writes;
}

/* Scratch ends with the highest tile transfer that names it: base plus depth stride. */
static int64_t h13_scratch_end(const struct record_task *task, const struct record_write *writes,
                               size_t count)
{
    static const uint32_t bases[PORT_COUNT] = {0x13808, 0x1381c, 0x17804};
    int64_t end = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        for (size_t i = 0; i + 3 < count; i++)
            if ((task->words[8] >> 6 * port & 63) == (32 | SLOT_SCRATCH) &&
                writes[i].address == bases[port])
                end = max64(end, (int64_t)writes[i].value + writes[i + 3].value);
    return end;
}

/* Returns the slot of the one surface that the tasks write, and sizes scratch. */
static uint32_t scan_transfers(struct arena *arena, struct record *record)
{
    uint32_t output = 0;
    for (size_t i = 0; i < record->stream.task_count; i++) {
        const struct record_task *task = &record->tasks[i];
        size_t count;
        struct record_write *writes = record_writes(arena, record->target, task, &count);
        if (record->target == chip_find("m1")) {
            output = (uint32_t)max64(output, task->words[8] >> 12 & 31);
            record->scratch_bytes = max64(record->scratch_bytes,
                                          align_up(h13_scratch_end(task, writes, count), 16 * KIB));
            continue;
        }
        uint32_t result_base = record->target == chip_find("m2") ? 0x1508 : 0x5108;
        for (size_t j = 0; j < count; j++) {
            if (writes[j].address == result_base)
                output = (uint32_t)max64(output, writes[j].slot);
            /* These leave strides out. They stage an input, in no more room than it has. */
            for (size_t t = 0; writes[j].slot == SLOT_SCRATCH && t < record->tensor_count; t++)
                record->scratch_bytes =
                    max64(record->scratch_bytes, writes[j].value + record->tensors[t].bytes);
        }
    }
    return output;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* An input is a name with a shape that is neither assigned to nor marked const. */
static const char **input_names(struct arena *arena, const char *graph, size_t *count)
{
    const char **names = NULL;
    bool constant = false;
    *count = 0;
    for (const char *at = graph; *at;) {
        int length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        if (length == 5 && strncmp(at, "const", 5) == 0)
            constant = isalpha((unsigned char)at[6]);
        if (length > 0 && at[length] == '[') {
            if (!constant && strncmp(strchr(at, ']'), "] =", 3) != 0)
                PUSH(arena, names, *count, arena_printf(arena, "%.*s", length, at));
            constant = false;
        }
        at += length > 0 ? length : 1;
    }
    if (names)
        qsort(names, *count, sizeof *names, compare_names);
    return names;
}

/* Surfaces take slots in order of name. The output's real name is not in the record, so its
 * slot comes from the tasks. */
static void bind_tensors(struct arena *arena, struct record *record)
{
    uint32_t output = scan_transfers(arena, record);
    uint32_t next = record->target->first_surface_slot;
    size_t input_count;
    const char **names = input_names(arena, record->graph, &input_count);
    assert_int_equal(input_count + 1, record->tensor_count);
    for (size_t i = 0; i < record->tensor_count; i++) {
        struct record_tensor *tensor = &record->tensors[i];
        next += next == output;
        tensor->name = i < input_count ? names[i] : "y";
        tensor->slot = i < input_count ? next++ : output;
        record->slot_bytes[tensor->slot] = tensor->bytes;
    }
}

/* Rewrites the header words that give a task's place in an H13 program. */
static void close_excerpt(struct record *record)
{
    enum { NOT_FIRST = 1 << 24, LAST = 1 << 25, ENDING_EVENTS = 0x22, HAS_NEXT = 1 << 23 };
    size_t count = record->stream.task_count;
    uint32_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t *header = record->tasks[i].words;
        offset += (uint32_t)align_up(4 * (int64_t)record->tasks[i].word_count, H13_TASK_ALIGNMENT);
        header[0] = (uint32_t)i | (i ? NOT_FIRST : 0);
        header[7] = offset;
    }
    uint32_t *header = record->tasks[count - 1].words;
    header[0] |= LAST;
    header[1] &= UINT16_MAX;
    header[2] |= ENDING_EVENTS;
    header[7] = 0;
    header[8] &= ~(uint32_t)HAS_NEXT;
}

/* For a graph in prose: every surface is as large as the largest. */
static void bind_unnamed(struct arena *arena, struct record *record, bool is_excerpt)
{
    scan_transfers(arena, record);
    int64_t largest = 0;
    for (size_t i = 0; i < record->tensor_count; i++) {
        record->tensors[i].name = "";
        largest = max64(largest, record->tensors[i].bytes);
    }
    for (uint32_t i = 0; i < record->tensor_count + is_excerpt; i++)
        record->slot_bytes[record->target->first_surface_slot + i] = largest;
}

static struct record *read_record(struct arena *arena, const char *path, bool in_prose)
{
    struct diag diag = {.sink = diag_to_stream, .context = stderr};
    size_t size;
    char *text = file_read(arena, path, SIZE_MAX, &size, NULL, &diag);
    assert_non_null(text);

    struct record *record = NEW(arena, struct record);
    char *next;
    for (char *line = strtok_r(text, "\n", &next); line; line = strtok_r(NULL, "\n", &next)) {
        char *space = strchr(line, ' ');
        if (space) {
            *space = '\0';
            read_line(arena, record, line, space + 1);
        }
    }
    if (!record->target || !record->tasks || !record->graph) {
        fail_msg("%s is not a record of a chip that we know", path);
        return NULL;
    }
    bool is_excerpt = strstr(record->graph, "not a whole program");
    if (is_excerpt)
        close_excerpt(record);
    lay_out_stream(arena, record);
    if (in_prose)
        bind_unnamed(arena, record, is_excerpt);
    else
        bind_tensors(arena, record);
    record->slot_bytes[SLOT_TASKS] = (int64_t)record->stream.size;
    record->slot_bytes[SLOT_CONSTANTS] = record->constant_bytes;
    record->slot_bytes[SLOT_SCRATCH] = record->scratch_bytes;
    return record;
}

struct record *record_read(struct arena *arena, const char *path)
{
    return read_record(arena, path, false);
}

struct record *record_named(struct arena *arena, const struct chip *target, const char *name)
{
    return record_read(
        arena, arena_printf(arena, SHARED_DIR "/apple/records/%s/%s.td", target->chip_name, name));
}

struct record **record_list(struct arena *arena, const struct chip *target, size_t *count)
{
    const char *folder = getenv("ANECC_RECORDS");
    const char *pattern = arena_printf(
        arena, "%s/%s/*.td", folder ? folder : SHARED_DIR "/apple/records", target->chip_name);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    *count = found.gl_pathc;
    struct record **records = NEW_ARRAY(arena, struct record *, *count);
    for (size_t i = 0; i < *count; i++)
        records[i] = record_read(arena, found.gl_pathv[i]);
    globfree(&found);
    return records;
}

struct record **record_list_all(struct arena *arena, const struct chip *target, size_t *count)
{
    struct record **records = NULL;
    size_t listed_count;
    struct record **listed = record_list(arena, target, &listed_count);
    for (*count = 0; *count < listed_count;) {
        struct record *record = listed[*count];
        PUSH(arena, records, *count, record);
    }
    glob_t found = {0};
    glob(arena_printf(arena, SHARED_DIR "/apple/records/%s-more/*.td", target->chip_name), 0, NULL,
         &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        PUSH(arena, records, *count, read_record(arena, found.gl_pathv[i], true));
    globfree(&found);
    return records;
}

const struct record_tensor *record_tensor(const struct record *record, const char *name)
{
    for (size_t i = 0; i < record->tensor_count; i++)
        if (strcmp(record->tensors[i].name, name) == 0)
            return &record->tensors[i];
    return NULL;
}

char *sha256_hex(struct arena *arena, const void *data, size_t size)
{
    return SHA256Data(data, size, NEW_ARRAY(arena, char, SHA256_DIGEST_STRING_LENGTH));
}
