/* One task, the same for every chip: real quantities, with no register positions.
 *
 * A task brings up to two sources from memory into L2, runs them through the neural cores (NE)
 * or the planar engine (PE), leaves the result in L2, and may send it to memory. Members are
 * uint32_t so that a field table can address them. Offsets and strides are in bytes. Values
 * named "fp32 bits" are the bits of a float, whatever width the chip's register has; encoding
 * rounds them to it.
 *
 * A code generator sets the members that carry no mark. Those marked "ordering" come from
 * tasks_order, those marked "conventional" from tasks_complete. Decoding fills in all three.
 * Only some chips have those marked "optional": a chip's fields.c shows which. */
#ifndef HW_TASK_H
#define HW_TASK_H

#include "hw/chip.h"

enum task_type {
    TASK_NE = 0,
    TASK_PE_POOL = 1, /* the maximum under a window, for each channel */
    TASK_PE_UNARY = 2,
    TASK_PE_BINARY = 3,
    TASK_PE_GAIN_OFFSET = 4, /* (source 1 + row 0 of source 2) * row 1, for each channel */
    TASK_PE_REDUCE = 5,      /* over depth, height and width, for each channel and group */
    TASK_PE_BINARY_REDUCE = 6,
};

enum port_index { PORT_SOURCE1, PORT_SOURCE2, PORT_RESULT, PORT_COUNT };

enum l2_type {
    L2_RESIDENT = 0,
    L2_KEPT = 1,     /* moved by DMA, and all of it stays */
    L2_STREAMED = 2, /* moved by DMA, a patch at a time */
    L2_QUEUED = 3,   /* handed from one engine to the other, through a small buffer */
};

enum broadcast { BROADCAST_W = 1, BROADCAST_H = 2, BROADCAST_D = 4, BROADCAST_C = 8 };

enum engine { ENGINE_NE, ENGINE_PE, ENGINE_COUNT };
enum element_format { FORMAT_UINT8 = 0, FORMAT_INT8 = 1, FORMAT_FP16 = 2 };
enum padding_mode { PADDING_ZERO = 0, PADDING_LOWEST = 1, PADDING_EDGE = 2 };

/* The source is the result of the task just before, on that engine, and is read as it appears. */
enum dependent { DEPENDENT_NONE = 0, DEPENDENT_NE = 1, DEPENDENT_PE = 2 };
/* How the task that a destination waits for read the bytes to be overwritten. */
enum reader_kind { READER_NONE = 0, READER_TILE = 1, READER_KERNEL = 2 };

/* Advice to the system cache. The names say where Apple's compiler uses each value. */
enum cache_hint {
    HINT_DEFAULT = 0x2,
    HINT_OUTPUT = 0x3,
    HINT_LAST_SCRATCH_READ = 0x4,
    HINT_LAST_READ = 0xc,
    HINT_READ_AGAIN = 0xe,
    HINT_SCRATCH_WRITE = 0xf,
};

/* Element (g, c, y, x) is at base + g * group + c * channel + y * row + 2 * x. A chip may leave out
 * the stride of an axis of size 1, which then decodes as 0. */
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
        /* Ordering. Wait for earlier tasks of that engine to have read their sources, or finished.
         * Where the sources share waits, encoding merges them and decoding gives each a copy. */
        uint32_t wait_ne_sources, wait_ne_result, wait_pe_sources, wait_pe_result;
        uint32_t dependent; /* ordering; sources: enum dependent, which we never choose */
        uint32_t format;    /* conventional: 1 where fp16 may cross to or from memory */
    } l2;

    struct {
        uint32_t enabled;
        uint32_t bound; /* names a slot; without `enabled`, a place to spill to */
        uint32_t slot, offset;
        struct strides strides;
        /* Channels stored side by side: (c, x) is element x * n + c % n of plane c / n.
         * 0 and 1 both mean none. On some chips the two sources share one value. */
        uint32_t interleave;

        /* Ordering; sources: 1 waits for all earlier writes to memory. Where the sources share
         * waits, source 1's covers both and counts even when source 1 is not fetched. */
        uint32_t wait_writes;
        /* Ordering; result, optional: waits until the task `reader_distance + 1` back has read. */
        uint32_t wait_reader, reader_distance; /* enum reader_kind */
        /* Ordering: enum cache_hint. A result has the first only. */
        uint32_t cache_hint, reuse_hint, no_reuse_hint;

        /* Conventional. For fp16: mode 1, truncate 3, FORMAT_FP16; all 0 for bytes. */
        uint32_t format_mode, truncate, memory_format;
        uint32_t zero_pad_last, zero_pad_first; /* result: may clear the rest of a 64-byte line */
        /* Conventional, optional: the task's index modulo 256, and the slot (always 4, never bound
         * to a buffer) through which an enabled port's configuration is written. A chip that
         * names no slot has a number in `config_slot`, probably what that slot supplies. */
        uint32_t tag, config_bound, config_slot;
    } dma;
};

