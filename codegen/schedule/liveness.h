/* From which step to which a buffer is needed. */
#ifndef CODEGEN_SCHEDULE_LIVENESS_H
#define CODEGEN_SCHEDULE_LIVENESS_H

#include "codegen/steps.h"

/* Sets `life` in every buffer that a step touches. */
void find_lives(const struct step_list *list);

#endif
