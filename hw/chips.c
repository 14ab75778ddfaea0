#include "hw/chip.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct chip targets[GENERATION_COUNT] = {
    {
        .generation = GENERATION_H13,
        .name = "m1",
        .title = "M1",
        .ordering = {true, true, SWITCH_AT_POINTS},
        .launch = {DRIVER_ABI_ANE_ACCEL, true, true},
        .choices = {9, true, true, true, false, false, true, true},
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
        .title = "M3",
        .ordering = {false, false, SWITCH_KEEPS_LIVE_L2},
        .launch = {DRIVER_ABI_NONE, false, false},
        .choices = {8, false, false, false, true, true, false, false},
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

size_t chip_count(void)
{
    return COUNT_OF(targets);
}

const struct chip *chip_at(size_t index)
{
    return &targets[index];
}

const struct chip *chip_default(void)
{
    return chip_at(0);
}

const struct chip *chip_with_notch(void)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (chip_at(i)->has_notch)
            return chip_at(i);
    return NULL;
}

const struct chip *chip_with_driver(enum driver_abi driver)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (chip_at(i)->launch.driver == driver)
            return chip_at(i);
    return NULL;
}

struct chip_names chip_names(enum chip_naming naming, const char *between, const char *last)
{
    struct chip_names names = {""};
    for (size_t i = 0; i < chip_count(); i++) {
        const struct chip *chip = chip_at(i);
        const char *before = i == 0 ? "" : i + 1 == chip_count() ? last : between;
        char engine[8];
        snprintf(engine, sizeof engine, "%c%s", toupper(chip->chip_name[0]), chip->chip_name + 1);
        char *end = names.text + strlen(names.text);
        size_t room = sizeof names.text - strlen(names.text);
        if (naming == CHIP_BY_TITLE_AND_ENGINE)
            snprintf(end, room, "%s%s (%s)", before, chip->title, engine);
        else if (naming == CHIP_BY_ENGINE_AND_TITLE)
            snprintf(end, room, "%s%s (%s)", before, engine, chip->title);
        else
            snprintf(end, room, "%s%s", before,
                     naming == CHIP_BY_NAME ? chip->name : chip->chip_name);
    }
    return names;
}
