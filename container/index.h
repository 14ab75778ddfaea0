/* The index: what a model has beyond Apple's containers. It opens a file of several programs, and
 * is the note of each container that we write. docs/internals/format.md gives the bytes. */
#ifndef CONTAINER_INDEX_H
#define CONTAINER_INDEX_H

#include "container/container.h"

/* The version that is written. Every earlier one is read. */
enum { INDEX_VERSION = 2, MOST_INDEX_BYTES = 64 * 1024 * 1024 };

/* From version 2 on. It is written as zeros, for checksum.h to fill in. */
enum { INDEX_CHECKSUM_AT = 16 };

/* Appends the index to `text`, which is empty. Its size does not depend on places in the file. */
void index_write(struct text *text, const struct model *model);

/* Reports what is wrong with an index. Returns false. */
bool index_damaged(const struct input_file *file, const char *what);

/* Whether the file opens with an index. */
bool index_opens(const struct input_file *file);

/* Fills in a model that has an empty main entry point, all but the target; of a program only its
 * slots, origins, count of tasks and file_offset. Counts are bounded by the index's size; no other
 * value has been checked. */
bool index_read(const struct input_file *file, int64_t offset, struct model *model,
                int64_t *index_bytes);

#endif
