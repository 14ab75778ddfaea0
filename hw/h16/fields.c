/* The H16 (M4) task: H15's, with a word for each dimension and one more word of header.
 *
 * Positions were checked against the output of Apple's compiler that
 * joshuaswarren/mil-hwx-compiler has published. The fields marked INFERRED follow its H14 output
 * and the register maps of freedomtan/coreml_to_ane_hwx. */
#include "hw/h16/h16.h"
#include "hw/masked/rows.h"

/* clang-format off */
static const struct reg registers[] = {
    FIRST_HEADER_WORDS(27),
    {.address = 6, .in_header = true},
    LAST_HEADER_WORDS(7, FIELD_RECORDED, FIELD(header.last, 3, 1),
                      FIELD(header.cores_enabled, 16, 3)),
    WIDE_KERNEL_DMA(FIELD_RECORDED),

    FORMATS(0x00),
    REG(0x04, 256, FIELD(in_width, 0, 17)),
    ALWAYS(0x08, FIELD(in_height, 0, 17)),
    UNLESS_16(0x0c, FIELD(in_channels, 0, 17)),
    REG(0x10, 1, FIELD(in_depth, 0, 17, INFERRED)),
    REG(0x14, 256, FIELD(out_width, 0, 17)),
    ALWAYS(0x18, FIELD(out_height, 0, 17)),
    UNLESS_16(0x1c, FIELD(out_channels, 0, 17)),
    REG(0x20, 1, FIELD(out_depth, 0, 17, INFERRED)),
    REG(0x24, 1, FIELD(groups, 0, 13)),
    WINDOW(0x28, FIELD_RECORDED),
    DEPTH_KERNEL(0x2c),
    REG(0x30, 0x00010000, UNICAST_FIELDS),
    ALWAYS(0x34, FIELD(tile_height, 0, 17)),
    ALWAYS(0x3c, WORK_UNIT_FIELDS, FIELD(ne.fill_low_cores_first, 29, 1)),
    BATCH_CHANNELS(0x40),
    PATCH(0x44),
    REG(0x48, 0, PLANAR_AXES_FIELDS),
    NETWORK_AND_CATEGORY(0x4c),

    SOURCE_DMA(0x4d00, 0x4d68),
    WIDE_L2(0x4110, 0x4148, FIELD_RECORDED),
    WIDE_PE(FIELD_RECORDED),
    NE_BLOCK(0x4900, FIELD_INFERRED, 6),
    RESULT_DMA(0x5100, 0x5138),
    WIDE_ENDING,
};
/* clang-format on */

_Static_assert(COUNT_OF(registers) <= MAX_REGISTERS, "an image must hold every register");

/* The binary point is a signed number, of six bits here and of five in a task. */
enum { POINT_SIGN = 0x10, WIDE_POINT_SIGN = 0x20 };

static const uint32_t *to_registers(struct task *task)
{
    task->ne.binary_point |= task->ne.binary_point & POINT_SIGN ? WIDE_POINT_SIGN : 0;
    return masked_to_registers(task);
}

static const uint32_t *from_registers(struct task *task)
{
    uint32_t *point = &task->ne.binary_point;
    if (!(*point & POINT_SIGN) != !(*point & WIDE_POINT_SIGN))
        return point;
    *point %= WIDE_POINT_SIGN;
    return masked_from_registers(task);
}

const struct register_map h16_registers = {
    MASKED_STREAM(registers),
    .to_registers = to_registers,
    .from_registers = from_registers,
};
