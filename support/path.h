/* Paths: taking them apart, putting them together, and asking what they lead to. */
#ifndef SUPPORT_PATH_H
#define SUPPORT_PATH_H

#include <sys/stat.h>

#include "support/arena.h"

/* What follows the last slash. */
const char *path_base(const char *path);
/* The length of what comes before that. */
int path_folder_length(const char *path);
/* In any letter case. */
bool path_has_suffix(const char *path, const char *suffix);

char *path_join(struct arena *arena, const char *folder, const char *name);
/* `name`, taken relative to the folder that holds `file`. */
char *path_beside(struct arena *arena, const char *file, const char *name);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
/* Where a chain of symbolic links ends, whether or not a file is there; `path` itself if it is no
 * link. NULL, with errno set, for a loop. */
const char *path_follow_links(struct arena *arena, const char *path);

/* The file that a path leads to, or would create. */
struct file_identity {
    const char *path;
    const char *resolved; /* absolute and free of links, as far as it exists */
    bool exists;
    struct stat status; /* if it does */
};

struct file_identity path_identify(struct arena *arena, const char *path);
/* Under whatever names: through hard or symbolic links, or `..`. */
bool is_same_file(const struct file_identity *a, const struct file_identity *b);
/* Both steps at once. */
bool path_same_file(struct arena *arena, const char *a, const char *b);

#endif
