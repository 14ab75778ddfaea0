/* Adds the only tasks that selection does not know of. Some chips read a broadcast or transposed
 * source only from L2, so if allocation has left one in memory, a copy must park it there. */
#ifndef CODEGEN_SCHEDULE_PARK_H
#define CODEGEN_SCHEDULE_PARK_H

#include "codegen/steps.h"

/* Returns the range's steps with the copies among them: one step for each task of the program.
 * Such a copy has no result operand; `kept[PORT_RESULT]` says where it writes. */
struct step **park_sources(const struct step_list *list, struct step_range range, size_t *count);

#endif
