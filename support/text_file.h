/* From a text file, as an editor or Git left it, to UTF-8 with plain line ends. */
#ifndef SUPPORT_TEXT_FILE_H
#define SUPPORT_TEXT_FILE_H

#include "support/arena.h"
#include "support/diag.h"

/* How the note begins that Git LFS leaves in place of a file that was not downloaded. */
#define LFS_SIGNATURE "version https://git-lfs"

bool is_lfs_pointer(const char *path);

/* Takes UTF-8, UTF-16 or UTF-32 of at most `limit` bytes. NULL after an error. */
char *text_file_read(struct arena *arena, const char *path, size_t limit, const struct loc *loc,
                     struct diag *diag);

/* The place of `at` in `text`. */
struct loc text_place(const char *file, const char *text, const char *at);

#endif
