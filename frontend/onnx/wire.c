/* From an ONNX file to its messages. protobuf-c wants all of a file in memory, copies each string
 * of bytes out of it, and recurses without limit. So it is given an outline of the file: the fields
 * of our schema alone, counted against the limits, with extents in place of tensors' elements. */
#include "frontend/onnx/wire.h"

#include <inttypes.h>
#include <string.h>

#include "support/file.h"
#include "support/text.h"
#include "support/text_file.h"

enum {
    MOST_NESTING = 64,
    MOST_MESSAGES = 1 << 20,
    MOST_FIELDS = 1 << 23,
    MOST_OUTLINE_BYTES = 64 << 20,
    WINDOW_BYTES = 16 << 10,
    VARINT_BYTES = 10,
    LENGTH_BYTES = 4, /* a message's length in the outline, padded so that it can be filled in */
    EXTENTS_FIELD = 15,
};

enum wire_type { WIRE_VARINT, WIRE_8_BYTES, WIRE_COUNTED, WIRE_4_BYTES = 5 };

struct outliner {
    const char *path;
    int fd;
    int64_t size;
    struct diag *diag;
    struct text outline;
    int64_t messages, fields;
    int64_t window_start, window_end;
    uint8_t window[WINDOW_BYTES];
};

/* One field of the file. Its payload lies from `start` to `end`. */
struct wire_field {
    uint64_t key;
    int64_t start, end;
};

