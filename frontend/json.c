/* Jansson is strict and keeps no places. A first scan bounds a document and blanks what Jansson
 * would refuse, without moving any other character; places are found by a search afterwards. */
#include "frontend/json.h"

#include <math.h>
#include <string.h>

#include "support/text_file.h"

enum { MAX_JSON_VALUES = 300000 };
/* Between quotes, one byte is all that fits in the place of NaN. */
#define NAN_MARK "\x7f"

/* The length of the string or comment that starts here; 0 if none does. */
static size_t opaque_length(const char *at)
{
    const char *end = at + 1;
    if (*at == '"') {
        while (*end && *end != '"')
            end += end[0] == '\\' && end[1] ? 2 : 1;
        return (size_t)(end - at) + (*end != '\0');
    }
    if (at[0] == '/' && at[1] == '/')
        return strcspn(at, "\n");
    if (at[0] != '/' || at[1] != '*')
        return 0;
    end = strstr(at + 2, "*/");
    return end ? (size_t)(end + 2 - at) : strlen(at);
}

static void quote_python_word(char *at)
{
    static const char *const words[][2] = {
        {"Infinity", "\"inf\"   "}, {"-Infinity", "\"-inf\"   "}, {"NaN", "\"" NAN_MARK "\""}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (*at == words[i][0][0] && strncmp(at, words[i][0], strlen(words[i][0])) == 0)
            memcpy(at, words[i][1], strlen(words[i][1]));
}

/* Returns where a limit is passed, or NULL. */
static char *prepare(char *text)
{
    int depth = 0, values = 0;
    char *comma = NULL;
    for (char *at = text; *at;) {
        quote_python_word(at);
        size_t length = opaque_length(at);
        if (length && *at == '/') {
            for (; length--; at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        bool opens = *at == '[' || *at == '{', closes = *at == ']' || *at == '}';
        depth += opens - closes;
        values += opens || *at == ',';
        if (depth > MAX_NESTING || values > MAX_JSON_VALUES)
            return at;
        if (closes && comma)
            *comma = ' ';
        if (*at != ' ' && *at != '\n' && *at != '\t')
            comma = *at == ',' ? at : NULL;
        at += length ? length : 1;
    }
    return NULL;
}

static void release(void *root)
{
    json_decref(root);
}

static bool refuse(struct graph_reader *r, const struct document *document, const char *what,
                   size_t offset, const char *reason)
{
    if (what)
        return diag_error(r->diag, IN_FILE(document->path), "%s, at byte %zu: %s", what, offset,
                          reason);
    struct loc loc = text_place(document->path, document->text, document->text + offset);
    return diag_error(r->diag, &loc, "%s", reason);
}

bool document_parse(struct graph_reader *r, struct arena *arena, struct document *document,
                    const char *what)
{
    char *text = arena_strdup(arena, document->text);
    const char *excess = prepare(text);
    if (excess)
        return refuse(r, document, what, (size_t)(excess - text),
                      arena_printf(arena, "past the limits of %d levels of nesting and %d values",
                                   MAX_NESTING, MAX_JSON_VALUES));
    json_error_t error;
    document->root =
        json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!document->root)
        return refuse(r, document, what, (size_t)max64(error.position - 1, 0),
                      arena_printf(arena, "not valid JSON: %s", error.text));
    arena_defer(arena, release, document->root);
    return json_is_object(document->root) || refuse(r, document, what, 0, "expected a JSON object");
}

bool document_read(struct graph_reader *r, struct arena *arena, const char *path,
                   const struct loc *loc, struct document *document)
{
    *document = (struct document){path, reader_text(r, arena, path, MAX_TEXT_BYTES, loc), NULL};
    return document->text && document_parse(r, arena, document, NULL);
}

/* Where the key stands; NULL if it is absent, or spelt with escapes. */
static const char *find_setting(const char *text, const struct setting *setting)
{
    const char *at = setting->parent ? find_setting(text, setting->parent) : text;
    size_t key_length = strlen(setting->key);
    for (int depth = 0; at && *at;) {
        size_t length = opaque_length(at);
        if (depth == 1 && *at == '"' && length == key_length + 2 &&
            memcmp(at + 1, setting->key, key_length) == 0 &&
            at[length + strspn(at + length, " \t\n")] == ':')
            return at;
        depth += *at == '{';
        if (*at == '}' && --depth <= 0)
            break;
        at += length ? length : 1;
    }
    return NULL;
}

struct loc document_place(const struct document *document, const struct setting *setting)
{
    const char *at = setting ? find_setting(document->text, setting) : NULL;
    return at ? text_place(document->path, document->text, at)
              : (struct loc){.file = document->path};
}

const char *json_to_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strcmp(text, NAN_MARK) == 0 ? "NaN" : text;
}

bool json_to_number(const json_t *value, double *number)
{
    *number = json_number_value(value);
    if (json_is_string(value))
        return parse_number(json_string_value(value), number) && isfinite(*number);
    return json_is_number(value);
}

bool json_to_integer(const json_t *value, int64_t *integer)
{
    double number;
    return json_to_number(value, &number) && number_to_integer(number, integer);
}
