/* The surfaces that the host fills for each token of a decoder: looked-up rows, and the cache. */
#ifndef CODEGEN_SELECT_HOST_H
#define CODEGEN_SELECT_HOST_H

#include "codegen/select/selector.h"

/* Each adds the host's work to the model and returns the node's result. */
struct operand host_lookup(struct selector *s, const struct node *node);
struct operand host_table_rows(struct selector *s, const struct node *node);
struct operand host_cache(struct selector *s, const struct node *node);

#endif
