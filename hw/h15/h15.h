/* The parts of H15's description that chip.c takes from the other files here. */
#ifndef HW_H15_H15_H
#define HW_H15_H15_H

#include "hw/task.h"

extern const struct chip h15_chip;
extern const struct register_map h15_registers;
extern const struct recorded_forms h15_forms;

#endif
