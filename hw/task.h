/* One task, the same for every chip: real quantities, with no register positions.
 *
 * A task brings up to two sources from memory into L2, runs them through the neural cores (NE)
 * or the planar engine (PE), leaves the result in L2, and may send it to memory. Members are
 * uint32_t so that a field table can address them. Offsets and strides are in bytes. Values
 * named "fp32 bits" are the bits of a float, whatever width the chip's register has. */
#ifndef HW_TASK_H
#define HW_TASK_H

#include "hw/target.h"

enum task_type {
    TASK_NE = 0,
    TASK_PE_UNARY = 2,
    TASK_PE_BINARY = 3,
    TASK_PE_GAIN_OFFSET = 4, /* (source 1 + row 0 of source 2) * row 1, for each channel */
    TASK_PE_REDUCE = 5,      /* over height and width, for each channel and group */
    TASK_PE_BINARY_REDUCE = 6,
};

enum port_index { PORT_SOURCE1, PORT_SOURCE2, PORT_RESULT, PORT_COUNT };

enum l2_type {
    L2_RESIDENT = 0,
    L2_KEPT = 1,     /* moved by DMA, and all of it stays */
    L2_STREAMED = 2, /* moved by DMA, a patch at a time */
    L2_QUEUED = 3,   /* handed from one engine to the other; old compilers only */
};

enum broadcast { BROADCAST_W = 1, BROADCAST_H = 2, BROADCAST_D = 4, BROADCAST_C = 8 };

/* Element (g, c, y, x) is at base + g * group + c * channel + y * row + 2 * x. */
struct strides {
    uint32_t channel, row, depth, group;
};

struct port {
    /* A transposed port exchanges channel and width: the strides describe the stored tensor,
     * whose width is the task's channel count. An NE task can transpose only its result.
     * `broadcast` (PE sources) is in the task's axes. */
    uint32_t transposed, broadcast;

    struct {
        uint32_t type; /* enum l2_type */
        uint32_t base;
        struct strides strides;
        uint32_t unbuffered; /* result: goes straight on to memory, and has no strides */
        /* Wait for earlier tasks of that engine to have read their sources, or finished. */
        uint32_t wait_ne_sources, wait_ne_result, wait_pe_sources, wait_pe_result;
    } l2;

    struct {
        uint32_t enabled;
        uint32_t bound; /* names a slot; without `enabled`, a place to spill to */
        uint32_t slot, offset;
        struct strides strides;
        /* Channels stored side by side: (c, x) is element x * n + c % n of plane c / n.
         * 0 and 1 both mean none. */
        uint32_t interleave;
    } dma;
};

enum ne_operation { NE_MAC = 0, NE_MULTIPLY = 2, NE_MAX = 3, NE_BYPASS = 4 };
enum nonlinearity { NONLINEAR_NONE, NONLINEAR_RELU, NONLINEAR_TABLE };

/* result = nonlinearity((operation + bias row + bias) * scale) */
struct ne_config {
    uint32_t operation;       /* enum ne_operation */
    uint32_t implicit_kernel; /* no weights are read */
    uint32_t has_bias_rows, sparse;
    uint32_t nonlinearity;
    uint32_t bias, scale; /* fp16 bits */
    uint32_t cores_log2;
    uint32_t group_log2;       /* output channels that a core takes in one pass */
    uint32_t unicast;          /* each output channel reads its own input channels */
    uint32_t unicast_channels; /* 1 unless said otherwise */
    uint32_t fill_low_cores_first;
    uint32_t small_source, unit_preferred, unit_min, unit_max; /* the work unit's shape */
};

enum pe_operation { PE_ADD, PE_MULTIPLY, PE_MAX, PE_MIN, PE_SQUARED_SUM };
enum pe_second { PE_SECOND_NONE = 0, PE_SECOND_PLAIN = 2, PE_SECOND_NEGATED = 3 };
enum pe_reduction { PE_REDUCE_SUM = 0, PE_REDUCE_MAX = 2 };
enum pe_finish { PE_FINISH_NONE, PE_FINISH_RECIPROCAL, PE_FINISH_RSQRT, PE_FINISH_SQRT };

/* element = operation(source 1, source 2) * scale + bias, made absolute if asked;
 * a reduction gives finish(reduction(elements) * final_scale + epsilon). */
struct pe_config {
    uint32_t operation, second, negate_first, absolute, reduction, finish;
    uint32_t bias, scale, epsilon, final_scale; /* fp32 bits */
    uint32_t patch_width_log2, patch_height_log2;
};

/* Offsets count from the slot's base on every chip. */
struct kernel_dma {
    uint32_t bound, slot;
    struct core_stream {
        uint32_t enabled, offset, size;
    } cores[CORE_COUNT];
    /* H15 reads the table through a channel of its own. On H13 it heads each core's stream. */
    uint32_t table_enabled, table_slot, table_offset;
};

struct task {
    uint32_t type; /* enum task_type */
    uint32_t in_width, in_height, in_channels;
    uint32_t out_width, out_height, out_channels; /* a reduction repeats its input's size */
    uint32_t groups, tile_height;
    uint32_t kernel_width, kernel_height, stride_x, stride_y, pad_left, pad_top;

    struct port ports[PORT_COUNT];
    struct ne_config ne;
    struct pe_config pe;
    struct kernel_dma kernel;
};

/* A 1x1 kernel at stride 1, one group, scales of 1, no port in use. */
void task_init(struct task *task, enum task_type type);

/* Fills in what follows from the members above and from a task's place in its program: numbers,
 * event masks, formats, idle values and links. Call it after the ordering bits are set. */
void tasks_complete(const struct target *target, struct task *tasks, size_t count);

#endif
