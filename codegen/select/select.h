/* From a graph, which is only read, to whole steps. */
#ifndef CODEGEN_SELECT_SELECT_H
#define CODEGEN_SELECT_SELECT_H

#include "codegen/select/selector.h"

/* `graph` has been through every pass. The model, which has its target, gets the surfaces, the
 * tensors and the host's work, which goes to its last entry point; the pool gets the weights. For a
 * prefill graph, `step` has the caches and the layers that it shares. NULL after an error. */
struct selection *select_steps(const struct graph *graph, struct model *model,
                               struct weight_pool *weights, const struct selection *step);

/* Whether selection has an entry for the operation, if only to say that the passes remove it. */
bool select_knows(enum op op);

#endif
