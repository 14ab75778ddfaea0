/* The H15 (M3) task: its registers, which masked packets write.
 *
 * Positions were checked against the output of Apple's compiler that
 * joshuaswarren/mil-hwx-compiler has published. That has no convolution, reduction or scratch
 * buffer, so the fields marked INFERRED follow its H14 output and the register maps of
 * freedomtan/coreml_to_ane_hwx. A register that a task leaves out holds its initial value. */
#include "hw/access.h"
#include "hw/h15/h15.h"
#include "hw/masked_packets.h"

/* clang-format off */
#define HEADER(number, ...) {number, HOLDS(__VA_ARGS__), .in_header = true}
#define ALWAYS(at, ...) {at, HOLDS(__VA_ARGS__)}
#define REG(at, value, ...) \
    {at, HOLDS(__VA_ARGS__), .presence = WRITTEN_IF_CHANGED, .initial = (value)}
#define LAST(at, ...) {at, HOLDS(__VA_ARGS__), .presence = WRITTEN_IN_LAST_TASK}
#define HIGH_WORD(at) {.address = (at), .presence = WRITTEN_WITH_PREVIOUS}

#define FLOAT_ONE 0x3f800000
#define NO_FORMAT 0x01000000

#define CORE_CONFIG(i) \
    REG(0x5520 + 4 * (i), 0x20, FIELD(kernel.cores[i].enabled, 0, 1), \
        FIELD(kernel.cores[i].cache_hint, 4, 4, HEX), FIELD(kernel.cores[i].tag, 16, 8), \
        FIELD(kernel.cores[i].config_slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH, INFERRED), \
        FIELD(kernel.cores[i].config_bound, PACKET_BOUND_BIT, 1, INFERRED))
#define CORE_OFFSET(i) REG(0x5560 + 4 * (i), 0, FIELD(kernel.cores[i].offset, DMA_PLACE))
#define CORE_SIZE(i) REG(0x55a0 + 4 * (i), 0, FIELD(kernel.cores[i].size, DMA_PLACE))

#define SOURCE_HINTS(at, p) \
    REG(at, 0, PORT(p, dma.reuse_hint, 0, 4, HEX), PORT(p, dma.no_reuse_hint, 4, 4, HEX))
#define DMA_STRIDES(at, p) \
    REG(at, 0, STRIDE(p, dma, row, DMA_PLACE)), \
    REG((at) + 0x4, 0, STRIDE(p, dma, channel, DMA_PLACE)), \
    REG((at) + 0x8, 0, STRIDE(p, dma, depth, DMA_PLACE, INFERRED)), \
    REG((at) + 0xc, 0, STRIDE(p, dma, group, DMA_PLACE))
#define DMA_BASE(at, p) \
    REG(at, 0, PORT(p, dma.offset, DMA_PLACE), \
        PORT(p, dma.slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH), \
        PORT(p, dma.bound, PACKET_BOUND_BIT, 1)), \
    HIGH_WORD((at) + 4)
#define KERNEL_BASE(at, offset, slot, bound) \
    {at, HOLDS(FIELD(offset, DMA_PLACE), FIELD(slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH), \
                FIELD(bound, PACKET_BOUND_BIT, 1)), \
     .presence = WRITTEN_IF_CHANGED, .relocated_if = MEMBER(bound), \
     .relocated_slot = MEMBER(slot)}, \
    HIGH_WORD((at) + 4)
#define DMA_CONFIG_FIELDS(p) \
    PORT(p, dma.enabled, 0, 1), PORT(p, dma.cache_hint, 4, 4, HEX), PORT(p, dma.tag, 16, 8), \
    PORT(p, dma.config_slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH, UNKNOWN), \
    PORT(p, dma.config_bound, PACKET_BOUND_BIT, 1, UNKNOWN)
#define L2_SOURCE_FIELDS(p) \
    L2_CONFIG_FIELDS(p), PORT(p, l2.dependent, 2, 2, .values = "none ne pe", INFERRED)
#define L2_ADDRESSING(at, p) \
    REG(at, 0, PORT(p, l2.base, L2_PLACE)), \
    REG((at) + 0x04, 0, STRIDE(p, l2, channel, L2_PLACE)), \
    REG((at) + 0x08, 0, STRIDE(p, l2, row, L2_PLACE)), \
    REG((at) + 0x0c, 0, STRIDE(p, l2, depth, L2_PLACE)), \
    REG((at) + 0x10, 0, STRIDE(p, l2, group, L2_PLACE))

