/* From an activation's definition to the table that the cores look it up in. */
#ifndef CODEGEN_SELECT_ACTIVATION_TABLE_H
#define CODEGEN_SELECT_ACTIVATION_TABLE_H

#include "hw/table.h"
#include "hw/task.h"
#include "ir/op.h"

/* Has the task apply `op`, which may be OP_NONE. Returns whether it needs `table`, then filled. */
bool set_activation(struct task *task, enum op op, const struct activation_attrs *attrs,
                    uint16_t *table);

#endif
