/* The H13 (M1) task: its registers, and the packets that write them.
 *
 * Positions follow tinygrad's aneregs.json, and were checked against the output of Apple's
 * compiler that joshuaswarren/mil-hwx-compiler, tinygrad and Eileen Yoon have published. */
#include "hw/fields.h"
#include "hw/h13/h13.h"

/* clang-format off */
#define HEADER(number, ...) {number, HOLDS(__VA_ARGS__), .in_header = true}
#define REG(at, ...) {at, HOLDS(__VA_ARGS__)}
#define ZERO(at) {.address = (at)}

#define CORE_CONFIG(i) \
    REG(0x1f808 + 4 * (i), FIELD(kernel.cores[i].enabled, 0, 1), \
        FIELD(kernel.cores[i].cache_hint, 6, 4, HEX))
#define CORE_OFFSET(i) \
    {0x1f848 + 4 * (i), HOLDS(FIELD(kernel.cores[i].offset, DMA_PLACE)), \
     .presence = WRITTEN_WITH_KERNEL, .relocated_if = MEMBER(kernel.cores[i].enabled), \
     .relocated_slot = MEMBER(kernel.slot)}
#define CORE_SIZE(i) \
    {0x1f888 + 4 * (i), HOLDS(FIELD(kernel.cores[i].size, DMA_PLACE)), \
     .presence = WRITTEN_WITH_KERNEL}

#define EACH_SPARE(row) row(0), row(1), row(2), row(3)
#define SPARE_CONFIG(i) \
    REG(0x1f8c8 + 4 * (i), FIELD(kernel.spares[i].enabled, 0, 1, UNKNOWN), \
        FIELD(kernel.spares[i].cache_hint, 6, 4, HEX, UNKNOWN))
#define SPARE_OFFSET(i) REG(0x1f8d8 + 4 * (i), FIELD(kernel.spares[i].offset, DMA_PLACE, UNKNOWN))
#define SPARE_SIZE(i) REG(0x1f8e8 + 4 * (i), FIELD(kernel.spares[i].size, DMA_PLACE, UNKNOWN))

#define SOURCE_HINTS(p) \
    PORT(p, dma.cache_hint, 6, 4, HEX), PORT(p, dma.reuse_hint, 10, 4, HEX), \
    PORT(p, dma.no_reuse_hint, 14, 4, HEX)
#define DMA_ADDRESSING(at, p) \
    REG(at, PORT(p, dma.offset, DMA_PLACE)), \
    REG((at) + 0x04, STRIDE(p, dma, row, DMA_PLACE)), \
    REG((at) + 0x08, STRIDE(p, dma, channel, DMA_PLACE)), \
    REG((at) + 0x0c, STRIDE(p, dma, depth, DMA_PLACE)), \
    REG((at) + 0x10, STRIDE(p, dma, group, DMA_PLACE))
#define L2_ADDRESSING(at, p) \
    REG(at, PORT(p, l2.base, L2_PLACE)), \
    REG((at) + 0x04, STRIDE(p, l2, channel, L2_PLACE)), \
    REG((at) + 0x08, STRIDE(p, l2, row, L2_PLACE)), \
    REG((at) + 0x0c, STRIDE(p, l2, depth, L2_PLACE)), \
    REG((at) + 0x10, STRIDE(p, l2, group, L2_PLACE))