enum ne_operation { NE_MAC = 0, NE_MULTIPLY = 2, NE_MAX = 3, NE_BYPASS = 4 };
enum nonlinearity { NONLINEAR_NONE, NONLINEAR_RELU, NONLINEAR_TABLE };

/* result = nonlinearity((operation + bias row + bias) * scale row * scale) */
struct ne_config {
    uint32_t operation;       /* enum ne_operation */
    uint32_t implicit_kernel; /* no weights are read; under NE_MAC they are all 1 */
    uint32_t has_bias_rows, sparse;
    uint32_t has_scale_rows; /* of compressed weights. In no record that we hold: inferred. */
    uint32_t nonlinearity;
    uint32_t bias, scale; /* fp16 bits */
    uint32_t cores_log2;
    uint32_t group_log2;       /* output channels that a core takes in one batch */
    uint32_t unicast;          /* each output channel reads its own input channels */
    uint32_t unicast_channels; /* 1 unless said otherwise */
    uint32_t fill_low_cores_first;
    uint32_t small_source, unit_preferred, unit_min, unit_max; /* the work unit's shape */
    /* The table is indexed by the input's exponent and mantissa: 1/x, sqrt, rsqrt or log2. It
     * has no register; it clears a bit of `debug_events`, from which decoding recovers it. */
    uint32_t exponent_table;

    /* Set by task_set_weight_format; conventional in a task that reads no weights. */
    uint32_t kernel_format;         /* enum element_format */
    uint32_t palette, palette_bits; /* the weights are indices of that width into a palette */

    /* Conventional. */
    uint32_t
        aligned_kernel; /* with weights that are not constants; also a lone table in its channel */
    uint32_t binary_point;  /* 0x1c (-4) for fp16; 0 for bytes and in the oldest copies */
    uint32_t category;      /* a hint: 1 for a sum with an implicit kernel, 2 for NE_MULTIPLY */
    uint32_t multiplies;    /* 1 with NE_MULTIPLY */
    uint32_t network;       /* 1 in every NE task, 0 in every PE task */
    uint32_t mode_bit_20;   /* unknown: always 1; clearing it changed a sigmoid on an M1 */
    uint32_t double_buffer; /* accumulators; old compilers only */

    /* Optional, and on record only in forms that we do not emit. */
    uint32_t mode_bit_18; /* unknown: set in bilinear upsampling */
    uint32_t feeds_queue; /* the result is L2_QUEUED */

    /* Named in the public register map but set by no program on record; the rules refuse them. */
    uint32_t kernel_reuse, has_matrix_bias;
    uint32_t matrix_bias, bias_shift, scale_shift;
};

enum pe_operation { PE_ADD, PE_MULTIPLY, PE_MAX, PE_MIN, PE_SQUARED_SUM };
enum pe_second { PE_SECOND_NONE = 0, PE_SECOND_PLAIN = 2, PE_SECOND_NEGATED = 3 };
enum pe_reduction { PE_REDUCE_SUM = 0, PE_REDUCE_MAX = 2 };
enum pe_finish { PE_FINISH_NONE, PE_FINISH_RECIPROCAL, PE_FINISH_RSQRT, PE_FINISH_SQRT };

