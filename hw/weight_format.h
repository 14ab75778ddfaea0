/* How weights are stored in the cores' streams. Every size of a weight comes from here. */
#ifndef HW_WEIGHT_FORMAT_H
#define HW_WEIGHT_FORMAT_H

#include "hw/task.h"

enum weight_format { WEIGHT_FP16, WEIGHT_INT8, WEIGHT_PALETTE4, WEIGHT_FORMAT_COUNT };

/* A bias and a scale are fp16 values whatever the weights are. */
enum { BIAS_BYTES = 2, SCALE_BYTES = 2 };

/* The most weights under one scale: our own limit, which bounds the packer's memory. */
enum { LONGEST_SCALED_ROW = 32768 };

/* What `count` weights take, in whole bytes. */
int64_t weight_format_bytes(enum weight_format format, int64_t count);
/* The weights that fit in `bytes`. */
int64_t weight_format_count(enum weight_format format, int64_t bytes);

/* What precedes the weights in each core's stream: a palette in whole lines, or nothing. */
int64_t weight_format_palette_bytes(enum weight_format format);

/* Sets the members that tell the cores how to read the weights. A task starts as WEIGHT_FP16. */
void task_set_weight_format(struct task *task, enum weight_format format);
/* Reads them back. False if they describe none of these formats. */
bool task_weight_format(const struct task *task, enum weight_format *format);

#endif
