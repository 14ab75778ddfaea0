/* The parts of H16's description that chip.c takes from the other files here. */
#ifndef HW_H16_H16_H
#define HW_H16_H16_H

#include "hw/task.h"

extern const struct chip h16_chip;
extern const struct register_map h16_registers;
extern const struct recorded_forms h16_forms;

void h16_complete(struct task *task);

#endif
