/* The parts of H13's description that chip.c takes from the other files here. */
#ifndef HW_H13_H13_H
#define HW_H13_H13_H

#include "hw/task.h"

extern const struct chip h13_chip;
extern const struct register_map h13_registers;

void h13_complete(struct task *task);
bool h13_is_recorded(const struct task *task);

#endif
