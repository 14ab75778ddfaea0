/* Reading files, and writing them so that they appear whole or not at all. */
#ifndef SUPPORT_FILE_H
#define SUPPORT_FILE_H

#include "support/arena.h"
#include "support/diag.h"

/* Opens a regular file until the arena ends. Returns its descriptor, or reports at `loc`
 * (which may be NULL) and returns -1. */
int file_open(struct arena *arena, const char *path, int64_t *size, const struct loc *loc,
              struct diag *diag);

/* A whole file, or pipe, of at most `limit` bytes, followed by a zero byte; NULL on error. */
char *file_read(struct arena *arena, const char *path, size_t limit, size_t *size,
                const struct loc *loc, struct diag *diag);

/* Whole transfers, safe on any thread. They return 0 or an errno; ENODATA if the file ends. */
int file_read_at(int fd, void *data, size_t size, int64_t offset);
int file_write_at(int fd, const void *data, size_t size, int64_t offset);

/* Tells whether a file is written or replaced later on. */
struct file_stamp {
    const char *path;
    int64_t marks[6];
};

struct file_stamp file_stamp(const char *path);
bool file_has_changed(const struct file_stamp *stamp);

/* The open descriptor that /dev/stdout, /dev/stderr or /dev/fd/N names; otherwise -1. */
int file_named_descriptor(const char *path);

/* A file under a temporary name beside `path`. It is removed when the arena ends, unless
 * output_commit has renamed it into place. A device is written directly. A pipe, a terminal or a
 * named descriptor is a stream, which takes its bytes in order, except after output_reserve. */
struct output {
    struct arena *arena;
    const char *path;
    int fd;     /* -1 for a stream, until output_reserve */
    int stream; /* -1 unless it is one */
    int64_t streamed_bytes;
    const char *destination; /* `path`, or what it links to */
    char *temporary;         /* NULL once committed, or for a device or a stream */
};

struct output *output_open(struct arena *arena, const char *path, struct diag *diag);
bool output_write(struct output *output, const void *data, size_t size, int64_t offset,
                  struct diag *diag);
/* Such as /dev/null: it has no size, and nothing can be read back from it. */
static inline bool output_is_device(const struct output *output)
{
    return output->stream < 0 && !output->temporary;
}
/* Makes the file `size` zeros, to be written over in any order. */
bool output_reserve(struct output *output, int64_t size, struct diag *diag);
bool output_commit(struct output *output, struct diag *diag);
/* Reports an errno from writing. Returns false. */
bool output_failed(const struct output *output, int error, struct diag *diag);

/* All three at once. */
bool file_replace(struct arena *arena, const char *path, const void *data, size_t size,
                  struct diag *diag);

#endif
