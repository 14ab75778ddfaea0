/* The H15 (M3) task: its registers, which masked packets write.
 *
 * Positions were checked against the output of Apple's compiler that
 * joshuaswarren/mil-hwx-compiler has published. That has no convolution, reduction or scratch
 * buffer, so the fields marked INFERRED follow its H14 output and the register maps of
 * freedomtan/coreml_to_ane_hwx. */
#include "hw/h15/h15.h"
#include "hw/masked/rows.h"

/* clang-format off */
static const struct reg registers[] = {
    FIRST_HEADER_WORDS(26),
    LAST_HEADER_WORDS(6, FIELD_INFERRED, FIELD(header.last, 3, 1),
                      FIELD(header.cores_enabled, 16, 3)),
    WIDE_KERNEL_DMA(FIELD_INFERRED),

    COMMON_BLOCK(ALWAYS, FIELD_INFERRED),
    ALWAYS(0x38, WORK_UNIT_FIELDS, FIELD(ne.fill_low_cores_first, 29, 1)),
    NETWORK_AND_CATEGORY(0x3c),

    SOURCE_DMA(0x4d00, 0x4d68),
    WIDE_L2(0x410c, 0x4134, FIELD_INFERRED),
    WIDE_PE(FIELD_INFERRED),
    NE_BLOCK(0x4900, FIELD_INFERRED, 5),
    RESULT_DMA(0x5100, 0x5138),
    WIDE_ENDING,
};
/* clang-format on */

_Static_assert(COUNT_OF(registers) <= MAX_REGISTERS, "an image must hold every register");

const struct register_map h15_registers = {
    MASKED_STREAM(registers),
    .to_registers = masked_to_registers,
    .from_registers = masked_from_registers,
};
