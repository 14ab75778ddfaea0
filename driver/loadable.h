/* Refusing, before anything is written, a model that the runtime would refuse. */
#ifndef DRIVER_LOADABLE_H
#define DRIVER_LOADABLE_H

#include "codegen/plan.h"
#include "frontend/options.h"
#include "passes/options.h"

/* What a plan was made from, so that it can be made again with another context. */
struct recipe {
    const char *input;
    const struct frontend_options *reading;
    const struct pass_options *passes;
    bool serial;
};

bool fits_the_window(struct arena *arena, const struct plan *plan);
bool check_loadable(struct arena *arena, const struct plan *plan, const struct recipe *recipe,
                    struct diag *diag);
/* After planning has failed: if a decoder's context is the cause, notes one that fits. */
void suggest_context(struct arena *arena, int64_t context, const struct recipe *recipe,
                     struct diag *diag);

#endif
