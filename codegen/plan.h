/* A compiled model but for its weights: every task, and where each constant will lie.
 * It follows from shapes alone. */
#ifndef CODEGEN_PLAN_H
#define CODEGEN_PLAN_H

#include "codegen/schedule/bind.h"
#include "container/model.h"
#include "ir/graph.h"

struct plan {
    struct model model;            /* all but the places in the file */
    struct program_plan *programs; /* one for each of the model's, as model_program counts them */
    struct weight_pool *weights;
    const struct node **tables; /* the constant behind each lookup, entry point by entry point */
    size_t table_count;
    const struct layer **layers; /* one for each of the model's layer names */
    const char *no_prefill;      /* why a prefill that was asked for is missing, or NULL */
};

/* `graph` has been through every pass. The tasks come back checked and encoded; `serial` makes
 * each wait for all before it. NULL after an error. A prefill that cannot be planned is left out.
 */
struct plan *plan_create(const struct graph *graph, const struct chip *target, bool serial);

/* Goes only as far as the steps, tiled and verified. */
const struct step_list *plan_steps(const struct graph *graph, const struct chip *target);

#endif
