#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_descriptor(void *fd)
{
    if (*(int *)fd >= 0)
        (void)close(*(int *)fd);
}

static int *open_for_reading(struct arena *arena, const char *path, int flags, struct stat *status,
                             const struct loc *loc, struct diag *diag)
{
    int *fd = NEW(arena, int);
    *fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    int error = *fd < 0 || fstat(*fd, status) != 0 ? errno : S_ISDIR(status->st_mode) ? EISDIR : 0;
    arena_defer(arena, close_descriptor, fd);
    if (!error)
        return fd;
    diag_error(diag, loc, "cannot read '%s': %s", path, strerror(error));
    return NULL;
}

int file_open(struct arena *arena, const char *path, int64_t *size, const struct loc *loc,
              struct diag *diag)
{
    struct stat status = {0};
    const int *fd = open_for_reading(arena, path, O_NONBLOCK, &status, loc, diag);
    if (!fd)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        diag_error(diag, loc, "cannot read '%s': not a regular file", path);
        return -1;
    }
    *size = status.st_size;
    return *fd;
}

char *file_read(struct arena *arena, const char *path, size_t limit, size_t *size,
                const struct loc *loc, struct diag *diag)
{
    struct stat status = {0};
    int *fd = open_for_reading(arena, path, 0, &status, loc, diag);
    if (!fd)
        return NULL;
    char *data = NULL;
    size_t capacity = 0;
    for (*size = 0; *size <= limit && (size_t)status.st_size <= limit;) {
        if (*size == capacity) {
            capacity = 2 * capacity + (size_t)status.st_size + 1024;
            char *larger = NEW_ARRAY(arena, char, capacity + 1);
            data = data ? memcpy(larger, data, *size) : larger;
        }
        ssize_t got = read(*fd, data + *size, capacity - *size);
        if (got < 0) {
            diag_error(diag, loc, "cannot read '%s': %s", path, strerror(errno));
            return NULL;
        }
        if (got == 0) {
            close_descriptor(fd);
            *fd = -1;
            return data;
        }
        *size += (size_t)got;
    }
    diag_error(diag, loc, "'%s' is larger than the limit of %zu bytes", path, limit);
    return NULL;
}

int file_read_at(int fd, void *data, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return ENODATA;
        if (got < 0 && errno != EINTR)
            return errno;
        done += (size_t)max64(got, 0);
    }
    return 0;
}

int file_write_at(int fd, const void *data, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)data + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return errno;
        done += (size_t)max64(put, 0);
    }
    return 0;
}

static void abandon(void *resource)
{
    struct output *output = resource;
    close_descriptor(&output->fd);
    if (output->temporary)
        (void)unlink(output->temporary);
}

bool output_failed(const struct output *output, int error, struct diag *diag)
{
    return diag_error(diag, NULL, "cannot write '%s': %s", output->path, strerror(error));
}

static void create_temporary(struct arena *arena, struct output *output)
{
    char *resolved = realpath(output->path, NULL);
    arena_defer(arena, free, resolved);
    output->destination = resolved ? resolved : output->path;

    const char *slash = strrchr(output->destination, '/');
    int folder_length = slash ? (int)(slash + 1 - output->destination) : 0;
    for (unsigned attempt = 0;; attempt++) {
        char *name = arena_printf(arena, "%.*s.anecc-%ld-%u.tmp", folder_length,
                                  output->destination, (long)getpid(), attempt);
        output->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (output->fd >= 0)
            output->temporary = name;
        if (output->fd >= 0 || errno != EEXIST)
            return;
    }
}

struct output *output_open(struct arena *arena, const char *path, struct diag *diag)
{
    struct output *output = NEW(arena, struct output);
    output->path = arena_strdup(arena, path);
    output->fd = -1;
    arena_defer(arena, abandon, output);

    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        output->fd = open(path, O_WRONLY | O_CLOEXEC); /* never rename over a device */
    else
        create_temporary(arena, output);
    if (output->fd >= 0)
        return output;
    output_failed(output, errno, diag);
    return NULL;
}

bool output_write(struct output *output, const void *data, size_t size, int64_t offset,
                  struct diag *diag)
{
    int error = file_write_at(output->fd, data, size, offset);
    if (error == ESPIPE && offset == 0) /* a pipe can take a file that comes in one piece */
        error = write(output->fd, data, size) == (ssize_t)size ? 0 : errno;
    return !error || output_failed(output, error, diag);
}

/* Claiming the blocks at once shows a full disk before any work is done, and spares the file
 * system from finding them a page at a time. */
bool output_reserve(struct output *output, int64_t size, struct diag *diag)
{
    if (!output->temporary) /* a device has no size */
        return lseek(output->fd, 0, SEEK_CUR) >= 0 ||
               diag_error(diag, NULL,
                          "cannot write '%s': a program is not written in order, so "
                          "it cannot go to a pipe or a terminal",
                          output->path);
#if defined(_POSIX_ADVISORY_INFO) && _POSIX_ADVISORY_INFO > 0
    int error = posix_fallocate(output->fd, 0, size);
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return output_failed(output, error, diag);
#endif
    return ftruncate(output->fd, size) == 0 || output_failed(output, errno, diag);
}

bool output_commit(struct output *output, struct diag *diag)
{
    int closed = close(output->fd);
    output->fd = -1;
    if (closed != 0 || (output->temporary && rename(output->temporary, output->destination) != 0))
        return output_failed(output, errno, diag);
    output->temporary = NULL;
    return true;
}

bool file_replace(struct arena *arena, const char *path, const void *data, size_t size,
                  struct diag *diag)
{
    struct output *output = output_open(arena, path, diag);
    return output && output_write(output, data, size, 0, diag) && output_commit(output, diag);
}
