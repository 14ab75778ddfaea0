/* The rows of a field table that the chips with masked packets have in common, each at the address
 * that a chip gives it. A register that a task leaves out holds its initial value. Only a chip's
 * fields.c includes this. */
#ifndef HW_MASKED_ROWS_H
#define HW_MASKED_ROWS_H

#include "hw/masked/packets.h"
#include "hw/masked/tasks.h"

/* clang-format off */
#define HEADER(number, ...) {number, HOLDS(__VA_ARGS__), .in_header = true}
#define ALWAYS(at, ...) {at, HOLDS(__VA_ARGS__)}
#define REG(at, value, ...) \
    {at, HOLDS(__VA_ARGS__), .presence = WRITTEN_IF_CHANGED, .initial = (value)}
#define LAST(at, ...) {at, HOLDS(__VA_ARGS__), .presence = WRITTEN_IN_LAST_TASK}
#define HIGH_WORD(at) {.address = (at), .presence = WRITTEN_WITH_PREVIOUS}

#define FLOAT_ONE 0x3f800000
#define NO_FORMAT 0x01000000

/* In these, `rare` is the evidence for the fields that are not on record for every chip. */
#define FIRST_HEADER_WORDS(log_width) \
    HEADER(0, FIELD(header.index, 0, 16), FIELD(header.words, 16, 11)), \
    HEADER(1, FIELD(header.time_estimate, 0, 16)), \
    HEADER(2, FIELD(header.log_events, 0, log_width, HEX)), \
    HEADER(3, FIELD(header.exceptions, 0, 24, HEX, INFERRED)), \
    HEADER(4, FIELD(header.debug_events, 0, 24, HEX)), \
    HEADER(5, FIELD(header.debug_exceptions, 0, 24, HEX, INFERRED))
/* The rest are the last fields of the word of flags. */
#define LAST_HEADER_WORDS(first, rare, ...) \
    HEADER(first, FIELD(switches.live_l2, 0, 32, HEX)), \
    HEADER((first) + 1, FIELD(switches.ready, 0, 1), \
           FIELD(kernel.wait_producer, 1, 1, .evidence = (rare)), __VA_ARGS__), \
    {(first) + 2, HOLDS(FIELD(kernel.producer, 0, 16, .evidence = (rare))), .in_header = true, \
     .presence = WRITTEN_WITH_PRODUCER}

#define KERNEL_CONTROL(at, rare) \
    REG(at, 0, FIELD(kernel.sparse, 5, 1, .evidence = (rare)), FIELD(kernel.enabled, 6, 1), \
        FIELD(header.last, 7, 1), FIELD(kernel.control_bit_9, 9, 1, UNKNOWN), \
        FIELD(kernel.tag, 16, 8))
#define CORE_CONFIG_FIELDS(i) \
    FIELD(kernel.cores[i].enabled, 0, 1), FIELD(kernel.cores[i].cache_hint, 4, 4, HEX), \
    FIELD(kernel.cores[i].tag, 16, 8)
#define CORE_PLACE(at, i, member) REG((at) + 4 * (i), 0, FIELD(kernel.cores[i].member, DMA_PLACE))
#define TABLE_DMA(config_at, size_at) \
    REG(config_at, 0, FIELD(kernel.table_enabled, 0, 1), FIELD(kernel.table_hint, 4, 4, HEX), \
        FIELD(kernel.table_tag, 16, 8)), \
    REG(size_at, 0, FIELD(kernel.table_size, DMA_PLACE))

#define FORMATS(at) \
    REG(at, 0x2a, FIELD(in_format, 0, 2, FORMAT_NAMES, INFERRED), \
        FIELD(second_format, 2, 2, FORMAT_NAMES, INFERRED), \
        FIELD(out_format, 4, 2, FORMAT_NAMES, INFERRED))
#define BATCH_CHANNELS(at) \
    {at, HOLDS(FIELD(ne.group_log2, 0, 3)), .presence = WRITTEN_IF_CHANGED, .initial = 3, \
     .only = FOR_NE}
#define WINDOW(at, rare) \
    REG(at, 0x5000a041, FIELD(kernel_width, 0, 6, .evidence = (rare)), \
        FIELD(kernel_height, 6, 6, .evidence = (rare)), \
        FIELD(stride_x, 13, 2, .evidence = (rare)), FIELD(stride_y, 15, 2, .evidence = (rare)), \
        FIELD(pad_left, 17, 5, .evidence = (rare)), FIELD(pad_top, 22, 5, .evidence = (rare)), \
        FIELD(outputs_x, 28, 2, .evidence = (rare)), FIELD(outputs_y, 30, 2, .evidence = (rare)))
