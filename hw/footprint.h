/* How a task divides its work, and how much of L2 its ports take. */
#ifndef HW_FOOTPRINT_H
#define HW_FOOTPRINT_H

#include "hw/stream.h"
#include "hw/task.h"

/* No register gives the size of a result on its way to memory; this covers every record. */
enum { RESULT_RESERVE_BYTES = 256 * 1024 };
/* What the streamed sources of one task may take. */
enum { SOURCE_BUDGET_BYTES = L2_BYTES - RESULT_RESERVE_BYTES };
/* The output pixels that the cores take at once. A larger image needs its weights again, so
 * they must then fit kernel memory. */
enum { BATCH_PIXELS = 128 };
enum { MOST_ROW_PADDING_BYTES = 144 };

/* A convolution with constant weights, as far as the layout of those weights depends on it. */
struct convolution {
    int64_t out_channels, in_channels; /* in_channels: those that one output reads */
    int64_t groups;                    /* above 1 only if grouped and not depthwise */
    int64_t kernel_height, kernel_width, stride;
    int64_t out_height, out_width;
    bool depthwise, bias, table, transposed;
    bool shared; /* a task with a larger result reads the same weights */
    enum weight_format format;
};

/* What follows from a layer's weight, [outputs, inputs] or [outputs, inputs, height, width], and
 * its groups and stride. The caller adds the size of the result, the bias and the table. */
struct convolution convolution_of_weight(const int64_t *dim, int rank, int64_t groups,
                                         int64_t stride);

struct kernel_layout convolution_layout(const struct chip *target, const struct convolution *c);

/* Sets the tile height, the planar engine's patch and the cores' work unit from the task's sizes.
 * Tasks with an implicit kernel also get their number of cores. */
void task_divide_work(const struct chip *target, struct task *task);

/* Whether an image is one work unit, of any shape. If not, its weights must fit kernel memory. */
bool image_is_one_unit(int64_t height, int64_t width);
/* The tallest unit that a row needs: the one that finishes it, rounded up to the narrowest. */
int64_t last_unit_rows_log2(const struct task *task);
/* The least `unit_max` with which the cores can finish a row, by taking it as whole lines. */
uint32_t least_unit_max(const struct task *task);
/* The columns, and the rows, that the windows of a strided task reach: its input has no more. */
int64_t columns_reached(const struct task *task);
int64_t rows_reached(const struct task *task);

/* The size of what a port stores, after broadcasting and transposing. */
struct extent {
    int64_t channels, height, width;
};

/* Whether an NE task's source goes through L2 a patch of each row at a time. */
bool task_is_pointwise_in_width(const struct task *task);

/* The L2 strides of a port that is moved by DMA: a patch of a row, or with `whole` all of it. */
struct strides streamed_strides(const struct task *task, struct extent extent, bool whole);
/* The rows that such a source takes, of the `height` that it has. */
int64_t streamed_rows(const struct task *task, int64_t height);

/* The stride for rows of `bytes` at which the task finds those that it reads together in
 * different banks. It adds at most MOST_ROW_PADDING_BYTES. */
int64_t padded_row_stride(const struct task *task, int64_t bytes);

/* The channel stride of a matrix that a transposing copy leaves in L2. */
int64_t staged_stride(int64_t width);

/* Whether a result leaves L2 from a buffer with strides of its own, rather than straight on. */
bool result_is_buffered(const struct task *task);
/* Its reasons: a unit of that shape ends inside a line of the result; patches one line wide leave
 * three quarters of one; a transposing copy of narrow rows has a channel for most of the cores. */
bool unit_splits_line(const struct task *task, int64_t rows_log2);
bool patch_ends_in_three_quarters(const struct task *task);
bool transposes_narrow_rows(const struct task *task);
/* The strides of that buffer. */
struct strides buffered_strides(const struct task *task, struct extent extent);
/* The space to leave free for one that goes straight on. */
int64_t unbuffered_result_bytes(const struct task *task);

#endif
