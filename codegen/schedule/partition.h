/* Cuts the steps into programs that fit the chip and its driver. */
#ifndef CODEGEN_SCHEDULE_PARTITION_H
#define CODEGEN_SCHEDULE_PARTITION_H

#include "codegen/schedule/bind.h"

/* Adds each program to the model's last entry point, with its surfaces in their slots, and returns
 * its steps. It needs the buffers' lives. With `lenders`, the plans of the main entry point, each
 * program borrows the constants of one of those, and so ends where its kernels do. */
struct step_range *partition_steps(const struct step_list *list, struct model *model,
                                   const struct program_plan *lenders);

#endif