#define DEPTH_KERNEL(at) REG(at, DEPTH_KERNEL_PLAIN, FIELD(depth_kernel, 0, 16, HEX, UNKNOWN))
#define PATCH(at) REG(at, 0, FIELD(pe.patch_width_log2, 0, 4), FIELD(pe.patch_height_log2, 4, 5))
#define NETWORK_AND_CATEGORY(at) \
    ALWAYS(at, FIELD(ne.network, 20, 8, UNKNOWN)), \
    REG((at) + 4, 0, FIELD(ne.category, 0, 4, UNKNOWN))
/* From 0x00 to 0x34, where one word holds a width and a height. CHANNELS makes a count's row. */
#define COMMON_BLOCK(CHANNELS, rare) \
    ALWAYS(0x00, FIELD(in_width, 0, 15), FIELD(in_height, 16, 15)), \
    REG(0x04, 1, FIELD(in_depth, 0, 15, INFERRED)), \
    FORMATS(0x08), \
    CHANNELS(0x0c, FIELD(in_channels, 0, 17)), \
    CHANNELS(0x10, FIELD(out_channels, 0, 17)), \
    ALWAYS(0x14, FIELD(out_width, 0, 15), FIELD(out_height, 16, 15)), \
    REG(0x18, 1, FIELD(out_depth, 0, 15, INFERRED)), \
    BATCH_CHANNELS(0x1c), WINDOW(0x20, rare), DEPTH_KERNEL(0x24), \
    REG(0x28, 0x00010001, GROUP_FIELDS), \
    ALWAYS(0x2c, FIELD(tile_height, 0, 15)), \
    PATCH(0x30), \
    REG(0x34, 0, PLANAR_AXES_FIELDS)
#define UNLESS_16(at, ...) REG(at, 16, __VA_ARGS__)

#define L2_MODE(at, rare) \
    REG(at, 0, FIELD(input_relu, 0, 1, INFERRED), \
        FIELD(padding_mode, 2, 2, .values = "zero lowest", .evidence = (rare)), \
        FIELD(second_relu, 4, 1, INFERRED))
#define L2_RESULT_FIELDS L2_CONFIG_FIELDS(DST), PORT(DST, l2.unbuffered, 3, 1)
#define DEPENDENT_NAMES .values = "none ne pe"
#define NE_BLOCK(at, rare, point_width) \
    REG(at, 0x82, KERNEL_FORMAT_FIELDS(rare)), \
    {(at) + 0x4, HOLDS(MAC_MODE_FIELDS(rare, point_width)), .initial = 0x100000, .only = FOR_NE}, \
    REG((at) + 0x8, 0, FIELD(ne.matrix_bias, 0, 16, HEX, INFERRED)), \
    REG((at) + 0xc, 0, NE_BIAS_FIELDS), \
    {(at) + 0x10, HOLDS(NE_SCALE_FIELDS), .only = FOR_NE}

#define SOURCE_DMA(at, formats_at) \
    SOURCE_HINTS((at) + 0x08, SRC1), SOURCE_HINTS((at) + 0x0c, SRC2), \
    DMA_STRIDES((at) + 0x18, SRC1), DMA_STRIDES((at) + 0x30, SRC2), \
    REG(formats_at, NO_FORMAT, DMA_FORMAT_FIELDS(SRC1)), \
    REG((formats_at) + 4, NO_FORMAT, DMA_FORMAT_FIELDS(SRC2))
#define RESULT_DMA(at, format_at) \
    DMA_STRIDES((at) + 0x10, DST), \
    REG(format_at, NO_FORMAT, DMA_FORMAT_FIELDS(DST), PORT(DST, dma.zero_pad_last, 20, 1), \
        PORT(DST, dma.zero_pad_first, 21, 1))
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
     .relocated_slot = MEMBER(slot)}
#define WEIGHTS_BASE(at) KERNEL_BASE(at, kernel.base, kernel.slot, kernel.bound), HIGH_WORD((at) + 4)
#define TABLE_BASE(at) KERNEL_BASE(at, kernel.table_offset, kernel.table_slot, kernel.table_bound)
#define L2_ADDRESSING(at, p) \
    REG(at, 0, PORT(p, l2.base, L2_PLACE)), \
    REG((at) + 0x04, 0, STRIDE(p, l2, channel, L2_PLACE)), \
    REG((at) + 0x08, 0, STRIDE(p, l2, row, L2_PLACE)), \
    REG((at) + 0x0c, 0, STRIDE(p, l2, depth, L2_PLACE)), \
    REG((at) + 0x10, 0, STRIDE(p, l2, group, L2_PLACE))

/* The chips with a word in L2 for each source have their blocks at the same addresses. They write
 * a DMA's configuration relative to a slot, which probably adds a data set of the system cache. */
#define WIDE_CORE_CONFIG(i) \
    {0x5520 + 4 * (i), HOLDS(CORE_CONFIG_FIELDS(i), \
        FIELD(kernel.cores[i].config_slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH, INFERRED), \
        FIELD(kernel.cores[i].config_bound, PACKET_BOUND_BIT, 1, INFERRED)), \
     .presence = WRITTEN_IF_CHANGED, .initial = 0x20, .bound_last = true}
