/* Small valid tasks, for tests of what handles tasks without running them. */
#ifndef TESTSUITE_SAMPLE_TASKS_H
#define TESTSUITE_SAMPLE_TASKS_H

#include "hw/task.h"

/* Every tensor is 16 channels of one row of 32. */
enum { SAMPLE_CHANNELS = 16, SAMPLE_WIDTH = 32, SAMPLE_ROW_BYTES = 64, SAMPLE_BYTES = 1024 };

/* A copy, or a PE task that adds. Its ports are resident, at 0, 4096 and 8192. */
struct task sample_task(enum task_type type);
/* A 1x1 convolution on 16 cores, with SAMPLE_BYTES of weights. */
struct task sample_convolution(uint32_t slot, uint32_t offset);
/* Makes a port streamed. */
void sample_move(struct task *task, enum port_index port, uint32_t slot, uint32_t offset);

#endif
