/* Gives every buffer a place, in L2 or in memory, and turns a program's steps into tasks. */
#ifndef CODEGEN_ALLOCATE_H
#define CODEGEN_ALLOCATE_H

#include "codegen/lower.h"

/* Steps `first` to `end` of a lowering. */
struct span {
    size_t first, end;
};

/* Keeps in L2 the temporaries that live within the span and fit. Returns, for each of its
 * steps, the end of the buffers that are resident then: streams go above it. */
int64_t *allocate_l2(struct lowering *l, struct span span);

/* The L2 address and strides of a view of a resident buffer. */
void resident_port(const struct view *view, struct port *port);

/* Writes the span's tasks, blobs, slots and sizes into program `index` of the plan. Temporaries
 * that outlive a program have their address already, below `scratch_start`. */
void bind_program(struct lowering *l, struct span span, const int64_t *tops, size_t index,
                  int64_t scratch_start);

#endif
