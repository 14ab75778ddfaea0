/* Apple's container: one program, its constants, and the tensors bound to its slots. */
#ifndef CONTAINER_CONTAINER_H
#define CONTAINER_CONTAINER_H

#include "container/input_file.h"
#include "container/model.h"
#include "support/bytes.h"
#include "support/text.h"

enum { PAGE_BYTES = 0x4000, ELEMENT_FP16 = 5 };

struct container_tensor {
    struct surface surface; /* named without Apple's "@output" */
    int slot;
    uint32_t element_type;
    int64_t strides[4]; /* bytes */
};

struct container {
    const struct chip *target;
    const char *procedure;
    struct program program; /* its slots index `tensors` */
    struct container_tensor tensors[SLOT_COUNT];
    size_t tensor_count;
    int64_t note_bytes; /* of our note; 0 in Apple's */
};

/* The container that starts at `offset`, from any version of Apple's compiler or from ours.
 * Safe on any bytes. */
bool container_read(const struct input_file *file, int64_t offset, struct container *container);

/* A core's weights, or with a core of -1 any other constant. */
struct constant_symbol {
    int64_t offset;
    int core;
};

/* Appends to `head`, which is empty, all of a container up to the end of its tasks, and sets the
 * program's places as if it began the file. The model has that one program. The rest of the
 * container is zeros but for the constants. */
bool container_write(struct text *head, const struct model *model, const struct text *note,
                     const struct constant_symbol *symbols, size_t symbol_count, struct diag *diag);

/* A program without constants still has a page of zeros for them, as Apple's do. */
static inline int64_t constants_section_bytes(const struct program *program)
{
    return program->constant_bytes ? program->constant_bytes : PAGE_BYTES;
}

#endif