static const struct reg registers[] = {
    HEADER(0, FIELD(header.index, 0, 16), FIELD(header.words, 16, 11)),
    HEADER(1, FIELD(header.time_estimate, 0, 16)),
    HEADER(2, FIELD(header.log_events, 0, 26, HEX)),
    HEADER(3, FIELD(header.exceptions, 0, 24, HEX, INFERRED)),
    HEADER(4, FIELD(header.debug_events, 0, 24, HEX)),
    HEADER(5, FIELD(header.debug_exceptions, 0, 24, HEX, INFERRED)),
    HEADER(6, FIELD(switches.live_l2, 0, 32, HEX)),
    HEADER(7, FIELD(switches.ready, 0, 1), FIELD(kernel.wait_producer, 1, 1, INFERRED),
           FIELD(header.last, 3, 1), FIELD(header.cores_enabled, 16, 3)),
    {8, HOLDS(FIELD(kernel.producer, 0, 16, INFERRED)), .in_header = true,
     .presence = WRITTEN_WITH_PRODUCER},

    /* Kernel DMA */
    REG(0x5500, 0, FIELD(kernel.sparse, 5, 1, INFERRED), FIELD(kernel.enabled, 6, 1),
        FIELD(header.last, 7, 1), FIELD(kernel.control_bit_9, 9, 1, UNKNOWN),
        FIELD(kernel.tag, 16, 8)),
    REG(0x551c, 0, FIELD(kernel.round_stride, DMA_PLACE, INFERRED)),
    EACH_CORE(CORE_CONFIG), EACH_CORE(CORE_OFFSET), EACH_CORE(CORE_SIZE),
    REG(0x5610, 0, FIELD(kernel.table_enabled, 0, 1), FIELD(kernel.table_hint, 4, 4, HEX),
        FIELD(kernel.table_tag, 16, 8)),
    REG(0x5614, 0, FIELD(kernel.table_size, DMA_PLACE)),

    /* Common */
    ALWAYS(0x00, FIELD(in_width, 0, 15), FIELD(in_height, 16, 15)),
    REG(0x04, 1, FIELD(in_depth, 0, 15, INFERRED)),
    REG(0x08, 0x2a, FIELD(in_format, 0, 2, FORMAT_NAMES, INFERRED),
        FIELD(second_format, 2, 2, FORMAT_NAMES, INFERRED),
        FIELD(out_format, 4, 2, FORMAT_NAMES, INFERRED)),
    ALWAYS(0x0c, FIELD(in_channels, 0, 17)),
    ALWAYS(0x10, FIELD(out_channels, 0, 17)),
    ALWAYS(0x14, FIELD(out_width, 0, 15), FIELD(out_height, 16, 15)),
    REG(0x18, 1, FIELD(out_depth, 0, 15, INFERRED)),
    {0x1c, HOLDS(FIELD(ne.group_log2, 0, 3)), .presence = WRITTEN_IF_CHANGED, .initial = 3,
     .only = FOR_NE},
    REG(0x20, 0x5000a041, FIELD(kernel_width, 0, 6, INFERRED), FIELD(kernel_height, 6, 6, INFERRED),
        FIELD(stride_x, 13, 2, INFERRED), FIELD(stride_y, 15, 2, INFERRED),
        FIELD(pad_left, 17, 5, INFERRED), FIELD(pad_top, 22, 5, INFERRED),
        FIELD(outputs_x, 28, 2, INFERRED), FIELD(outputs_y, 30, 2, INFERRED)),
    REG(0x24, DEPTH_KERNEL_PLAIN, FIELD(depth_kernel, 0, 16, HEX, UNKNOWN)),
    REG(0x28, 0x00010001, GROUP_FIELDS),
    ALWAYS(0x2c, FIELD(tile_height, 0, 15)),
    REG(0x30, 0, FIELD(pe.patch_width_log2, 0, 4), FIELD(pe.patch_height_log2, 4, 5)),
    REG(0x34, 0, PLANAR_AXES_FIELDS),
    ALWAYS(0x38, WORK_UNIT_FIELDS, FIELD(ne.fill_low_cores_first, 29, 1)),
    ALWAYS(0x3c, FIELD(ne.network, 20, 8, UNKNOWN)),
    REG(0x40, 0, FIELD(ne.category, 0, 4, UNKNOWN)),

    /* Source DMA */
    SOURCE_HINTS(0x4d08, SRC1),
    SOURCE_HINTS(0x4d0c, SRC2),
    DMA_STRIDES(0x4d18, SRC1),
    DMA_STRIDES(0x4d30, SRC2),
    REG(0x4d68, NO_FORMAT, DMA_FORMAT_FIELDS(SRC1)),
    REG(0x4d6c, NO_FORMAT, DMA_FORMAT_FIELDS(SRC2)),

    /* L2 */
    REG(0x4100, 0, FIELD(input_relu, 0, 1, INFERRED),
        FIELD(padding_mode, 2, 2, .values = "zero lowest", INFERRED),
        FIELD(second_relu, 4, 1, INFERRED)),
    {0x4104, HOLDS(L2_SOURCE_FIELDS(SRC1)), .initial = 0x100},
    {0x4108, HOLDS(L2_SOURCE_FIELDS(SRC2)), .presence = WRITTEN_WITH_SOURCE2, .initial = 0x100},
    L2_ADDRESSING(0x410c, SRC1),
    L2_ADDRESSING(0x4120, SRC2),
    {0x4134, HOLDS(L2_CONFIG_FIELDS(DST), PORT(DST, l2.unbuffered, 3, 1)), .initial = 0x100},
    L2_ADDRESSING(0x4138, DST),

    /* Planar engine */
    REG(0x4500, 0, PE_MODE_FIELDS(FIELD_INFERRED)),
    REG(0x4504, 0, FIELD(pe.bias, 0, 32, .encoding = AS_FLOAT)),
    REG(0x4508, FLOAT_ONE, FIELD(pe.scale, 0, 32, .encoding = AS_FLOAT)),
    REG(0x450c, 0, FIELD(pe.epsilon, 0, 32, .encoding = AS_FLOAT, INFERRED)),
    REG(0x4510, FLOAT_ONE, FIELD(pe.pre_scale, 0, 32, .encoding = AS_FLOAT, INFERRED)),
    REG(0x4514, FLOAT_ONE, FIELD(pe.final_scale, 0, 32, .encoding = AS_FLOAT, INFERRED)),

    /* Neural cores */
    REG(0x4900, 0x82, KERNEL_FORMAT_FIELDS(FIELD_INFERRED)),
    {0x4904, HOLDS(MAC_MODE_FIELDS(FIELD_INFERRED)), .initial = 0x100000, .only = FOR_NE},
    REG(0x4908, 0, FIELD(ne.matrix_bias, 0, 16, HEX, INFERRED)),
    REG(0x490c, 0, NE_BIAS_FIELDS),
    {0x4910, HOLDS(NE_SCALE_FIELDS), .only = FOR_NE},

    /* Destination DMA */
    DMA_STRIDES(0x5110, DST),
    REG(0x5138, NO_FORMAT, DMA_FORMAT_FIELDS(DST), PORT(DST, dma.zero_pad_last, 20, 1),
        PORT(DST, dma.zero_pad_first, 21, 1)),

    LAST(0x5900, FIELD(closing.control, 0, 32, HEX, UNKNOWN)),
    LAST(0x5904, FIELD(closing.word_04, 0, 32, HEX, UNKNOWN)),
    REG(0x5908, 0xe0, FIELD(closing.hint, 4, 4, HEX, UNKNOWN), FIELD(closing.tag, 16, 8)),
    LAST(0x5918, FIELD(closing.word_18, 0, 32, HEX, UNKNOWN)),
    LAST(0x5928, FIELD(closing.word_28, 0, 32, HEX, UNKNOWN)),
    LAST(0x592c, FIELD(closing.word_2c, 0, 32, HEX, UNKNOWN)),

    /* What is written relative to a slot comes last. */
    KERNEL_BASE(0x5510, kernel.base, kernel.slot, kernel.bound),
    KERNEL_BASE(0x5618, kernel.table_offset, kernel.table_slot, kernel.table_bound),
    DMA_BASE(0x4d10, SRC1),
    DMA_BASE(0x4d28, SRC2),
    DMA_BASE(0x5108, DST),
    REG(0x4d00, 0, DMA_CONFIG_FIELDS(SRC1), PORT(SRC1, dma.wait_writes, 28, 2, INFERRED)),
    REG(0x4d04, 0, DMA_CONFIG_FIELDS(SRC2), PORT(SRC2, dma.wait_writes, 28, 2, INFERRED)),
    REG(0x5100, 0, DMA_CONFIG_FIELDS(DST), PORT(DST, l2.unbuffered, 24, 1)),
};
/* clang-format on */

