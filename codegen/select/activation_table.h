/* From an activation's definition to the table that the cores look it up in. */
#ifndef CODEGEN_SELECT_ACTIVATION_TABLE_H
#define CODEGEN_SELECT_ACTIVATION_TABLE_H

#include "hw/table.h"
#include "hw/task.h"
#include "ir/op_def.h"

/* Fills the table of an operation that needs one; hw/table.h explains `centred`. Returns whether
 * the cores must index it by the input's exponent. */
bool activation_table(uint16_t table[TABLE_HALVES], enum op op,
                      const struct activation_attrs *attrs, bool centred);

/* Has the task apply `op`, which may be OP_NONE. Returns whether it needs `table`, then filled. */
bool set_activation(struct task *task, enum op op, const struct activation_attrs *attrs,
                    uint16_t *table);

#endif