static const struct reg registers[] = {
    HEADER(0, FIELD(header.index, 0, 16), FIELD(header.network_id, 16, 8),
           FIELD(header.not_first, 24, 1), FIELD(header.last, 25, 1)),
    HEADER(1, FIELD(header.time_estimate, 0, 16), FIELD(header.next_words, 16, 9, .encoding = AS_MINUS_ONE)),
    HEADER(2, FIELD(header.log_events, 0, 24, HEX)),
    HEADER(3, FIELD(header.exceptions, 0, 24, HEX, INFERRED)),
    HEADER(4, FIELD(header.debug_events, 0, 24, HEX)),
    HEADER(5, FIELD(header.debug_exceptions, 0, 24, HEX, INFERRED)),
    HEADER(6, FIELD(switches.no_abort, 8, 1, UNKNOWN), FIELD(switches.resumes, 11, 1),
           FIELD(switches.ready, 12, 1), FIELD(switches.restores_source, 13, 1),
           FIELD(switches.saves_result, 14, 1), FIELD(switches.enable, 15, 1),
           FIELD(kernel.wait_producer, 24, 1), FIELD(header.reads_memory, 28, 1),
           FIELD(header.writes_memory, 29, 1)),
    HEADER(7, FIELD(header.next_offset, 0, 32, HEX)),
    HEADER(8, PORT(SRC1, dma.slot, 0, 5), PORT(SRC1, dma.bound, 5, 1),
           PORT(SRC2, dma.slot, 6, 5), PORT(SRC2, dma.bound, 11, 1),
           PORT(DST, dma.slot, 12, 5), PORT(DST, dma.bound, 17, 1),
           FIELD(header.next_slot, 18, 5), FIELD(header.next_bound, 23, 1),
           FIELD(header.cores_enabled, 24, 3)),
    HEADER(9, FIELD(kernel.slot, 0, 5), FIELD(kernel.bound, 5, 1)),
    {10, HOLDS(FIELD(kernel.producer, 0, 16)), .in_header = true,
     .presence = WRITTEN_WITH_PRODUCER},

    /* Kernel DMA */
    REG(0x1f800, FIELD(kernel.sparse, 5, 1), FIELD(kernel.enabled, 6, 1)),
    ZERO(0x1f804),
    EACH_CORE(CORE_CONFIG), EACH_CORE(CORE_OFFSET), EACH_CORE(CORE_SIZE),
    EACH_SPARE(SPARE_CONFIG), EACH_SPARE(SPARE_OFFSET), EACH_SPARE(SPARE_SIZE),

    /* Common */
    REG(0x00, FIELD(in_width, 0, 15), FIELD(in_height, 16, 15)),
    REG(0x04, FIELD(in_depth, 0, 15)),
    REG(0x08, FIELD(in_format, 0, 2, FORMAT_NAMES), FIELD(second_format, 2, 2, FORMAT_NAMES),
        FIELD(out_format, 4, 2, FORMAT_NAMES)),
    REG(0x0c, FIELD(in_channels, 0, 17)),
    REG(0x10, FIELD(out_channels, 0, 17)),
    REG(0x14, FIELD(out_width, 0, 15), FIELD(out_height, 16, 15)),
    REG(0x18, FIELD(out_depth, 0, 15)),
    REG(0x1c, FIELD(kernel_width, 0, 5), FIELD(kernel_height, 5, 5), FIELD(ne.group_log2, 10, 3),
        FIELD(stride_x, 13, 2), FIELD(stride_y, 15, 2), FIELD(pad_left, 17, 5),
        FIELD(pad_top, 22, 5), FIELD(outputs_x, 28, 2), FIELD(outputs_y, 30, 2)),
    REG(0x20, FIELD(depth_kernel, 0, 16, HEX, UNKNOWN)),
    REG(0x24, GROUP_FIELDS),
    REG(0x28, FIELD(tile_height, 0, 15)),
    REG(0x2c, FIELD(pe.patch_width_log2, 0, 4), FIELD(pe.patch_height_log2, 4, 4)),
    REG(0x30, PLANAR_AXES_FIELDS),
    REG(0x34, FIELD(first_source, 0, 1), PORT(SRC2, dma.enabled, 1, 1), WORK_UNIT_FIELDS,
        FIELD(ne.feeds_queue, 23, 1), FIELD(ne.double_buffer, 26, 1)),
    REG(0x38, FIELD(ne.network, 20, 8, UNKNOWN)),
    REG(0x3c, FIELD(ne.category, 0, 4, UNKNOWN)),

    /* Source DMA. One enable, one wait and one interleave serve both sources. */
    REG(0x13800, PORT(SRC1, dma.enabled, 0, 1), SOURCE_HINTS(SRC1),
        PORT(SRC1, dma.wait_writes, 18, 2)),
    REG(0x13804, SOURCE_HINTS(SRC2)),
    DMA_ADDRESSING(0x13808, SRC1),
    DMA_ADDRESSING(0x1381c, SRC2),
    ZERO(0x13830), ZERO(0x13834),
    REG(0x13838, DMA_FORMAT_FIELDS(SRC1)),
    REG(0x1383c, PORT(SRC2, dma.truncate, 4, 2),
        PORT(SRC2, dma.memory_format, 12, 2, FORMAT_NAMES)),
    REG(0x13840, FIELD(source_bit_8, 8, 1, UNKNOWN)),
    ZERO(0x13844), ZERO(0x13848), ZERO(0x1384c), ZERO(0x13850), ZERO(0x13854), ZERO(0x13858),
    ZERO(0x1385c), ZERO(0x13860), ZERO(0x13864), ZERO(0x13868), ZERO(0x1386c),

    /* L2. Source 2 is never kept. */
    REG(0x4800, FIELD(input_relu, 0, 1, INFERRED),
        FIELD(padding_mode, 2, 2, .values = "zero lowest edge"), FIELD(second_relu, 4, 1)),
    REG(0x4804, L2_CONFIG_FIELDS(SRC1), PORT(SRC1, l2.dependent, 2, 2, .values = "none ne pe"),
        PORT(SRC2, l2.type, 23, 2, L2_TYPE_NAMES)),
    L2_ADDRESSING(0x4808, SRC1),
    L2_ADDRESSING(0x481c, SRC2),
    REG(0x4830, L2_CONFIG_FIELDS(DST), PORT(DST, l2.unbuffered, 3, 1)),
    L2_ADDRESSING(0x4834, DST),

    /* Planar engine */
    REG(0x8800, PE_MODE_FIELDS(FIELD_RECORDED)),
    REG(0x8804, PE_HALF_FIELDS(pe.bias, pe.scale)),
    REG(0x8808, PE_HALF_FIELDS(pe.epsilon, pe.pre_scale)),
    REG(0x880c, FIELD(pe.final_scale, 0, 32, .encoding = AS_FLOAT)),

    /* Neural cores */
    REG(0xc800, KERNEL_FORMAT_FIELDS(FIELD_RECORDED), FIELD(switches.before_pe, 12, 1, UNKNOWN),
        FIELD(switches.after_pe, 14, 1, UNKNOWN)),
    REG(0xc804, MAC_MODE_FIELDS(FIELD_RECORDED, 5), FIELD(ne.mode_bit_18, 18, 1, UNKNOWN)),
    REG(0xc808, FIELD(ne.matrix_bias, 0, 16, HEX, INFERRED)),
    REG(0xc80c, NE_BIAS_FIELDS),
    REG(0xc810, NE_SCALE_FIELDS),

    /* Destination DMA */
    REG(0x17800, PORT(DST, dma.enabled, 0, 1), PORT(DST, dma.cache_hint, 6, 4, HEX),
        PORT(DST, dma.wait_reader, 18, 2, .values = "none tile kernel"),
        PORT(DST, dma.reader_distance, 22, 4), PORT(DST, l2.unbuffered, 26, 1)),
    DMA_ADDRESSING(0x17804, DST),
    REG(0x17818, DMA_FORMAT_FIELDS(DST), PORT(DST, dma.zero_pad_last, 20, 1),
        PORT(DST, dma.zero_pad_first, 21, 1)),
};
/* clang-format on */

