/* What finished tasks cost in time on a chip. Every figure is an estimate: the constants come
 * from other people's published measurements, and nothing here has been timed by us. No constant
 * may come from a measurement that the estimates are checked against. */
#ifndef HW_COST_H
#define HW_COST_H

#include "hw/task.h"

struct cost_constant {
    double value;
    const char *source;
};

enum cost_constant_index {
    COST_DISPATCH_US, /* for each program */
    COST_TASK_US,     /* the least that one more task adds */
    COST_WEIGHT_GBPS, /* kernel DMA of all 16 cores; each core gets a sixteenth */
    COST_NOTCH_GBPS,  /* the same in the notch */
    COST_TILE_GBPS,   /* tile DMA, which moves activations */
    COST_TERA_OPS,    /* fp16 operations a second on all cores; a multiply-add is two */
    COST_ROOF_GBPS,   /* the sloping part of the roofline; no estimate uses it */
    COST_CONSTANT_COUNT,
};

const struct cost_constant *cost_constant(const struct chip *target,
                                          enum cost_constant_index index);
/* "dispatch_us" and so on: the name with its unit. */
const char *cost_constant_name(enum cost_constant_index index);

/* Of one task, or the sum of several. */
struct cost {
    int64_t tasks, tasks_in_notch;
    int64_t core_bytes;      /* the longest stream of one core in one task */
    double weight_bytes;     /* read from the constants */
    double activation_bytes; /* to or from any other memory */
    double operations;
    double kernel_us, tile_us, arithmetic_us; /* each as if it ran alone */
    double total_us;                          /* without a dispatch */
};

/* Safe on any task that decodes. */
struct cost task_cost(const struct chip *target, const struct task *task);
void cost_add(struct cost *sum, const struct cost *part);
/* The sum of a program's tasks, with its dispatch added to total_us. */
struct cost program_cost(const struct chip *target, const struct task *tasks, size_t count);

/* Microseconds for one core to read a stream of that length in one task. */
double stream_us(const struct chip *target, int64_t bytes);
/* Operations for each byte from memory at which arithmetic becomes the limit. */
double roofline_ridge(const struct chip *target);

#endif
