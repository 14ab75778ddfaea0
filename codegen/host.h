/* The surfaces that the host fills around a decoder step: looked-up rows, and the cache. */
#ifndef CODEGEN_HOST_H
#define CODEGEN_HOST_H

#include "codegen/lower.h"

/* Each adds the host's work to the model and returns the node's result. */
struct view host_lookup(struct lowering *l, const struct node *node);
struct view host_cache(struct lowering *l, const struct node *node);

#endif
