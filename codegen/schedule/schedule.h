/* From tiled steps to programs of finished tasks. Scheduling sees no graph. */
#ifndef CODEGEN_SCHEDULE_SCHEDULE_H
#define CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/schedule/bind.h"

/* Adds the programs to the last entry point of the model, which has the steps' surfaces. Returns
 * `earlier`, the plans of the main entry point if this is not that, and then a plan for each.
 * The tasks are checked and encoded; `serial` makes each wait for all before it. NULL after an
 * error. */
struct program_plan *schedule_steps(const struct step_list *list, struct model *model,
                                    const struct program_plan *earlier, bool serial);

#endif
