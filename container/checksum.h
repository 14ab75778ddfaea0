/* The checksums that cover every byte of our files, from version 2 of the index on.
 * docs/internals/format.md defines them. */
#ifndef CONTAINER_CHECKSUM_H
#define CONTAINER_CHECKSUM_H

#include "container/input_file.h"
#include "container/model.h"

/* Reads the whole file, on `threads` threads (0: one for each processor), and reports damage.
 * `model` was read from it. A file that has no checksum passes. */
bool checksum_verify(const struct input_file *file, const struct model *model, int threads);

/* The checksums of a file that is being written. It has its final size, and `model` was read from
 * it. */
struct checksum *checksum_create(const struct input_file *file, const struct model *model);
/* Spares reading these constants back from the file. Each byte may be given once, in any order and
 * on any thread; the result is the same whatever is given. */
void checksum_add(struct checksum *checksum, const void *data, int64_t size, int64_t offset);
/* Once all else is written, puts the checksums in the file. Returns 0 or an errno. */
int checksum_store(struct checksum *checksum, int threads);

#endif
