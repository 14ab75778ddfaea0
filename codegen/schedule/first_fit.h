/* Finds room for buffers, in L2 or in scratch: two may share bytes if their lives do not meet. */
#ifndef CODEGEN_SCHEDULE_FIRST_FIT_H
#define CODEGEN_SCHEDULE_FIRST_FIT_H

#include "codegen/steps.h"

/* For temporaries whose lives begin within the range. */
struct first_fit *first_fit_create(struct arena *arena, struct step_range range);

/* The lowest address with `bytes` free throughout the buffer's life. */
int64_t first_fit_find(struct first_fit *fit, const struct buffer *buffer, int64_t bytes);
void first_fit_take(struct first_fit *fit, const struct buffer *buffer, int64_t address,
                    int64_t bytes);

#endif
