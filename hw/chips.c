#include "hw/chip.h"

#include <strings.h>

static const struct chip targets[GENERATION_COUNT] = {
    {
        .generation = GENERATION_H13,
        .name = "m1",
        .chip_name = "h13",
        .cpu_subtype = 4,
        .first_surface_slot = 4,
        .patch_area_log2 = 9,
        .sparse_mask_bits = 8,
        .parks_broadcasts = true,
        .spills_staging = true,
        .rectifies_sums = true,
        .folds_rows = true,
    },
    {
        .generation = GENERATION_H15,
        .name = "m3",
        .chip_name = "h15",
        .cpu_subtype = 6,
        .first_surface_slot = 6,
        .has_notch = true,
        .has_table_channel = true,
        .marks_small_kernels = true,
        .patch_area_log2 = 8,
        .sparse_mask_bits = 16, /* inferred: as recorded for H14 */
        .deals_copies_in_groups = true,
    },
};

const struct chip *chip_of(enum generation generation)
{
    return &targets[generation];
}

const struct chip *chip_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (strcasecmp(name, targets[i].name) == 0 || strcasecmp(name, targets[i].chip_name) == 0)
            return &targets[i];
    return NULL;
}