_Static_assert(COUNT_OF(registers) <= MAX_REGISTERS, "an image must hold every register");

static void drop_needless_strides(const struct task *task, struct strides *strides,
                                  struct port_shape shape)
{
    if (shape.groups == 1 || !task_has_depth(task))
        strides->depth = 0;
    if (task->groups == 1)
        strides->group = 0;
    if (shape.channels == 1)
        strides->channel = 0;
    if (shape.height == 1)
        strides->row = 0;
}

static const uint32_t *to_registers(struct task *task)
{
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        struct port_shape shape = port_shape(task, p);
        drop_needless_strides(task, &port->dma.strides, shape);
        if (port->l2.type == L2_RESIDENT)
            drop_needless_strides(task, &port->l2.strides, shape);
    }

    struct kernel_dma *kernel = &task->kernel;
    int64_t base = kernel_region(task).base;
    kernel->base = (uint32_t)base;
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (kernel->cores[i].enabled)
            kernel->cores[i].offset -= kernel->base;
    return NULL;
}

static const uint32_t *from_registers(struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    for (size_t i = 0; i < CORE_COUNT; i++) {
        uint32_t *offset = &kernel->cores[i].offset;
        if (kernel->cores[i].enabled && __builtin_add_overflow(*offset, kernel->base, offset))
            return offset;
    }
    kernel->base = 0;
    return NULL;
}

const struct register_map h15_registers = {
    .registers = registers,
    .register_count = COUNT_OF(registers),
    .prologue_bytes = 16,
    .first_word = 1, /* in Apple's files, as joshuaswarren/omarchy-ane reports */
    .task_alignment = 16,
    .omits_defaults = true,
    .to_registers = to_registers,
    .from_registers = from_registers,
    .pack = masked_packets_pack,
    .unpack_packet = masked_packets_unpack,
};
