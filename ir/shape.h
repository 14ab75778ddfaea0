/* The shapes of tensors. */
#ifndef IR_SHAPE_H
#define IR_SHAPE_H

#include "support/arena.h"

enum {
    MAX_RANK = 6,    /* of a tensor in the IR */
    IMAGE_RANK = 4,  /* [batch, channels, height, width] */
    DEVICE_RANK = 4, /* of a tensor that a back end is given */
    NO_AXIS = -1,
};

/* Stated limits, far above real models. graph_add and its kin refuse what is past them. */
#define MAX_DIMENSION (INT64_C(1) << 31)
#define MAX_ELEMENTS (INT64_C(1) << 34) /* of one tensor */
enum { MAX_NODES = 1 << 20, MAX_CAT_INPUTS = 1 << 16, MAX_OUTPUTS = 1 << 12 };

struct shape {
    int rank;
    int64_t dim[MAX_RANK];
};

int64_t shape_elements(struct shape shape);
bool shape_equal(struct shape a, struct shape b);
/* The product of the dimensions from axis `from` up to, but without, axis `to`. */
int64_t shape_span(struct shape shape, int from, int to);
/* The same with leading axes of 1, up to `rank`. */
struct shape shape_with_rank(struct shape shape, int rank);
/* The same with the axes from `from` up to, but without, `to` as one. */
struct shape shape_merged(struct shape shape, int from, int to);
/* Row-major strides in elements. An axis of 1 gets 0, which is how broadcasting reads it. */
void shape_strides(struct shape shape, int64_t strides[MAX_RANK]);
/* The size of an axis counted from the end: 1 is the last. */
int64_t shape_from_end(struct shape shape, int place);
/* NumPy's rule. Returns whether the two go together. */
bool shape_broadcast(struct shape a, struct shape b, struct shape *both);
/* "[1, 2048]" */
char *shape_text(struct arena *arena, struct shape shape);

#endif
