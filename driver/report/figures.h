/* The figures behind a report, shared by the files that print it. */
#ifndef DRIVER_REPORT_FIGURES_H
#define DRIVER_REPORT_FIGURES_H

#include "codegen/plan.h"
#include "hw/cost.h"
#include "passes/options.h"
#include "support/text.h"

struct report_layer {
    const char *name;
    const char *rewrite; /* what the alias pass did; NULL if nothing */
    struct cost cost, unfixed;
    int64_t inferred_tasks;
    const char *format;        /* the narrowest of its kernels; NULL if it has none */
    struct rounding_loss loss; /* zeros until compressed weights are written */
};

struct report {
    struct arena *arena;
    const struct plan *plan;
    const struct model *model; /* the plan's */
    const char *name;
    enum alias_fix alias;
    struct cost cost, unfixed;       /* dispatches included */
    double chunk_us, first_token_us; /* of a decoder; the first is 0 without prefill */
    int64_t inferred_tasks;
    int64_t device_bytes; /* to hold every program and buffer at once */
    struct report_layer *layers;
    size_t layer_count;
    struct report_layer **row_of; /* for each of the plan's layers that has a task */
    bool has_rounding;
    const char **host_work;
    const char **caveats; /* what qualifies the estimate, as sentences */
    size_t host_work_count, caveat_count;
};

/* In formats.c. The error is the root mean square of what rounding changed, over the weights'. */
void report_find_formats(struct report *report);
bool layer_is_compressed(const struct report_layer *layer);
double layer_rounding_error(const struct report_layer *layer);
void summarise_formats(struct text *out, const struct report *report);

const char *alias_fix_name(enum alias_fix alias);
/* The same compile under other constants. Only `cost` and the layers' are filled in. */
struct report *report_reprice(const struct report *report,
                              const struct cost_constant costs[COST_CONSTANT_COUNT]);

#endif