/* element = operation(source 1, source 2) * scale + bias, then `relu` and `absolute`;
 * a reduction gives finish(reduction(elements) * final_scale + epsilon). */
struct pe_config {
    uint32_t operation, second, negate_first, relu, absolute, reduction, finish;
    uint32_t bias, scale, epsilon, final_scale; /* fp32 bits */
    uint32_t patch_width_log2, patch_height_log2;
    /* fp32 bits: a factor on one operand, other than 1 only from old compilers, which subtract
     * by adding with -1 here. */
    uint32_t pre_scale;
    uint32_t absolute_bits; /* conventional, unknown: 0, or 3 beside `absolute` */
};

enum { SPARE_STREAM_COUNT = 4 };

/* Offsets count from the slot's base on every chip. */
struct kernel_dma {
    uint32_t bound, slot;
    struct core_stream {
        uint32_t enabled, offset, size;
        uint32_t cache_hint, tag;           /* conventional */
        uint32_t config_bound, config_slot; /* conventional, optional: as a port has them */
    } cores[CORE_COUNT];
    /* The table's own channel. A chip without one has the table at the head of each stream. */
    uint32_t table_enabled, table_slot, table_offset;

    /* Ordering: the weights are read once task `producer` has written them. */
    uint32_t wait_producer, producer;

    /* Conventional. */
    uint32_t enabled, sparse;
    uint32_t table_bound, table_size, table_hint, table_tag; /* optional */
    uint32_t tag;                                            /* optional: index + 1, modulo 256 */
    uint32_t round_stride;                                   /* optional: see task_round_stride */
    uint32_t control_bit_9; /* optional, unknown: set whenever `enabled` is */
    uint32_t base;          /* some chips' registers count from here; 0 outside the codec */
    struct core_stream spares[SPARE_STREAM_COUNT]; /* optional: channels never seen on */
};

/* Ordering: where the task manager may switch to another program. None of it orders data.
 * A chip has either live_l2 or the points: see enum switch_marks. */
struct switch_points {
    uint32_t enable, ready; /* after this task; with live_l2, `ready` only, in every task */
    uint32_t resumes;       /* the first task, or the one after a ready one */
    uint32_t saves_result, restores_source; /* the two ends of a spill */
    /* Purpose unknown: from one PE task up to the next, then on that next one, when no
     * switch and no kernel DMA lies between them. */
    uint32_t no_abort, before_pe, after_pe;
    uint32_t live_l2; /* a bit for each 64 KiB of L2 that a later task needs */
};

/* Bits of the event masks, whose single meanings are unknown. The forked Linux driver waits for an
 * event from the last task, so that one's are needed. */
enum {
    EVENTS_FIRST = 0x08,
    EVENTS_LAST = 0x22,
    EVENTS_WORK = 0xfff800,           /* debug events of any task but a plain NE copy */
    EVENTS_EXPONENT_TABLE = 0xffd800, /* the same with an exponent table */
};

/* Conventional. */
struct task_header {
    uint32_t index, not_first, last;
    uint32_t network_id;    /* 0; a driver sets it in its copy of the first task */
    uint32_t time_estimate; /* a hint, in about microseconds */
    uint32_t log_events, debug_events;
    uint32_t exceptions, debug_exceptions; /* 0 in every program on record */
    uint32_t cores_enabled;                /* cores_log2 + 1, or 0 for the PE */
    uint32_t reads_memory, writes_memory;  /* optional: tile DMA runs */
    uint32_t next_bound, next_slot;        /* optional: the slot that holds the next task */
    /* Encoding works these out: a task links to the next, or gives its own length. */
    uint32_t next_offset, next_words, words;
};

/* Conventional, optional: a block of unknown meaning, which only a last task writes. */
struct closing_words {
    uint32_t control, word_04, hint, tag, word_18, word_28, word_2c;
};

struct task {
    uint32_t type; /* enum task_type */
    uint32_t in_width, in_height, in_channels;
    uint32_t out_width, out_height, out_channels; /* a reduction repeats its input's size */
    uint32_t groups, tile_height;
    uint32_t kernel_width, kernel_height, stride_x, stride_y, pad_left, pad_top;
    uint32_t input_relu, second_relu; /* the PE takes that source's negative values as 0 */

