/* Files of index version 1, which were written before what chips need was known. Reading one mends
 * its tasks and its stride-2 weights in memory. The file stays as it is. */
#ifndef CONTAINER_UPGRADE_H
#define CONTAINER_UPGRADE_H

#include "container/input_file.h"
#include "container/model.h"
#include "support/file.h"

/* Part of model_read. A program that fails tasks_check is left as it is, for that to refuse. */
bool model_upgrade(const struct input_file *file, struct model *model);

/* Warns of the first lesson that a file of version 1 still breaks, for one bound for a chip. */
void model_warn_of_lessons(struct arena *arena, const struct model *model, const char *path,
                           struct diag *diag);

/* Writes a program's constants, with their patches, at `offset` of `output`. */
bool copy_constants(const struct input_file *file, const struct program *program,
                    struct output *output, int64_t offset);

/* Writes a program that is mended, or borrows, as a container of its own. It keeps its note, and
 * with that the version that excuses what could not be mended. */
bool write_program_anew(const struct input_file *file, const struct model *model, size_t index,
                        struct output *output);

#endif
