/* The functions of a chip's description that the chips with masked packets share. */
#ifndef HW_MASKED_TASKS_H
#define HW_MASKED_TASKS_H

#include "hw/task.h"

/* Tags, hints and idle values. `config` is the `config_slot` of each DMA that runs. */
void masked_complete(struct task *task, uint32_t config);
/* All of `complete`, where each source has its own word in L2 and closing words end a program. */
void wide_complete(struct task *task);

/* The registers lack the strides of axes of size 1, and count the cores' streams from a base. */
const uint32_t *masked_to_registers(struct task *task);
const uint32_t *masked_from_registers(struct task *task);

const uint32_t *masked_check_features(const struct task *t);
/* The header has no flags for DMA and no link to the next task. */
const uint32_t *masked_nothing_more(const struct task *t);

#endif
