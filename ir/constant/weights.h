/* Reading a constant node as fp16. A tensor in a file, seen through reshapes, permutes, slices,
 * padding, cat and operations on single elements, is streamed from the file; anything else is
 * computed in memory. A transposed matrix reads faster the more rows are asked for at once. */
#ifndef IR_CONSTANT_WEIGHTS_H
#define IR_CONSTANT_WEIGHTS_H

#include "ir/graph.h"
#include "support/pool.h"

struct weights;

/* Holds what it computes until the arena ends. A number from the model's text (a constant whose
 * source has no name) saturates to the range of fp16. NULL after an error. */
struct weights *weights_open(struct arena *arena, const struct node *node, struct diag *diag);
/* The same, with threads for a value that depends on a whole matrix. */
struct weights *weights_open_on(struct arena *arena, struct pool *pool, const struct node *node,
                                struct diag *diag);

/* The same values with the first axis moved to the end, if that is the order of their file. Else
 * NULL. */
struct weights *weights_transposed(struct arena *arena, const struct weights *weights);

/* Whether their file has them by column, even if they cannot be read in that order. */
bool weights_lie_transposed(struct arena *arena, const struct weights *weights);

struct weights_fault {
    int error;                   /* an errno from reading; 0 if a value is NaN or beyond fp16 */
    int64_t element;             /* which value, in the node's row-major order */
    const struct source *source; /* which could not be read */
    bool of_scale;               /* the scale of that value's row is beyond fp16 */
};

/* Elements first to first + count in row-major order. Safe on any thread. */
bool weights_read(const struct weights *weights, int64_t first, int64_t count, uint16_t *out,
                  struct weights_fault *fault);
/* Reports a fault with the tensor's name and place. Returns false. */
bool weights_report(const struct weights *weights, const struct weights_fault *fault,
                    struct diag *diag);

#endif
