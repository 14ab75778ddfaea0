/* What a compile says about its result: a few lines, JSON, one HTML page, and a comparison with
 * an earlier report. Every time in them is an estimate from the cost model. */
#ifndef DRIVER_REPORT_H
#define DRIVER_REPORT_H

#include "codegen/plan.h"
#include "passes/passes.h"

struct report;

/* `unfixed` is the plan of the same graph with the alias pass off; it may be `plan` itself.
 * `log` is from the passes behind `plan`. Reads no weights and cannot fail. */
struct report *report_create(struct arena *arena, const struct plan *plan,
                             const struct plan *unfixed, const struct pass_log *log,
                             enum alias_fix alias);

/* Once the plan has been written: adds what rounding lost. False if no layer is compressed.
 * `others` are the weights that were written in place of the plan's, if any. */
bool report_add_rounding(struct report *report, const struct rounded_layer *others, size_t count);

/* Each returns text in the report's arena that ends in a newline. `verbose` lists every
 * rewritten layer, where the short form stops after a few. */
char *report_summary(const struct report *report, bool verbose);
char *report_json(const struct report *report);
/* `source` names what the model was read from. */
char *report_html(const struct report *report, const char *source);

/* Reads the JSON report at `path`. If our estimate is worse than that one's by more than
 * `tolerance` (0.05 for 5%), reports an error that names the layers and returns false. */
bool report_check_baseline(const struct report *report, const char *path, double tolerance,
                           struct diag *diag);

#endif
