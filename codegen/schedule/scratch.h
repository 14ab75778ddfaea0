/* Places the temporaries that are not resident in scratch, the memory that all programs share:
 *
 *     | values carried from one program to another | those of the program that is running |
 */
#ifndef CODEGEN_SCHEDULE_SCRATCH_H
#define CODEGEN_SCHEDULE_SCRATCH_H

#include "codegen/steps.h"

/* `programs` covers every step. Returns the end of the carried values. */
int64_t scratch_place_carried(const struct step_list *list, const struct step_range *programs);

/* Places a program's own values from `start` on. Returns the end of all that it touches. */
int64_t scratch_allocate(const struct step_list *list, struct step_range range, int64_t start);

#endif
