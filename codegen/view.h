/* Tensors as the chip can address them.
 *
 * A task sees one contiguous axis, the inner one; every other stride, and the start, must be a
 * whole number of 64-byte lines. A view describes a tensor that way, in a buffer that has no
 * address yet. Permutes, and most slices and reshapes, change only the view. */
#ifndef CODEGEN_VIEW_H
#define CODEGEN_VIEW_H

#include "codegen/plan.h"

/* A tensor's axes are the last of five, so there is always one of size 1 to spare. In a task's
 * order the first is looped over. */
enum { AXIS_LOOP, AXIS_N, AXIS_C, AXIS_H, AXIS_W, VIEW_RANK };
enum { LINE_ELEMENTS = DMA_ALIGNMENT / 2, STAGED_INTERLEAVE = 8 };

enum buffer_kind { BUFFER_TEMPORARY, BUFFER_SURFACE, BUFFER_CONSTANT };

struct buffer {
    enum buffer_kind kind;
    int64_t lines, width; /* in memory each line is padded to `pitch` elements */
    int64_t pitch;
    size_t surface;                       /* BUFFER_SURFACE */
    int64_t batch;                        /* of a surface as it is declared; else 0 */
    const struct packed_weight *constant; /* BUFFER_CONSTANT */
    bool memory_only;                     /* read as weights, which never come from L2 */
    bool staged;                          /* a matrix that a transposing copy wrote */
    bool statistic;                       /* the result of a reduction */

    /* Filled in by allocation. */
    bool used;
    size_t first_step, last_step;
    bool resident, in_scratch;
    bool interleaved; /* in scratch, with STAGED_INTERLEAVE lines side by side */
    int64_t address;  /* in L2 if resident, else in its slot */
    int64_t l2_line_bytes, l2_row_lines, l2_row_padding;
};

/* In elements. */
struct view {
    struct buffer *buffer;
    int64_t offset;
    int64_t dim[VIEW_RANK], stride[VIEW_RANK];
};

/* The view's axis for an axis of a shape; NO_AXIS stays, and an axis of size 1 becomes it. */
int view_axis(struct shape shape, int64_t axis);

/* Row-major but for `inner`, which goes last. With `rows_outermost`, H goes before C, as the
 * chip keeps an image in L2. Sets the buffer's size. */
struct view view_of_buffer(struct buffer *buffer, struct shape shape, int inner,
                           bool rows_outermost);

/* The contiguous axis, if one is longer than 1; else NO_AXIS. */
int view_inner(const struct view *view);
bool view_equal(const struct view *a, const struct view *b);
int64_t view_elements(const struct view *view);
void view_swap(struct view *view, int a, int b);
/* Narrows an axis, unless it is broadcast. The result need not be addressable. */
void view_narrow(struct view *view, int axis, int64_t start, int64_t count);
bool view_is_addressable(const struct view *view);

/* Applies a reshape, permute, slice or diagonal node. False if that takes a copy. */
bool view_apply(struct view *view, const struct node *node);
/* From a reshape's or permute's result back to its input. */
bool view_undo(struct view *view, const struct node *node);

#endif
