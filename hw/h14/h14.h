/* The parts of H14's description that chip.c takes from the other files here. */
#ifndef HW_H14_H14_H
#define HW_H14_H14_H

#include "hw/task.h"

extern const struct chip h14_chip;
extern const struct register_map h14_registers;
extern const struct recorded_forms h14_forms;

void h14_complete(struct task *task);

#endif
