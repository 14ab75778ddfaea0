/* Cuts the steps into programs that fit the chip and its driver. */
#ifndef CODEGEN_SCHEDULE_PARTITION_H
#define CODEGEN_SCHEDULE_PARTITION_H

#include "codegen/steps.h"

/* Adds each program to the model, with its surfaces in their slots, and returns its steps.
 * It needs the buffers' lives. */
struct step_range *partition_steps(const struct step_list *list, struct model *model);

#endif
