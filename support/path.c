#include "support/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

enum { MOST_LINKS = 40 }; /* as in Linux */

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int path_folder_length(const char *path)
{
    return (int)(path_base(path) - path);
}

bool path_has_suffix(const char *path, const char *suffix)
{
    return ends_with(path, suffix);
}

char *path_join(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, path_has_suffix(folder, "/") ? "" : "/", name);
}

char *path_beside(struct arena *arena, const char *file, const char *name)
{
    return arena_printf(arena, "%.*s%s", name[0] == '/' ? 0 : path_folder_length(file), file, name);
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

const char *path_follow_links(struct arena *arena, const char *path)
{
    for (int links = 0; links <= MOST_LINKS; links++) {
        char target[PATH_MAX + 1];
        ssize_t length = readlink(path, target, PATH_MAX);
        if (length <= 0)
            return path;
        target[length] = '\0';
        path = path_beside(arena, path, target);
    }
    errno = ELOOP;
    return NULL;
}

static const char *real_path(struct arena *arena, const char *path)
{
    char *resolved = realpath(path, NULL);
    arena_defer(arena, free, resolved);
    return resolved;
}

struct file_identity path_identify(struct arena *arena, const char *path)
{
    struct file_identity identity = {.path = path, .resolved = real_path(arena, path)};
    identity.exists = stat(path, &identity.status) == 0;
    if (identity.resolved)
        return identity;
    const char *linked = path_follow_links(arena, path);
    path = linked ? linked : path;
    const char *folder = real_path(arena, path_beside(arena, path, "."));
    identity.resolved = folder ? path_join(arena, folder, path_base(path)) : path;
    return identity;
}

bool is_same_file(const struct file_identity *a, const struct file_identity *b)
{
    if (a->exists && b->exists)
        return a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino;
    return strcmp(a->resolved, b->resolved) == 0;
}

bool path_same_file(struct arena *arena, const char *a, const char *b)
{
    struct file_identity first = path_identify(arena, a), second = path_identify(arena, b);
    return is_same_file(&first, &second);
}
