/* Tensors as the chip can address them.
 *
 * A buffer is a number of lines of one width, and has no address yet. An operand picks elements
 * from it by an offset and strides. A task needs one contiguous axis, the inner one; every other
 * stride, and the offset, must be a multiple of 64 bytes. Permutes, and most slices and reshapes,
 * change only the operand. */
#ifndef CODEGEN_OPERAND_H
#define CODEGEN_OPERAND_H

#include "codegen/weights/pool.h"
#include "hw/footprint.h"

/* A tensor's axes are the last of five, so there is always one of size 1 to spare. A task takes
 * the last four, as groups, channels, rows and width; tiling loops over the first. */
enum { AXIS_LOOP, AXIS_N, AXIS_C, AXIS_H, AXIS_W, OPERAND_RANK };
enum { ELEMENT_BYTES = 2, LINE_VALUES = DMA_ALIGNMENT / ELEMENT_BYTES };

enum buffer_kind {
    BUFFER_TEMPORARY,
    BUFFER_CONSTANT,
    /* These lie in surfaces, which the host sees too. */
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_CACHE,
};

struct buffer {
    /* Written by selection. */
    size_t id;        /* its index in the step list */
    const char *name; /* a tensor's, or that of the layer whose value it holds */
    enum buffer_kind kind;
    int64_t lines, width;
    int64_t pitch; /* the elements that a line takes in memory, with its padding */
    struct {
        size_t index;
        int64_t offset; /* bytes; caches share a surface */
        int64_t batch;  /* of an input or output as it is declared */
    } surface;
    const struct packed_weight *weight; /* BUFFER_CONSTANT */
    bool memory_only;                   /* read as weights, which never come from L2 */
    bool staged;                        /* a copy of a value, made to change its inner axis */
    bool statistic;                     /* the result of a reduction */

    /* Written by schedule/liveness.c: the first and last step that touch it. */
    struct {
        size_t first, last;
    } life;

    /* Written by schedule/l2.c. A row is `row_lines` lines and then `row_padding` bytes. */
    struct {
        bool resident;
        int64_t address, line_bytes, row_lines, row_padding;
        int64_t moved_bytes; /* by all its steps, were it in memory */
    } l2;

    /* Written by schedule/scratch.c, for a temporary that is not resident. */
    struct {
        int64_t offset;
        uint32_t interleave; /* lines stored side by side; 0 for none */
    } scratch;
};

/* In memory. */
static inline int64_t buffer_bytes(const struct buffer *buffer)
{
    return ELEMENT_BYTES * buffer->lines * buffer->pitch;
}

static inline bool buffer_is_in_surface(const struct buffer *buffer)
{
    return buffer->kind != BUFFER_TEMPORARY && buffer->kind != BUFFER_CONSTANT;
}

/* In elements. The stride of an axis of size 1 means nothing. */
struct operand {
    struct buffer *buffer;
    int64_t offset;
    int64_t dim[OPERAND_RANK], stride[OPERAND_RANK];
};

bool operand_equal(const struct operand *a, const struct operand *b);
int64_t operand_elements(const struct operand *operand);
struct extent operand_extent(const struct operand *operand);
void operand_swap(struct operand *operand, int a, int b);
/* Narrows an axis, unless it is broadcast. The result need not be addressable. */
void operand_narrow(struct operand *operand, int axis, int64_t start, int64_t count);

#endif
