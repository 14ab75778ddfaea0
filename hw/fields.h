/* How a chip's registers are described. Private to the codec and the chips: each chip's fields.c
 * fills in one `struct register_map`, which drives encoding, decoding and printing. */
#ifndef HW_FIELDS_H
#define HW_FIELDS_H

#include "hw/codec.h"

enum encoding {
    AS_NUMBER,
    AS_BITS,         /* the same, shown in hexadecimal */
    AS_AT_LEAST_ONE, /* 0 is stored as 1 */
    AS_MINUS_ONE,    /* but 0 stays 0 */
    AS_HALF,
    AS_FLOAT,
    AS_FLOAT_IN_HALF,
};

enum only { FOR_ANY, FOR_NE, FOR_PE };

struct field {
    const char *name;
    uint16_t member; /* index of a uint32_t in struct task */
    uint8_t lsb, width;
    uint8_t shift; /* low bits of the value that must be zero and are not stored */
    enum encoding encoding;
    enum only only;
    enum field_evidence evidence;
    const char *values; /* names for 0, 1, 2... between spaces; "-" for one that has none */
};

/* When encoding writes a register. */
enum presence {
    WRITTEN_ALWAYS,
    WRITTEN_IF_CHANGED, /* from its initial value */
    WRITTEN_WITH_PREVIOUS,
    WRITTEN_WITH_KERNEL,
    WRITTEN_WITH_PRODUCER,
    WRITTEN_WITH_SOURCE2, /* or if changed */
    WRITTEN_IN_LAST_TASK,
};

struct reg {
    uint32_t address; /* or the number of a header word */
    const struct field *fields;
    size_t field_count;
    bool in_header;
    enum presence presence;
    enum only only;
    bool bound_last;  /* where it is relative to a slot, it follows all others that are */
    uint32_t initial; /* what it holds in a task that leaves it out */
    /* For an address that Apple's container relocates: the members that enable it, and that
     * give its slot. */
    uint16_t relocated_if, relocated_slot;
};

/* A masked packet can name a slot beside the value. Fields see it above the register's own bits. */
enum { PACKET_SLOT_LSB = 32, PACKET_SLOT_WIDTH = 6, PACKET_BOUND_BIT = 38 };

enum { MAX_REGISTERS = 168, MAX_TASK_WORDS = 2 * MAX_REGISTERS };

/* One task's registers, by their index in the map. */
struct register_image {
    uint64_t values[MAX_REGISTERS];
    bool written[MAX_REGISTERS];
    size_t positions[MAX_REGISTERS]; /* of each value among the task's words, after packing */
};

/* The words of one task, being read into an image. */
struct unpacking {
    const struct register_map *map;
    const uint8_t *bytes;
    size_t word_count, position;
    size_t task_index, next_register;
    struct register_image *image;
    struct diag *diag;
};

struct register_map {
    /* The header first, then in the order of the stream. */
    const struct reg *registers;
    size_t register_count;
    size_t prologue_bytes, task_alignment;
    uint32_t first_word; /* of the prologue */
    bool omits_defaults; /* else a task must write every register that encoding would */
    bool is_linked;      /* each task gives the place and size of the next, not its own size */
    /* No task may end in the last `tail_bytes` of a line. Writes of no effect lengthen it. */
    struct {
        size_t tail_bytes;
        uint32_t address, value;
    } padding;

    /* Between a task and the form that its registers hold, for what a field cannot say. They
     * return a member that has no place in the other form, or NULL. */
    const uint32_t *(*to_registers)(struct task *task);
    const uint32_t *(*from_registers)(struct task *task);

    /* Appends packets to `count` words of header; returns the new count. `offset` is the task's
     * place in the stream, unless it is linked. */
    size_t (*pack)(const struct register_map *map, struct register_image *image, uint32_t *words,
                   size_t count, size_t offset);
    bool (*unpack_packet)(struct unpacking *in, uint32_t packet);
};

static inline bool task_needs_padding(const struct register_map *map, size_t end)
{
    return (end - 1) % DMA_ALIGNMENT >= DMA_ALIGNMENT - map->padding.tail_bytes;
}

/* For `to_registers` and `from_registers`, where one word in L2 and one enable, one wait and one
 * interleave of the DMA serve both sources. They bear the name of the first. */
