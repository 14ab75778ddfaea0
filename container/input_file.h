/* A compiled model's file while it is read, with its errors located in it. */
#ifndef CONTAINER_INPUT_FILE_H
#define CONTAINER_INPUT_FILE_H

#include "support/arena.h"
#include "support/diag.h"

struct input_file {
    struct arena *arena;
    int fd; /* -1 for a model that is checked before it is written */
    int64_t bytes;
    const char *path;
    struct diag *diag;
};

/* Reports an error in the file. Returns false. */
bool input_error(const struct input_file *file, const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether the file has these bytes. If not, reports that `what` is cut off. */
bool input_holds(const struct input_file *file, int64_t offset, int64_t size, const char *what);
/* Reads them. NULL after an error. */
uint8_t *input_read(const struct input_file *file, int64_t offset, int64_t size, const char *what);

#endif