    struct port ports[PORT_COUNT];
    struct ne_config ne;
    struct pe_config pe;
    struct kernel_dma kernel;

    /* Set by task_init; of other values, we emit only a `second_relu` of 1. */
    uint32_t in_format, out_format; /* enum element_format: fp16 */
    uint32_t in_depth, out_depth;   /* 1; Apple reduces over three axes with more */
    uint32_t depth_kernel;          /* DEPTH_KERNEL_PLAIN */
    /* 1. Each place of the window gives 2 by 2 in upsampling, and 2 by 1 for a kernel 9 wide. */
    uint32_t outputs_x, outputs_y;

    /* Conventional. */
    uint32_t second_format; /* enum element_format; or 0 on some chips without a second source */
    uint32_t padding_mode;  /* enum padding_mode: the lowest value under a maximum */
    uint32_t first_source;  /* optional: 1 unless source 2 alone is fetched */
    uint32_t source_bit_8;  /* optional, unknown: clear only in old PE tasks */

    struct task_header header;
    struct switch_points switches;
    struct closing_words closing;
};

enum {
    DEPTH_KERNEL_PLAIN = 0x2041, /* probably depth 1 at stride 1 */
    FP16_BINARY_POINT = 0x1c,
    IDLE_PALETTE_BITS = 8, /* what Apple writes where there is no palette */
};

static inline enum engine task_engine(const struct task *task)
{
    return task->type == TASK_NE ? ENGINE_NE : ENGINE_PE;
}

static inline bool task_reduces(const struct task *task)
{
    return task->type == TASK_PE_REDUCE || task->type == TASK_PE_BINARY_REDUCE;
}

static inline bool task_takes_maximum(const struct task *task)
{
    return task->type == TASK_NE ? task->ne.operation == NE_MAX
                                 : task->pe.reduction == PE_REDUCE_MAX;
}

/* Otherwise fp16, as source 2 always does. */
static inline bool port_holds_bytes(const struct task *task, enum port_index port)
{
    return port != PORT_SOURCE2 &&
           (port == PORT_RESULT ? task->out_format : task->in_format) != FORMAT_FP16;
}

static inline bool task_uses_port(const struct task *task, enum port_index port)
{
    return port != PORT_SOURCE2 || task->type == TASK_PE_BINARY ||
           task->type == TASK_PE_GAIN_OFFSET || task->type == TASK_PE_BINARY_REDUCE;
}

/* No task has both groups and depth, so one outer axis stands for whichever it has. */
static inline bool task_has_depth(const struct task *task)
{
    return task->in_depth > 1;
}

static inline uint32_t task_outer_count(const struct task *task)
{
    return task_has_depth(task) ? task->in_depth : task->groups;
}

static inline uint32_t port_outer_count(const struct task *task, enum port_index port)
{
    bool collapses =
        port == PORT_RESULT ? task_reduces(task) : task->ports[port].broadcast & BROADCAST_D;
    return task_has_depth(task) && collapses ? 1 : task_outer_count(task);
}

static inline const uint32_t *outer_stride(const struct task *task, const struct strides *strides)
{
    return task_has_depth(task) ? &strides->depth : &strides->group;
}

/* How far apart the rounds of weights that are not constants lie, if they have several rows; or 0.
 */
uint32_t task_round_stride(const struct task *task);

/* How often kernel DMA reads the cores' streams, each time a round stride further on. */
int64_t task_stream_rounds(const struct task *task);

/* A 1x1 kernel at stride 1, one group, scales of 1, fp16 weights, no port in use. */
void task_init(struct task *task, enum task_type type);

/* Fills in what follows from the members above and from a task's place in its program: numbers,
 * event masks, formats, idle values and links. Call it after the ordering bits are set. The
 * engine that a task does not use is reset, so its members mean nothing. */
void tasks_complete(const struct chip *target, struct task *tasks, size_t count);

#endif
