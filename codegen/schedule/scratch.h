/* Places the temporaries that are not resident in scratch, the memory that all programs share. */
#ifndef CODEGEN_SCHEDULE_SCRATCH_H
#define CODEGEN_SCHEDULE_SCRATCH_H

#include "codegen/steps.h"

/* Call it once L2 is allocated for every program. */
void scratch_allocate(const struct step_list *list);

/* The end of all that the steps touch in scratch. */
int64_t scratch_end(const struct step_list *list, struct step_range range);

/* The end of the values that one program leaves for another. `programs` covers every step. */
int64_t scratch_carried_end(const struct step_list *list, const struct step_range *programs);

#endif