_Static_assert(COUNT_OF(registers) <= MAX_REGISTERS, "an image must hold every register");

/* Source 2 has no mode of its own either. */
static const uint32_t *from_registers(struct task *task)
{
    struct port *second = &task->ports[PORT_SOURCE2];
    if (second->dma.enabled)
        second->dma.format_mode = task->ports[PORT_SOURCE1].dma.format_mode;
    return sources_separate(task);
}

/* A packet is one word, then values for consecutive registers. */
enum { PACKET_COUNT_LSB = 26, PACKET_MAX_COUNT = 64 };

static size_t pack(const struct register_map *map, struct register_image *image, uint32_t *words,
                   size_t count, size_t offset)
{
    (void)offset;
    size_t packet = 0;
    uint32_t length = 0;
    uint32_t start = 0;
    for (size_t i = 0; i < map->register_count; i++) {
        const struct reg *reg = &map->registers[i];
        if (reg->in_header || !image->written[i])
            continue;
        if (length == 0 || length == PACKET_MAX_COUNT || reg->address != start + 4 * length) {
            packet = count++;
            start = reg->address;
            length = 0;
        }
        words[packet] = length++ << PACKET_COUNT_LSB | start;
        image->positions[i] = count;
        words[count++] = (uint32_t)image->values[i];
    }
    return count;
}

static bool unpack_packet(struct unpacking *in, uint32_t packet)
{
    uint32_t start = packet & ((1U << PACKET_COUNT_LSB) - 1);
    for (uint32_t i = 0; i <= packet >> PACKET_COUNT_LSB; i++)
        if (!unpack_register(in, start + 4 * i, 0))
            return false;
    return true;
}

const struct register_map h13_registers = {
    .registers = registers,
    .register_count = COUNT_OF(registers),
    .task_alignment = 256,
    .is_linked = true,
    .to_registers = sources_merge,
    .from_registers = from_registers,
    .pack = pack,
    .unpack_packet = unpack_packet,
};
