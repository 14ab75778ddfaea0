/* Reads a field table: values into registers and out of them, and their names for people. */
#include "hw/fields.h"

#include <stdio.h>

#include "support/fp16.h"

bool field_applies(enum only only, const struct task *task)
{
    return only == FOR_ANY || (only == FOR_NE) == (task->type == TASK_NE);
}

bool register_is_written(const struct reg *reg, const struct task *task, uint64_t value,
                         bool previous)
{
    if (!field_applies(reg->only, task))
        return false;
    switch (reg->presence) {
    case WRITTEN_ALWAYS:
        return true;
    case WRITTEN_IF_CHANGED:
        return value != reg->initial;
    case WRITTEN_WITH_PREVIOUS:
        return previous;
    case WRITTEN_WITH_KERNEL:
        return task->kernel.bound || task->kernel.enabled;
    case WRITTEN_WITH_PRODUCER:
        return task->kernel.wait_producer;
    case WRITTEN_WITH_SOURCE2:
        return value != reg->initial || task_uses_port(task, PORT_SOURCE2);
    case WRITTEN_IN_LAST_TASK:
        return task->header.last;
    }
    return true;
}

uint64_t field_mask(const struct field *field)
{
    return ((UINT64_C(1) << field->width) - 1) << field->lsb;
}

uint32_t field_extract(const struct field *field, uint64_t value)
{
    uint32_t stored = (uint32_t)((value & field_mask(field)) >> field->lsb);
    if (field->encoding == AS_FLOAT_IN_HALF)
        return float_bits(fp16_to_float((uint16_t)stored));
    if (field->encoding == AS_MINUS_ONE)
        return stored ? stored + 1 : 0;
    return stored << field->shift;
}

/* Returns whether `quantity` fits. */
static bool field_insert(const struct field *field, uint32_t quantity, uint64_t *value)
{
    uint64_t stored = quantity >> field->shift;
    bool fits = stored << field->shift == quantity;
    if (field->encoding == AS_FLOAT_IN_HALF) {
        /* Rounding is expected; turning into zero or infinity is not. */
        uint16_t half = fp16_from_float(float_from_bits(quantity));
        bool extreme = !fp16_is_finite(half) || (half & ~FP16_SIGN) == 0;
        fits = !extreme || float_bits(fp16_to_float(half)) == quantity;
        stored = half;
    } else if (field->encoding == AS_MINUS_ONE && stored > 0) {
        stored--;
    } else if (field->encoding == AS_AT_LEAST_ONE && stored == 0) {
        stored = 1;
    }
    *value |= stored << field->lsb & field_mask(field);
    return fits && stored >> field->width == 0;
}

const struct field *image_fill(const struct register_map *map, const struct task *task, size_t end,
                               struct register_image *image)
{
    const struct field *misfit = NULL;
    for (size_t i = 0; i < end; i++) {
        const struct reg *reg = &map->registers[i];
        uint64_t value = 0;
        for (size_t j = 0; j < reg->field_count; j++) {
            const struct field *field = &reg->fields[j];
            if (field_applies(field->only, task) &&
                !field_insert(field, task_value(task, field->member), &value) && !misfit)
                misfit = field;
        }
        image->values[i] = value;
        image->written[i] = register_is_written(reg, task, value, i > 0 && image->written[i - 1]);
    }
    return misfit;
}

struct register_name task_register(const struct chip *target, const struct task *task,
                                   const uint32_t *member)
{
    const struct register_map *map = target->registers;
    size_t index = (size_t)((const char *)member - (const char *)task) / sizeof(uint32_t);
    for (size_t i = 0; i < map->register_count; i++) {
        const struct reg *reg = &map->registers[i];
        for (size_t j = 0; j < reg->field_count; j++) {
            const struct field *field = &reg->fields[j];
            if (field->member != index || !field_applies(field->only, task))
                continue;
            struct register_name name;
            if (reg->in_header)
                snprintf(name.text, sizeof name.text, "%s (header word %u)", field->name,
                         reg->address);
            else
                snprintf(name.text, sizeof name.text, "%s (0x%04x)", field->name, reg->address);
            return name;
        }
    }

    /* Where the two sources share a field, it bears the name of the first. */
    if (index >= MEMBER(ports[PORT_SOURCE2]) && index < MEMBER(ports[PORT_RESULT]))
        return task_register(target, task, member - sizeof(struct port) / sizeof(uint32_t));
    return (struct register_name){"a setting for which this chip has no register"};
}

static bool name_value(const char *names, struct field_view *view)
{
    for (uint32_t i = 0; names && i < view->value; i++) {
        names = strchr(names, ' ');
        names = names ? names + 1 : NULL;
    }
    if (!names || *names == '-')
        return false;
    snprintf(view->text, sizeof view->text, "%.*s", (int)strcspn(names, " "), names);
    return true;
}

static struct field_view view_field(const struct field *field, uint64_t value)
{
    struct field_view view = {
        .name = field->name,
        .lsb = field->lsb,
        .width = field->width,
        .value = field_extract(field, value),
        .evidence = field->evidence,
    };
    if (name_value(field->values, &view))
        return view;
    if (field->encoding == AS_HALF)
        snprintf(view.text, sizeof view.text, "%g", fp16_to_float((uint16_t)view.value));
    else if (field->encoding == AS_FLOAT || field->encoding == AS_FLOAT_IN_HALF)
        snprintf(view.text, sizeof view.text, "%g", float_from_bits(view.value));
    else
        snprintf(view.text, sizeof view.text, field->encoding == AS_BITS ? "%#x" : "%u",
                 view.value);
    return view;
}

void task_walk(const struct chip *target, const struct task *task,
               void (*visit)(void *context, const struct register_view *view), void *context)
{
    const struct register_map *map = target->registers;
    struct task stored = *task;
    struct register_image image;
    map->to_registers(&stored);
    image_fill(map, &stored, map->register_count, &image);
    for (size_t i = 0; i < map->register_count; i++) {
        const struct reg *reg = &map->registers[i];
        if (!image.written[i])
            continue;
        struct register_view view = {
            .in_header = reg->in_header,
            .address = reg->address,
            .word = (uint32_t)image.values[i],
        };
        for (size_t j = 0; j < reg->field_count && j < MAX_REGISTER_FIELDS; j++)
            if (field_applies(reg->fields[j].only, task))
                view.fields[view.field_count++] = view_field(&reg->fields[j], image.values[i]);
        visit(context, &view);
    }
}