#define WIDE_CORE_OFFSET(i) CORE_PLACE(0x5560, i, offset)
#define WIDE_CORE_SIZE(i) CORE_PLACE(0x55a0, i, size)
#define WIDE_KERNEL_DMA(rare) \
    KERNEL_CONTROL(0x5500, FIELD_INFERRED), \
    REG(0x551c, 0, FIELD(kernel.round_stride, DMA_PLACE, .evidence = (rare))), \
    EACH_CORE(WIDE_CORE_CONFIG), EACH_CORE(WIDE_CORE_OFFSET), EACH_CORE(WIDE_CORE_SIZE), \
    TABLE_DMA(0x5610, 0x5614)

#define WIDE_L2_SOURCE_FIELDS(p) \
    L2_CONFIG_FIELDS(p), PORT(p, l2.dependent, 2, 2, DEPENDENT_NAMES, INFERRED)
#define WIDE_L2(sources_at, result_at, rare) \
    L2_MODE(0x4100, rare), \
    {0x4104, HOLDS(WIDE_L2_SOURCE_FIELDS(SRC1)), .initial = 0x100}, \
    {0x4108, HOLDS(WIDE_L2_SOURCE_FIELDS(SRC2)), .presence = WRITTEN_WITH_SOURCE2, \
     .initial = 0x100}, \
    L2_ADDRESSING(sources_at, SRC1), L2_ADDRESSING((sources_at) + 0x14, SRC2), \
    {result_at, HOLDS(L2_RESULT_FIELDS), .initial = 0x100}, \
    L2_ADDRESSING((result_at) + 4, DST)

#define WIDE_PE(rare) \
    REG(0x4500, 0, PE_MODE_FIELDS(FIELD_INFERRED)), \
    REG(0x4504, 0, FIELD(pe.bias, 0, 32, .encoding = AS_FLOAT)), \
    REG(0x4508, FLOAT_ONE, FIELD(pe.scale, 0, 32, .encoding = AS_FLOAT)), \
    REG(0x450c, 0, FIELD(pe.epsilon, 0, 32, .encoding = AS_FLOAT, INFERRED)), \
    REG(0x4510, FLOAT_ONE, FIELD(pe.pre_scale, 0, 32, .encoding = AS_FLOAT, INFERRED)), \
    REG(0x4514, FLOAT_ONE, FIELD(pe.final_scale, 0, 32, .encoding = AS_FLOAT, .evidence = (rare)))

#define WIDE_DMA_CONFIG_FIELDS(p) \
    PORT(p, dma.enabled, 0, 1), PORT(p, dma.cache_hint, 4, 4, HEX), PORT(p, dma.tag, 16, 8), \
    PORT(p, dma.config_slot, PACKET_SLOT_LSB, PACKET_SLOT_WIDTH, UNKNOWN), \
    PORT(p, dma.config_bound, PACKET_BOUND_BIT, 1, UNKNOWN)
/* The closing words, then what is written relative to a slot. */
#define WIDE_ENDING \
    LAST(0x5900, FIELD(closing.control, 0, 32, HEX, UNKNOWN)), \
    LAST(0x5904, FIELD(closing.word_04, 0, 32, HEX, UNKNOWN)), \
    REG(0x5908, 0xe0, FIELD(closing.hint, 4, 4, HEX, UNKNOWN), FIELD(closing.tag, 16, 8)), \
    LAST(0x5918, FIELD(closing.word_18, 0, 32, HEX, UNKNOWN)), \
    LAST(0x5928, FIELD(closing.word_28, 0, 32, HEX, UNKNOWN)), \
    LAST(0x592c, FIELD(closing.word_2c, 0, 32, HEX, UNKNOWN)), \
    WEIGHTS_BASE(0x5510), TABLE_BASE(0x5618), HIGH_WORD(0x561c), \
    DMA_BASE(0x4d10, SRC1), DMA_BASE(0x4d28, SRC2), DMA_BASE(0x5108, DST), \
    REG(0x4d00, 0, WIDE_DMA_CONFIG_FIELDS(SRC1), PORT(SRC1, dma.wait_writes, 28, 2, INFERRED)), \
    REG(0x4d04, 0, WIDE_DMA_CONFIG_FIELDS(SRC2), PORT(SRC2, dma.wait_writes, 28, 2, INFERRED)), \
    REG(0x5100, 0, WIDE_DMA_CONFIG_FIELDS(DST), PORT(DST, l2.unbuffered, 24, 1))

/* The members of a register map that the chips have in common. Apple's streams open with a 1, as
 * joshuaswarren/omarchy-ane reports. */
#define MASKED_STREAM(table) \
    .registers = (table), .register_count = COUNT_OF(table), .prologue_bytes = 16, \
    .first_word = 1, .task_alignment = 16, .omits_defaults = true, \
    .pack = masked_packets_pack, .unpack_packet = masked_packets_unpack
/* clang-format on */

#endif
