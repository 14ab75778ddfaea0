/* Rules that only imitate records of Apple's compiler. A program computes the same without any of
 * them; each is here so that our descriptors equal those of the record that it names. */
#ifndef CODEGEN_IMITATIONS_H
#define CODEGEN_IMITATIONS_H

#include "codegen/steps.h"

/* Which of a concatenation's `count` parts is copied in the given turn. Without it: `turn`. */
size_t imitate_part_order(size_t turn, size_t count);

/* Whether the broadcast operand of a sum or product stays the first source, given whether it is a
 * reduction's result. Without it: false. */
bool imitate_small_source_first(bool is_statistic);

/* How many lines lie side by side in the scratch buffer that step `first` is the first to write,
 * and that lives within one program. Without it: 0. */
uint32_t imitate_staged_interleave(const struct step_list *list, size_t first);

/* Bytes left free in L2 before a port's stream, which could start at `top`. The ports before it
 * are bound. Without it: 0. */
int64_t imitate_stream_gap(const struct task *task, enum port_index port, int64_t top);

/* The room in the constants for a table that `cores` read. Without it: TABLE_BYTES. */
int64_t imitate_table_room(int64_t cores);

/* May give the first two of a program's bound tasks a place to spill to, at the end of its scratch
 * and not below `carried_bytes`. */
void imitate_opening_spill(const struct chip *target, struct step *const *steps, struct task *tasks,
                           struct program *program, int64_t carried_bytes);

#endif
