/* The parts of H13's description that chip.c takes from the other files here. */
#ifndef HW_H13_H13_H
#define HW_H13_H13_H

#include "hw/task.h"

extern const struct chip h13_chip;
extern const struct register_map h13_registers;
extern const struct recorded_forms h13_forms;

void h13_complete(struct task *task);

#endif
