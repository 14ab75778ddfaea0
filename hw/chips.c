/* The list of chips, and the ways to find and to name them. */
#include "hw/chip.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "hw/container_form.h"
#include "hw/h13/h13.h"
#include "hw/h14/h14.h"
#include "hw/h15/h15.h"
#include "hw/h16/h16.h"

static const struct chip *const chips[] = {&h13_chip, &h14_chip, &h15_chip, &h16_chip};

size_t chip_count(void)
{
    return COUNT_OF(chips);
}

const struct chip *chip_at(size_t index)
{
    return chips[index];
}

const struct chip *chip_find(const char *name)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (strcasecmp(name, chips[i]->name) == 0 || strcasecmp(name, chips[i]->chip_name) == 0)
            return chips[i];
    return NULL;
}

const struct chip *chip_of_subtype(uint32_t subtype)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (chips[i]->container->cpu_subtype == subtype)
            return chips[i];
    return NULL;
}

const char *chip_unsupported_name(uint32_t subtype)
{
    /* From freedomtan/coreml_to_ane_hwx. */
    static const char *const names[] = {
        [1] = "H11 (A12)", [3] = "H12 (A13)", [9] = "H17 (M5)", [10] = "H18 (A19)"};
    return subtype < COUNT_OF(names) && names[subtype] ? names[subtype] : "an unknown chip";
}

const struct chip *chip_default(void)
{
    return chip_at(0);
}

const struct chip *chip_with_notch(void)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (chips[i]->has_notch)
            return chips[i];
    return NULL;
}

const struct chip *chip_with_driver(enum driver_abi driver)
{
    for (size_t i = 0; i < chip_count(); i++)
        if (chips[i]->launch.driver == driver)
            return chips[i];
    return NULL;
}

struct chip_names chip_names(enum chip_naming naming, const char *between, const char *last)
{
    struct chip_names names = {""};
    for (size_t i = 0; i < chip_count(); i++) {
        const struct chip *chip = chips[i];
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