const uint32_t *sources_merge(struct task *task);
const uint32_t *sources_separate(struct task *task);

/* The highest slot that a task names. */
uint32_t task_last_slot(const struct task *task);

bool field_applies(enum only only, const struct task *task);
/* `value` is the register's, and `previous` whether the one before it in the map is written. */
bool register_is_written(const struct reg *reg, const struct task *task, uint64_t value,
                         bool previous);
uint64_t field_mask(const struct field *field);
/* The real quantity that a register holds. */
uint32_t field_extract(const struct field *field, uint64_t value);
/* Fills in the image from a task in the form of `to_registers`, as far as register `end`.
 * Returns the first field whose value had to be cut, or NULL. */
const struct field *image_fill(const struct register_map *map, const struct task *task, size_t end,
                               struct register_image *image);

static inline uint32_t *task_member(struct task *task, size_t member)
{
    return (uint32_t *)(void *)((char *)task + member * sizeof(uint32_t));
}

static inline uint32_t task_value(const struct task *task, size_t member)
{
    return *(const uint32_t *)(const void *)((const char *)task + member * sizeof(uint32_t));
}

/* Takes the next word as the value of a register; `packet_bits` go above it. */
bool unpack_register(struct unpacking *in, uint32_t address, uint64_t packet_bits);
/* Takes the next word, if writing it to that address is padding. */
bool unpack_padding(struct unpacking *in, uint32_t address);

#define MEMBER(name) ((uint16_t)(offsetof(struct task, name) / sizeof(uint32_t)))

/* Each of these ends in the field's width, then any designated members of struct field. */
#define FIELD_AS(text, path, first, ...)                                                           \
    {                                                                                              \
        .name = (text), .member = MEMBER(path), .lsb = (first), .width = __VA_ARGS__               \
    }
#define FIELD(path, ...) FIELD_AS(#path, path, __VA_ARGS__)
#define PORT(p, path, ...) FIELD_AS(p##_NAME "." #path, ports[p##_INDEX].path, __VA_ARGS__)
#define STRIDE(p, unit, axis, ...)                                                                 \
    FIELD_AS(p##_NAME "." #unit "." #axis "_stride", ports[p##_INDEX].unit.strides.axis,           \
             __VA_ARGS__)

#define SRC1_NAME "src1"
#define SRC2_NAME "src2"
#define DST_NAME "dst"
#define SRC1_INDEX PORT_SOURCE1
#define SRC2_INDEX PORT_SOURCE2
#define DST_INDEX PORT_RESULT

#define HEX .encoding = AS_BITS
#define INFERRED .evidence = FIELD_INFERRED
#define UNKNOWN .evidence = FIELD_UNKNOWN
/* Place and width of a byte count in L2, and in memory. */
#define L2_PLACE 4, 17, .shift = 4, HEX
#define DMA_PLACE 6, 26, .shift = 6, HEX

#define HOLDS(...)                                                                                 \
    .fields = (const struct field[]){__VA_ARGS__},                                                 \
    .field_count = sizeof((const struct field[]){__VA_ARGS__}) / sizeof(struct field)

#define EACH_CORE(row)                                                                             \
    row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7), row(8), row(9), row(10),       \
        row(11), row(12), row(13), row(14), row(15)

/* Groups of fields that the chips place alike. */
#define FORMAT_NAMES .values = "uint8 int8 fp16"
#define L2_TYPE_NAMES .values = "resident kept streamed queued"
#define TASK_TYPE_NAMES                                                                            \
    .values = "ne pe_pool pe_unary pe_binary pe_gain_offset pe_reduce pe_binary_reduce"

#define L2_CONFIG_FIELDS(p)                                                                        \
    PORT(p, l2.type, 0, 2, L2_TYPE_NAMES), PORT(p, l2.wait_ne_sources, 4, 1),                      \
        PORT(p, l2.wait_ne_result, 5, 1), PORT(p, l2.format, 6, 2),                                \
        PORT(p, dma.interleave, 8, 4, .encoding = AS_AT_LEAST_ONE),                                \
        PORT(p, l2.wait_pe_sources, 20, 1), PORT(p, l2.wait_pe_result, 22, 1)

