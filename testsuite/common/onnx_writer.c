/* protobuf's wire format, with the field numbers of ONNX's specification. */
#include "testsuite/common/onnx_writer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/bytes.h"
#include "support/fp16.h"

enum { MOST_VALUES = 1 << 16, MOST_DEPTH = 100 };
enum { FLOAT = 1, INT64 = 7 };

struct onnx_words {
    struct arena *arena;
    const char *at;
    struct text model;
    int depth;
};

static void put_varint(struct text *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_append(message, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    text_append(message, &(uint8_t){(uint8_t)value}, 1);
}

static void put_integer(struct text *message, int field, int64_t value)
{
    put_varint(message, (uint64_t)field << 3);
    put_varint(message, (uint64_t)value);
}

static void put_bytes(struct text *message, int field, const void *bytes, size_t size)
{
    put_varint(message, (uint64_t)field << 3 | 2);
    put_varint(message, size);
    text_append(message, size ? bytes : "", size);
}

static void put_text(struct text *message, int field, const char *text)
{
    put_bytes(message, field, text, strlen(text));
}

static void put_message(struct text *message, int field, struct text inner)
{
    put_bytes(message, field, inner.data, inner.length);
}

static void put_fixed(struct text *message, int64_t bits, int bytes)
{
    uint8_t stored[8];
    store_bytes(stored, bits, bytes);
    text_append(message, stored, (size_t)bytes);
}

static struct text empty(const struct onnx_words *w)
{
    return (struct text){.arena = w->arena};
}

/* Moves past the piece that ends at one of `ends`. */
static char *next_piece(struct arena *arena, const char **at, const char *ends)
{
    size_t length = strcspn(*at, ends);
    char *piece = memcpy(NEW_ARRAY(arena, char, length + 1), *at, length);
    *at += length + ((*at)[length] != 0);
    return piece;
}

static char *next_word(struct onnx_words *w)
{
    w->at += strspn(w->at, " \n");
    return next_piece(w->arena, &w->at, " \n");
}

static const char *next_list(struct onnx_words *w)
{
    const char *word = next_word(w);
    return strcmp(word, "-") == 0 ? "" : word;
}

static int64_t integer(const char *text)
{
    return strtoll(text, NULL, 10);
}

static void put_names(struct onnx_words *w, struct text *message, int field)
{
    for (const char *at = next_list(w); *at;)
        put_text(message, field, next_piece(w->arena, &at, ","));
}

static struct text declaration(struct onnx_words *w)
{
    struct text message = empty(w), type = empty(w), tensor = empty(w), shape = empty(w);
    put_text(&message, 1, next_word(w));
    put_integer(&tensor, 1, integer(next_word(w)));
    for (const char *at = next_list(w); *at;) {
        struct text axis = empty(w);
        const char *size = next_piece(w->arena, &at, ",");
        if (isdigit((unsigned char)*size))
            put_integer(&axis, 1, integer(size));
        else if (*size != '?')
            put_text(&axis, 2, size);
        put_message(&shape, 1, axis);
    }
    put_message(&tensor, 2, shape);
    put_message(&type, 1, tensor);
    put_message(&message, 2, type);
    return message;
}

static void put_setting(struct onnx_words *w, struct text *tensor, const char *key)
{
    struct text setting = empty(w);
    put_text(&setting, 1, key);
    put_text(&setting, 2, next_word(w));
    put_message(tensor, 13, setting);
}

static struct text initializer(struct onnx_words *w, const char *kind)
{
    struct text tensor = empty(w), data = empty(w);
    put_text(&tensor, 8, next_word(w));
    int64_t type = integer(next_word(w)), count = 1;
    put_integer(&tensor, 2, type);
    for (const char *at = next_list(w); *at;) {
        int64_t size = integer(next_piece(w->arena, &at, ","));
        put_integer(&tensor, 1, size);
        count = min64(count * min64(max64(size, 0), MOST_VALUES), MOST_VALUES);
    }
    if (strcmp(kind, "external") == 0) {
        put_setting(w, &tensor, "location");
        put_setting(w, &tensor, "offset");
        put_integer(&tensor, 14, 1);
        return tensor;
    }
    bool is_raw = strcmp(kind, "raw") == 0;
    const char *values = next_list(w), *at = values;
    for (int64_t i = 0; i < count; i++) {
        if (type == FLOAT)
            put_fixed(&data, float_bits(strtof(at, NULL)), 4);
        else if (is_raw)
            put_fixed(&data, integer(at), type == INT64 ? 8 : 1);
        else
            put_varint(&data, (uint64_t)integer(at));
        at = strchr(at, ',') ? strchr(at, ',') + 1 : values;
    }
    put_message(&tensor, is_raw ? 9 : type == FLOAT ? 4 : type == INT64 ? 7 : 5, data);
    return tensor;
}

static struct text statements(struct onnx_words *w, int node_field);

static struct text attribute(struct onnx_words *w, const char *value)
{
    struct text message = empty(w);
    put_text(&message, 1, next_piece(w->arena, &value, "="));
    if (*value == '{') {
        put_message(&message, 6, statements(w, 1));
    } else if (*value == '[') {
        for (value++; *value;)
            put_integer(&message, 8, integer(next_piece(w->arena, &value, ",")));
    } else if (*value != '-' && !isdigit((unsigned char)*value)) {
        put_text(&message, *value == '@' ? 21 : 4, value + (*value == '@'));
    } else if (strchr(value, '.')) {
        put_varint(&message, 2 << 3 | 5);
        put_fixed(&message, float_bits(strtof(value, NULL)), 4);
    } else {
        put_integer(&message, 3, integer(value));
    }
    return message;
}

static struct text operation(struct onnx_words *w, const char *op)
{
    struct text message = empty(w);
    if (strchr(op, '.'))
        put_text(&message, 7, next_piece(w->arena, &op, "."));
    put_text(&message, 4, op);
    put_names(w, &message, 1);
    put_names(w, &message, 2);
    for (const char *word = next_word(w); *word && *word != ';'; word = next_word(w))
        put_message(&message, 5, attribute(w, word));
    return message;
}

static void add_function(struct onnx_words *w)
{
    struct text message = empty(w);
    put_text(&message, 1, next_word(w));
    put_text(&message, 10, "local");
    put_names(w, &message, 4);
    put_names(w, &message, 5);
    next_word(w);
    struct text body = statements(w, 7);
    text_append(&message, body.length ? body.data : "", body.length);
    put_message(&w->model, 25, message);
}

static struct text statements(struct onnx_words *w, int node_field)
{
    struct text graph = empty(w);
    w->depth++;
    for (const char *word; w->depth < MOST_DEPTH && *(word = next_word(w)) && *word != '}';) {
        struct text part = empty(w);
        if (strcmp(word, "opset") == 0) {
            put_integer(&part, 2, integer(next_word(w)));
            put_message(&w->model, 8, part);
        } else if (strcmp(word, "input") == 0 || strcmp(word, "declare") == 0) {
            put_message(&graph, *word == 'i' ? 11 : 13, declaration(w));
        } else if (strcmp(word, "output") == 0) {
            put_text(&part, 1, next_word(w));
            put_message(&graph, 12, part);
        } else if (!strcmp(word, "raw") || !strcmp(word, "typed") || !strcmp(word, "external")) {
            put_message(&graph, 5, initializer(w, word));
        } else if (strcmp(word, "function") == 0) {
            add_function(w);
        } else if (*word != ';') {
            put_message(&graph, node_field, operation(w, word));
        }
    }
    w->depth--;
    return graph;
}

struct text onnx_from_words(struct arena *arena, const char *words)
{
    struct onnx_words w = {arena, words, .model = {.arena = arena}};
    struct text file = empty(&w);
    put_integer(&file, 1, 8);
    put_message(&file, 7, statements(&w, 1));
    text_append(&file, w.model.length ? w.model.data : "", w.model.length);
    return file;
}