bool decode_varint(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Brings the file from `offset` on into the window: two varints' worth, or all that is left. */
static const uint8_t *look_at(struct outliner *o, int64_t offset)
{
    if (offset < o->window_start ||
        min64(offset + 2 * (int64_t)VARINT_BYTES, o->size) > o->window_end) {
        o->window_start = offset;
        o->window_end = min64(offset + WINDOW_BYTES, o->size);
        int error = file_read_at(o->fd, o->window, (size_t)(o->window_end - offset), offset);
        if (error) {
            diag_error(o->diag, NULL, "cannot read '%s': %s", o->path, strerror(error));
            return NULL;
        }
    }
    return o->window + (offset - o->window_start);
}

static bool damaged(const struct outliner *o, int64_t offset)
{
    return diag_error(o->diag, IN_FILE(o->path),
                      "not an ONNX model, or a damaged one: byte %" PRId64 " begins no field",
                      offset);
}

static bool past_limit(const struct outliner *o, int limit, const char *what)
{
    return diag_error(o->diag, IN_FILE(o->path), "the model passes the limit of %d %s", limit,
                      what);
}

static bool read_field(struct outliner *o, int64_t offset, int64_t limit, struct wire_field *field)
{
    const uint8_t *first = look_at(o, offset), *at = first;
    if (!first)
        return false;
    const uint8_t *end = first + (min64(limit, o->window_end) - offset);
    uint64_t bytes = 0;
    bool whole = decode_varint(&at, end, &field->key);
    const uint8_t *payload = at;
    uint64_t type = field->key & 7;
    if (type == WIRE_VARINT) {
        whole = whole && decode_varint(&at, end, &bytes);
        bytes = (uint64_t)(at - payload);
    } else if (type == WIRE_COUNTED) {
        whole = whole && decode_varint(&at, end, &bytes);
        payload = at;
    } else if (type == WIRE_8_BYTES || type == WIRE_4_BYTES) {
        bytes = type == WIRE_8_BYTES ? 8 : 4;
    } else {
        return damaged(o, offset);
    }
    if (field->key < 8 || field->key > UINT32_MAX)
        return damaged(o, offset);
    field->start = offset + (payload - first);
    if (!whole || bytes > (uint64_t)(limit - field->start))
        return limit < o->size ? damaged(o, offset)
                               : diag_error(o->diag, IN_FILE(o->path),
                                            "the file is cut short, or is no ONNX model: it ends "
                                            "after %" PRId64 " bytes, inside a field",
                                            o->size);
    field->end = field->start + (int64_t)bytes;
    return true;
}

static void put_varint(struct outliner *o, uint64_t value)
{
    uint8_t bytes[VARINT_BYTES];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    text_append(&o->outline, bytes, count);
}

/* Returns where the message's fields begin, for end_message. */
static size_t begin_message(struct outliner *o, uint64_t number)
{
    o->messages++;
    put_varint(o, number << 3 | WIRE_COUNTED);
    text_append(&o->outline, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return o->outline.length;
}

static void end_message(struct outliner *o, size_t start)
{
    size_t length = o->outline.length - start;
    uint8_t *at = (uint8_t *)o->outline.data + start - LENGTH_BYTES;
    for (int i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        at[i] = (uint8_t)((length & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
}

static void put_extent(struct outliner *o, const struct wire_field *field)
{
    const uint64_t members[] = {field->key >> 3, (uint64_t)field->start,
                                (uint64_t)(field->end - field->start)};
    size_t start = begin_message(o, EXTENTS_FIELD);
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        put_varint(o, (i + 1) << 3 | WIRE_VARINT);
        put_varint(o, members[i]);
    }
    end_message(o, start);
}

static bool copy_field(struct outliner *o, const struct wire_field *field)
{
    if ((int64_t)o->outline.length + field->end - field->start > MOST_OUTLINE_BYTES)
        return past_limit(o, MOST_OUTLINE_BYTES, "bytes, weights aside");
    put_varint(o, field->key);
    if ((field->key & 7) == WIRE_COUNTED)
        put_varint(o, (uint64_t)(field->end - field->start));
    for (int64_t offset = field->start; offset < field->end; offset = o->window_end) {
        const uint8_t *at = look_at(o, offset);
        if (!at)
            return false;
        text_append(&o->outline, at, (size_t)(min64(field->end, o->window_end) - offset));
    }
    return true;
}

static bool holds_elements(unsigned number)
{
    return (number >= ELEMENTS_FLOAT && number <= ELEMENTS_INT64) ||
           (number >= ELEMENTS_RAW && number <= ELEMENTS_UINT64);
}

static bool outline_message(struct outliner *o, const ProtobufCMessageDescriptor *message,
                            int64_t offset, int64_t end, int depth)
{
    if (depth > MOST_NESTING)
        return past_limit(o, MOST_NESTING, "nested messages");
    bool is_tensor = message == &anecc_onnx__tensor__descriptor;
    uint64_t seen = 0; /* the schema's field numbers are below 64 */
    for (struct wire_field field = {0}; offset < end; offset = field.end) {
        if (!read_field(o, offset, end, &field))
            return false;
        if (++o->fields > MOST_FIELDS)
            return past_limit(o, MOST_FIELDS, "fields");
        if (o->messages > MOST_MESSAGES)
            return past_limit(o, MOST_MESSAGES, "messages");
        unsigned number = (unsigned)(field.key >> 3);
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(message, number);
        if (is_tensor && holds_elements(number))
            put_extent(o, &field);
        if (!known || (is_tensor && number == EXTENTS_FIELD))
            continue;
        if (known->type != PROTOBUF_C_TYPE_MESSAGE) {
            if (known->label == PROTOBUF_C_LABEL_REPEATED && known->type != PROTOBUF_C_TYPE_STRING)
                o->fields += (field.end - field.start) / 2; /* about as many numbers, if packed */
            if (!copy_field(o, &field))
                return false;
            continue;
        }
        /* protobuf-c would merge a message that is given twice, in quadratic time. */
        if ((field.key & 7) != WIRE_COUNTED ||
            (known->label != PROTOBUF_C_LABEL_REPEATED && seen >> number & 1))
            return damaged(o, offset);
        seen |= UINT64_C(1) << number;
        size_t start = begin_message(o, number);
        if (!outline_message(o, known->descriptor, field.start, field.end, depth + 1))
            return false;
        end_message(o, start);
    }
    return true;
}

/* What people save under the name by mistake. */
static bool check_beginning(struct outliner *o)
{
    const char *start = (const char *)look_at(o, 0), *problem = NULL;
    if (!start)
        return false;
    int64_t letters = 0;
    while (letters < o->window_end &&
           ((uint8_t)start[letters] >= ' ' || (start[letters] && strchr("\t\r\n", start[letters]))))
        letters++;
    if (o->size == 0)
        problem = "the file is empty";
    else if (is_lfs_pointer(o->path))
        problem = "this is a Git LFS pointer, not the model; fetch that with 'git lfs pull'";
    else if (letters == o->window_end || !memcmp(start, "\xff\xfe", 2))
        problem = "this is text, such as a web page or a printed graph, not a binary ONNX model";
    else if (!memcmp(start, "PK\3\4", 4))
        problem = "this is a zip archive, as torch.save writes; use torch.onnx.export";
    else if (!memcmp(start, "\x1f\x8b", 2))
        problem = "this is compressed with gzip; unpack it first";
    return !problem || diag_error(o->diag, IN_FILE(o->path), "%s", problem);
}

static void *allocate(void *arena, size_t size)
{
    return arena_array(arena, 1, size);
}

static void leave_to_arena(void *arena, void *memory)
{
    (void)arena, (void)memory;
}

const AneccOnnx__Model *onnx_unpack(struct arena *arena, const char *path, int fd, int64_t size,
                                    struct diag *diag)
{
    struct arena *scratch = arena_child(arena);
    struct outliner *o = NEW(scratch, struct outliner);
    *o = (struct outliner){path, fd, size, diag, .outline = {.arena = scratch}};
    const AneccOnnx__Model *model = NULL;
    if (check_beginning(o) && outline_message(o, &anecc_onnx__model__descriptor, 0, size, 0)) {
        model = anecc_onnx__model__unpack(&(ProtobufCAllocator){allocate, leave_to_arena, arena},
                                          o->outline.length, (const uint8_t *)o->outline.data);
        if (!model || !model->graph) {
            diag_error(diag, IN_FILE(path), "not an ONNX model, or a damaged one: %s",
                       model ? "it has no graph" : "a field has the wrong type");
            model = NULL;
        }
    }
    arena_destroy(scratch);
    return model;
}
