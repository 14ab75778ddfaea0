/* Chooses what one program keeps in L2, and where. */
#ifndef CODEGEN_SCHEDULE_L2_H
#define CODEGEN_SCHEDULE_L2_H

#include "codegen/steps.h"

/* Sets `l2` in the temporaries that live within the range, and `l2_top` and `kept` in its steps. */
void l2_allocate(const struct step_list *list, struct step_range range);

/* The L2 address and strides of an operand in a resident buffer. */
void l2_bind_resident(const struct operand *operand, struct port *port);

#endif
