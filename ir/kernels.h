/* What each operation computes, written for clarity and not for speed. Private to ir/. */
#ifndef IR_KERNELS_H
#define IR_KERNELS_H

#include "ir/graph.h"

/* Any operation that needs nothing but its inputs. */
void kernel_run(struct arena *scratch, const struct node *node, const float *const *in, float *out);
/* About how many arithmetic steps that takes. */
double kernel_steps(const struct node *node);

/* One query against `count` keys and values, each `stride` elements after the last. */
struct attention_row {
    const float *query, *keys, *values;
    int64_t count, key_size, value_size, key_stride, value_stride;
    double scale;
    double *scores; /* on entry, the mask to add */
};

void kernel_attend(const struct attention_row *row, float *out);

#endif