#define DMA_FORMAT_FIELDS(p)                                                                       \
    PORT(p, dma.format_mode, 0, 2), PORT(p, dma.truncate, 4, 2),                                   \
        PORT(p, dma.memory_format, 12, 2, FORMAT_NAMES),                                           \
        PORT(p, dma.interleave, 24, 4, .encoding = AS_AT_LEAST_ONE)

#define PLANAR_AXES_FIELDS                                                                         \
    PORT(SRC1, broadcast, 0, 4, HEX), PORT(SRC2, broadcast, 4, 4, HEX),                            \
        PORT(SRC1, transposed, 8, 1), PORT(SRC2, transposed, 9, 1),                                \
        PORT(DST, transposed, 10, 1, .only = FOR_PE)

#define WORK_UNIT_FIELDS                                                                           \
    FIELD(ne.small_source, 2, 1), FIELD(type, 4, 4, TASK_TYPE_NAMES),                              \
        FIELD(ne.unit_preferred, 8, 3), FIELD(ne.unit_min, 12, 3), FIELD(ne.unit_max, 16, 3),      \
        FIELD(ne.cores_log2, 19, 3), PORT(DST, transposed, 28, 1, .only = FOR_NE)

#define GROUP_FIELDS FIELD(groups, 0, 13), UNICAST_FIELDS
#define UNICAST_FIELDS                                                                             \
    FIELD(ne.unicast, 14, 1), FIELD(ne.multiplies, 15, 1), FIELD(ne.unicast_channels, 16, 16)

/* `rare` is the evidence for the fields that are not on record for every chip. */
#define PE_MODE_FIELDS(rare)                                                                       \
    FIELD(pe.reduction, 0, 2, .values = "sum - max", .evidence = (rare)),                          \
        FIELD(pe.operation, 2, 3, .values = "add multiply max min squared_sum"),                   \
        FIELD(pe.relu, 5, 1, .evidence = (rare)), FIELD(pe.absolute, 6, 1),                        \
        FIELD(pe.absolute_bits, 7, 2, UNKNOWN),                                                    \
        FIELD(pe.finish, 12, 2, .values = "none reciprocal rsqrt sqrt", .evidence = (rare)),       \
        FIELD(pe.negate_first, 16, 1, .evidence = (rare)),                                         \
        FIELD(pe.second, 18, 2, .values = "none - plain negated")

#define KERNEL_FORMAT_FIELDS(rare)                                                                 \
    FIELD(ne.kernel_format, 0, 2, FORMAT_NAMES), FIELD(ne.palette, 2, 1, .evidence = (rare)),      \
        FIELD(ne.palette_bits, 4, 4), FIELD(ne.sparse, 8, 1, .evidence = (rare)),                  \
        FIELD(ne.kernel_reuse, 10, 1, INFERRED), FIELD(ne.aligned_kernel, 16, 1, UNKNOWN)

#define MAC_MODE_FIELDS(bias_evidence, point_width)                                                \
    FIELD(ne.operation, 0, 3, .values = "mac - multiply max bypass"),                              \
        FIELD(ne.implicit_kernel, 3, 1),                                                           \
        FIELD(ne.has_bias_rows, 4, 1, .evidence = (bias_evidence)),                                \
        FIELD(ne.has_matrix_bias, 6, 1, INFERRED), FIELD(ne.binary_point, 8, point_width, HEX),    \
        FIELD(ne.has_scale_rows, 14, 1, INFERRED),                                                 \
        FIELD(ne.nonlinearity, 16, 2, .values = "none relu table"),                                \
        FIELD(ne.mode_bit_20, 20, 1, UNKNOWN)

#define PE_HALF_FIELDS(low, high)                                                                  \
    FIELD(low, 0, 16, .encoding = AS_FLOAT_IN_HALF),                                               \
        FIELD(high, 16, 16, .encoding = AS_FLOAT_IN_HALF)

#define NE_BIAS_FIELDS                                                                             \
    FIELD(ne.bias, 0, 16, .encoding = AS_HALF), FIELD(ne.bias_shift, 16, 5, INFERRED)
#define NE_SCALE_FIELDS                                                                            \
    FIELD(ne.scale, 0, 16, .encoding = AS_HALF), FIELD(ne.scale_shift, 16, 5, INFERRED)

#endif
