#include "support/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "support/file.h"
#include "support/utf8.h"

enum { BYTE_ORDER_MARK = 0xfeff, NO_BREAK_SPACE = 0xa0 };

bool is_lfs_pointer(const char *path)
{
    char first[sizeof LFS_SIGNATURE] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    int error = file_read_at(fd, first, sizeof first - 1, 0);
    (void)close(fd);
    return !error && strcmp(first, LFS_SIGNATURE) == 0;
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

/* From the byte order mark, or from the zero bytes of a first character that is ASCII, as in
 * section 5.2 of YAML 1.2. NULL for UTF-8. */
static const char *wide_encoding(const unsigned char *b, size_t size)
{
    if (size >= 4 && !b[0] && !b[1] && b[3])
        return "UTF-32BE";
    if (size >= 4 && b[0] && !b[2] && !b[3])
        return "UTF-32LE";
    if (size >= 2 && ((b[0] == 0xfe && b[1] == 0xff) || (!b[0] && b[1])))
        return "UTF-16BE";
    if (size >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] && !b[1])))
        return "UTF-16LE";
    return NULL;
}

/* Copies up to the first zero byte, without what editors add unseen. A byte that is no part of
 * UTF-8 is taken as Latin-1: an older editor's accent in a comment. */
static char *clean_copy(struct arena *arena, const char *at)
{
    char *text = NEW_ARRAY(arena, char, strlen(UTF8_REPLACEMENT) * strlen(at) + 1), *out = text;
    for (uint32_t code = 0, previous = 0; *at; previous = code) {
        size_t length = utf8_decode(at, &code);
        if (length == 0)
            code = (unsigned char)*at;
        if (code == '\r' || code == NO_BREAK_SPACE) {
            *out++ = code == '\r' ? '\n' : ' ';
        } else if (length == 0 && code < NO_BREAK_SPACE) { /* Latin-1 has no letter there */
            out = stpcpy(out, UTF8_REPLACEMENT);
        } else if (length == 0) {
            *out++ = (char)(0xc0 | code >> 6);
            *out++ = (char)(0x80 | (code & 0x3f));
        } else if (code != BYTE_ORDER_MARK && !(code == '\n' && previous == '\r')) {
            for (size_t i = 0; i < length; i++)
                *out++ = at[i];
        }
        at += length ? length : 1;
    }
    return text;
}

char *text_file_read(struct arena *arena, const char *path, size_t limit, const struct loc *loc,
                     struct diag *diag)
{
    struct utf8_conversion file = {0};
    file.text = file_read(arena, path, limit, &file.length, loc, diag);
    if (!file.text)
        return NULL;
    if (strncmp(file.text, LFS_SIGNATURE, strlen(LFS_SIGNATURE)) == 0) {
        diag_error(diag, IN_FILE(path),
                   "this is a Git LFS pointer, not the file; fetch it with 'git lfs pull'");
        return NULL;
    }
    const char *encoding = wide_encoding((const unsigned char *)file.text, file.length);
    if (encoding)
        file = utf8_convert(arena, encoding, file.text, file.length);
    if (file.error == ENOTSUP) {
        diag_error(diag, IN_FILE(path), "this system's iconv cannot read %s; save it as UTF-8",
                   encoding);
        return NULL;
    }
    char *text = clean_copy(arena, file.text);
    if (!file.error && strlen(file.text) == file.length)
        return text;
    struct loc place = text_place(path, text, text + strlen(text));
    place.line_text = NULL;
    diag_error(diag, &place, "this is not text in UTF-8, UTF-16 or UTF-32");
    return NULL;
}
