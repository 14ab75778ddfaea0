/* Paths, and text files in the encodings that editors save. */
#include "frontend/reader.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "support/file.h"

char *path_beside(struct arena *arena, const char *file, const char *name)
{
    int folder_length = name[0] == '/' ? 0 : (int)(path_base(file) - file);
    return arena_printf(arena, "%.*s%s", folder_length, file, name);
}

char *path_join(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

const char *path_base(const char *path)
{
    return path + file_folder_length(path);
}

bool path_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

struct loc text_place(const char *file, const char *text, const char *at)
{
    struct loc loc = {.file = file, .line = 1, .column = 1, .line_text = text};
    for (const char *c = text; c < at; c++) {
        if (*c == '\n')
            loc = (struct loc){.file = file, .line = loc.line + 1, .column = 1, .line_text = c + 1};
        else
            loc.column += (*c & 0xc0) != 0x80;
    }
    return loc;
}

bool parse_bool(const char *text, bool *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value || strcasecmp(text, "false") == 0;
}

struct encoding {
    size_t unit_bytes;
    bool big_endian;
};

/* From the byte order mark, or from the zero bytes of a first character that is ASCII. */
static struct encoding find_encoding(const unsigned char *b, size_t size)
{
    if (size >= 4 && !b[0] && !b[1] && b[3])
        return (struct encoding){4, true};
    if (size >= 4 && b[0] && !b[2] && !b[3])
        return (struct encoding){4, false};
    if (size >= 2 && ((b[0] == 0xfe && b[1] == 0xff) || (!b[0] && b[1])))
        return (struct encoding){2, true};
    if (size >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] && !b[1])))
        return (struct encoding){2, false};
    return (struct encoding){1, false};
}

enum { NOT_A_CHARACTER = 0x110000 };

static uint32_t next_unit(struct encoding e, const unsigned char **at, const unsigned char *end)
{
    uint32_t unit = 0;
    if ((size_t)(end - *at) < e.unit_bytes)
        return NOT_A_CHARACTER;
    for (size_t i = 0; i < e.unit_bytes; i++)
        unit = unit << 8 | (*at)[e.big_endian ? i : e.unit_bytes - 1 - i];
    *at += e.unit_bytes;
    return unit;
}

/* A byte that is no part of UTF-8 is taken as Latin-1: an older editor's accent in a comment. */
static uint32_t next_utf8(const unsigned char **at, const unsigned char *end)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t first = *(*at)++;
    if (first < 0x80)
        return first;
    int more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : first >= 0xc0;
    uint32_t code = first & (0x3fU >> more);
    int found = 0;
    for (; found < more && found < end - *at && ((*at)[found] & 0xc0) == 0x80; found++)
        code = code << 6 | ((*at)[found] & 0x3fU);
    if (!more || found < more || code < least[more] || code >= NOT_A_CHARACTER)
        return first < 0xa0 ? 0xfffd : first;
    *at += more;
    return code;
}

static uint32_t next_character(struct encoding e, const unsigned char **at,
                               const unsigned char *end)
{
    if (e.unit_bytes == 1)
        return next_utf8(at, end);
    uint32_t unit = next_unit(e, at, end);
    if (unit < 0xd800 || unit > 0xdfff)
        return unit;
    uint32_t low = next_unit(e, at, end);
    if (unit > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return NOT_A_CHARACTER;
    return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
}

static char *put_utf8(char *out, uint32_t code)
{
    static const uint32_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

char *text_file_read(struct arena *arena, const char *path, size_t limit, const struct loc *loc,
                     struct diag *diag)
{
    enum { BYTE_ORDER_MARK = 0xfeff, NO_BREAK_SPACE = 0xa0 };
    size_t size;
    const unsigned char *at = (unsigned char *)file_read(arena, path, limit, &size, loc, diag);
    if (!at)
        return NULL;
    if (strncmp((const char *)at, LFS_SIGNATURE, strlen(LFS_SIGNATURE)) == 0) {
        diag_error(diag, IN_FILE(path),
                   "this is a Git LFS pointer, not the file; fetch it with 'git lfs pull'");
        return NULL;
    }
    const unsigned char *end = at + size;
    struct encoding encoding = find_encoding(at, size);
    char *text = NEW_ARRAY(arena, char, 3 * size + 1);
    char *out = text;
    for (uint32_t code, previous = 0; at < end; previous = code) {
        code = next_character(encoding, &at, end);
        if (code == 0 || code >= NOT_A_CHARACTER) {
            struct loc place = text_place(path, text, out);
            place.line_text = NULL;
            diag_error(diag, &place, "this is not text in UTF-8, UTF-16 or UTF-32");
            return NULL;
        }
        if (code != BYTE_ORDER_MARK && !(code == '\n' && previous == '\r'))
            out = put_utf8(out, code == '\r' ? '\n' : code == NO_BREAK_SPACE ? ' ' : code);
    }
    return text;
}

char *reader_text(struct reader *r, struct arena *arena, const char *path, size_t limit,
                  const struct loc *loc)
{
    reader_note_file(r, path);
    return text_file_read(arena, path, limit, loc, r->diag);
}
