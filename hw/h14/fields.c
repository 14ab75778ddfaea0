/* The H14 (M2) task: H13's engine, whose registers masked packets write.
 *
 * Positions were checked against the output of Apple's compiler that
 * joshuaswarren/mil-hwx-compiler has published. The fields marked INFERRED follow H13. */
#include "hw/h14/h14.h"
#include "hw/masked/rows.h"

/* clang-format off */
/* Where later chips name a slot, this one has a number: probably a data set of the system cache. */
#define DATA_SET(name, member) FIELD_AS(name ".data_set", member, 8, 8, HEX, UNKNOWN)
#define CORE_CONFIG(i) \
    REG(0x1918 + 4 * (i), 0x20, CORE_CONFIG_FIELDS(i), \
        DATA_SET("kernel.cores[" #i "]", kernel.cores[i].config_slot))
#define CORE_OFFSET(i) CORE_PLACE(0x1958, i, offset)
#define CORE_SIZE(i) CORE_PLACE(0x1998, i, size)
#define SPARE_CONFIG(i) \
    REG(0x19d8 + 4 * (i), 0x20, FIELD(kernel.spares[i].cache_hint, 4, 4, HEX, UNKNOWN), \
        FIELD(kernel.spares[i].tag, 16, 8))
#define DMA_CONFIG_FIELDS(p) \
    PORT(p, dma.cache_hint, 4, 4, HEX), \
    DATA_SET(p##_NAME ".dma", ports[p##_INDEX].dma.config_slot), PORT(p, dma.tag, 16, 8)
#define ZERO_AND_ONE 0x3c000000

static const struct reg registers[] = {
    FIRST_HEADER_WORDS(24),
    LAST_HEADER_WORDS(6, FIELD_RECORDED, FIELD(header.cores_enabled, 16, 3)),

    KERNEL_CONTROL(0x1900, FIELD_RECORDED),
    REG(0x1914, 0, FIELD(kernel.round_stride, DMA_PLACE)),
    EACH_CORE(CORE_CONFIG), EACH_CORE(CORE_OFFSET), EACH_CORE(CORE_SIZE),
    SPARE_CONFIG(0), SPARE_CONFIG(1), SPARE_CONFIG(2),
    TABLE_DMA(0x19e4, 0x1a14),

    COMMON_BLOCK(UNLESS_16, FIELD_RECORDED),
    REG(0x38, 1, FIELD(first_source, 0, 1), PORT(SRC2, dma.enabled, 1, 1), WORK_UNIT_FIELDS,
        FIELD(ne.fill_low_cores_first, 29, 1)),
    NETWORK_AND_CATEGORY(0x3c),

    /* One enable, one wait and one word in L2 serve both sources. */
    REG(0x1100, 0, PORT(SRC1, dma.enabled, 0, 1), DMA_CONFIG_FIELDS(SRC1),
        PORT(SRC1, dma.wait_writes, 28, 2)),
    REG(0x1104, 0, DMA_CONFIG_FIELDS(SRC2)),
    SOURCE_DMA(0x1100, 0x1150),
    L2_MODE(0x0500, FIELD_RECORDED),
    ALWAYS(0x0504, L2_CONFIG_FIELDS(SRC1), PORT(SRC1, l2.dependent, 2, 2, DEPENDENT_NAMES),
           PORT(SRC2, l2.type, 23, 2, L2_TYPE_NAMES),
           PORT(SRC2, l2.dependent, 25, 2, DEPENDENT_NAMES)),
    L2_ADDRESSING(0x0508, SRC1),
    L2_ADDRESSING(0x051c, SRC2),
    REG(0x0530, 0x100, L2_RESULT_FIELDS),
    L2_ADDRESSING(0x0534, DST),

    REG(0x0900, 0, PE_MODE_FIELDS(FIELD_RECORDED)),
    REG(0x0904, ZERO_AND_ONE, PE_HALF_FIELDS(pe.bias, pe.scale)),
    REG(0x0908, ZERO_AND_ONE, PE_HALF_FIELDS(pe.epsilon, pe.pre_scale)),
    REG(0x090c, FLOAT_ONE, FIELD(pe.final_scale, 0, 32, .encoding = AS_FLOAT)),
    NE_BLOCK(0x0d00, FIELD_RECORDED, 5),

    REG(0x1500, 0, PORT(DST, dma.enabled, 0, 1), DMA_CONFIG_FIELDS(DST),
        PORT(DST, l2.unbuffered, 24, 1)),
    RESULT_DMA(0x1500, 0x1520),

    /* What is written relative to a slot comes last. The table's base is written twice. */
    WEIGHTS_BASE(0x1908), TABLE_BASE(0x1a00), HIGH_WORD(0x1a04), TABLE_BASE(0x19f4),
    DMA_BASE(0x1110, SRC1), DMA_BASE(0x1128, SRC2), DMA_BASE(0x1508, DST),
};
/* clang-format on */

_Static_assert(COUNT_OF(registers) <= MAX_REGISTERS, "an image must hold every register");

static const uint32_t *to_registers(struct task *task)
{
    masked_to_registers(task);
    return sources_merge(task);
}

static const uint32_t *from_registers(struct task *task)
{
    const struct port *second = &task->ports[PORT_SOURCE2];
    if (second->dma.enabled && second->dma.interleave != task->ports[PORT_SOURCE1].dma.interleave)
        return &second->dma.interleave;
    const uint32_t *misplaced = sources_separate(task);
    return misplaced ? misplaced : masked_from_registers(task);
}

const struct register_map h14_registers = {
    MASKED_STREAM(registers),
    /* Apple's compiler always does this. It looks like a way round a fault in fetching tasks. */
    .padding = {.tail_bytes = 16, .address = 0x1524, .value = 0xdead},
    .to_registers = to_registers,
    .from_registers = from_registers,
};
