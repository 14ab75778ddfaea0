/* Reads parts of a file whose offsets and sizes cannot be trusted. */
#include "container/input_file.h"

#include <inttypes.h>
#include <string.h>

#include "support/file.h"

/* Far above any real file, and low enough to refuse a false size at once. */
enum { MOST_READ_BYTES = 256 * 1024 * 1024 };

bool input_error(const struct input_file *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vprintf(file->arena, format, arguments);
    va_end(arguments);
    diag_error(file->diag, IN_FILE(file->path), "%s", message);
    return false;
}

bool input_holds(const struct input_file *file, int64_t offset, int64_t size, const char *what)
{
    if (offset >= 0 && size >= 0 && offset <= file->bytes && size <= file->bytes - offset)
        return true;
    return input_error(file, "truncated or damaged: its %" PRId64 " bytes end before %s does",
                       file->bytes, what);
}

uint8_t *input_read(const struct input_file *file, int64_t offset, int64_t size, const char *what)
{
    if (!input_holds(file, offset, size, what))
        return NULL;
    if (size > MOST_READ_BYTES) {
        input_error(file, "%s is larger than the limit of %d bytes", what, MOST_READ_BYTES);
        return NULL;
    }
    uint8_t *bytes = NEW_ARRAY(file->arena, uint8_t, size);
    int error = file_read_at(file->fd, bytes, (size_t)size, offset);
    if (!error)
        return bytes;
    input_error(file, "cannot read %s: %s", what, strerror(error));
    return NULL;
}
