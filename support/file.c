#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/path.h"

enum { PERMISSIONS = 0777 };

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

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* A writer can set the time of modification back, but not that of the last change of status. */
struct file_stamp file_stamp(const char *path)
{
    struct stat s;
    if (stat(path, &s) != 0 || !S_ISREG(s.st_mode))
        return (struct file_stamp){.path = path};
    return (struct file_stamp){path,
                               {(int64_t)s.st_ino, s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec,
                                s.st_ctim.tv_sec, s.st_ctim.tv_nsec}};
}

bool file_has_changed(const struct file_stamp *stamp)
{
    struct file_stamp now = file_stamp(stamp->path);
    return memcmp(now.marks, stamp->marks, sizeof now.marks) != 0;
}

int file_named_descriptor(const char *path)
{
    static const char folder[] = "/dev/fd/";
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (strncmp(path, folder, strlen(folder)) != 0)
        return -1;
    const char *digits = path + strlen(folder);
    char *end = NULL;
    long number = strtol(digits, &end, 10);
    return end != digits && !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
}

static void abandon(void *resource)
{
    struct output *output = resource;
    close_descriptor(&output->fd);
    close_descriptor(&output->stream);
    if (output->temporary)
        (void)unlink(output->temporary);
}

bool output_failed(const struct output *output, int error, struct diag *diag)
{
    return diag_error(diag, NULL, "cannot write '%s': %s", output->path, strerror(error));
}

/* `old` is the file to be replaced, or NULL. One that was private must stay so. */
static void create_temporary(struct output *output, const struct stat *old)
{
    const char *destination = output->destination = path_follow_links(output->arena, output->path);
    mode_t mode = old ? old->st_mode & PERMISSIONS : 0666;
    for (unsigned attempt = 0; destination && output->fd < 0; attempt++) {
        char *name =
            arena_printf(output->arena, "%.*s.anecc-%ld-%u.tmp", path_folder_length(destination),
                         destination, (long)getpid(), attempt);
        output->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (output->fd >= 0)
            output->temporary = name;
        else if (errno != EEXIST)
            return;
    }
    if (output->temporary && old)
        (void)fchmod(output->fd, mode); /* undoes the umask; some file systems have no modes */
}

static void open_device(struct output *output)
{
    int fd = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0)
        *(lseek(fd, 0, SEEK_CUR) < 0 ? &output->stream : &output->fd) = fd;
}

struct output *output_open(struct arena *arena, const char *path, struct diag *diag)
{
    struct output *output = NEW(arena, struct output);
    *output =
        (struct output){.arena = arena, .path = arena_strdup(arena, path), .fd = -1, .stream = -1};
    arena_defer(arena, abandon, output);

    /* A descriptor may lead to a log that the shell appends to, which is not ours to replace. */
    int descriptor = file_named_descriptor(path);
    struct stat status;
    if (!*path)
        errno = ENOENT;
    else if (descriptor >= 0)
        output->stream = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    else if (stat(path, &status) != 0)
        create_temporary(output, NULL);
    else if (S_ISREG(status.st_mode))
        create_temporary(output, &status);
    else
        open_device(output);
    if (output->fd >= 0 || output->stream >= 0)
        return output;
    output_failed(output, errno, diag);
    return NULL;
}

/* A pipe takes PIPE_BUF bytes whole or not at all, so a signal that comes while its reader keeps
 * us waiting always shows as EINTR. That is a failure: it is how the wait is ended. */
static int write_stream(struct output *output, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put =
            write(output->stream, data + done, (size_t)min64((int64_t)(size - done), PIPE_BUF));
        if (put < 0)
            return errno;
        done += (size_t)put;
        output->streamed_bytes += put;
    }
    return 0;
}

bool output_write(struct output *output, const void *data, size_t size, int64_t offset,
                  struct diag *diag)
{
    int error = output->fd >= 0                    ? file_write_at(output->fd, data, size, offset)
                : offset == output->streamed_bytes ? write_stream(output, data, size)
                                                   : ESPIPE;
    return !error || output_failed(output, error, diag);
}

/* What a stream is to get is first put in order in a file that has no name. */
static bool create_spool(struct output *output, struct diag *diag)
{
    if (isatty(output->stream))
        return diag_error(diag, NULL, "will not write a program to '%s', which is a terminal",
                          output->path);
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char *name = arena_printf(output->arena, "%s/anecc-XXXXXX", folder);
    output->fd = mkstemp(name);
    if (output->fd >= 0 && unlink(name) == 0 && fcntl(output->fd, F_SETFD, FD_CLOEXEC) == 0)
        return true;
    return diag_error(diag, NULL, "cannot write '%s' by way of a file in '%s': %s", output->path,
                      folder, strerror(errno));
}

static int send_spool(struct output *output)
{
    struct stat status;
    int error = fstat(output->fd, &status) == 0 ? 0 : errno;
    char *block = NEW_ARRAY(output->arena, char, MIB);
    while (!error && output->streamed_bytes < status.st_size) {
        size_t size = (size_t)min64(MIB, status.st_size - output->streamed_bytes);
        error = file_read_at(output->fd, block, size, output->streamed_bytes);
        if (!error)
            error = write_stream(output, block, size);
    }
    return error;
}

/* Claiming the blocks at once shows a full disk before any work is done, and spares the file
 * system from finding them a page at a time. */
bool output_reserve(struct output *output, int64_t size, struct diag *diag)
{
    if (output_is_device(output))
        return true;
    if (output->fd < 0 && !create_spool(output, diag))
        return false;
#if defined(_POSIX_ADVISORY_INFO) && _POSIX_ADVISORY_INFO > 0
    int error = posix_fallocate(output->fd, 0, size);
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return output_failed(output, error, diag);
#endif
    return ftruncate(output->fd, size) == 0 || output_failed(output, errno, diag);
}

static int close_checked(int *fd)
{
    int error = *fd < 0 || close(*fd) == 0 ? 0 : errno;
    *fd = -1;
    return error;
}

bool output_commit(struct output *output, struct diag *diag)
{
    int error = output->stream >= 0 && output->fd >= 0 ? send_spool(output) : 0;
    if (!error)
        error = close_checked(&output->fd);
    if (!error)
        error = close_checked(&output->stream);
    if (!error && output->temporary && rename(output->temporary, output->destination) != 0)
        error = errno;
    if (error)
        return output_failed(output, error, diag);
    output->temporary = NULL;
    return true;
}

bool file_replace(struct arena *arena, const char *path, const void *data, size_t size,
                  struct diag *diag)
{
    struct output *output = output_open(arena, path, diag);
    return output && output_write(output, data, size, 0, diag) && output_commit(output, diag);
}
