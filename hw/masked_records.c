/* Packs a task's registers into masked records, and unpacks them. */
#include "hw/masked_records.h"

/* A record is one word, then values. Its low bits give the first register; those that follow are
 * the next ones (dense, or relative to a slot) or the ones that a mask picks. */
enum {
    RECORD_ADDRESS_MASK = 0x7fff,
    RECORD_LIST_LSB = 15,
    RECORD_MAX_COUNT = 64,
    RECORD_MASK_SPAN = 16,
    RECORD_SLOT_AT = 23,
    RECORD_RELATIVE_AT = 29,
    RECORD_MASKED_AT = 31,
};

/* The registers that plain records write, and the best way to cover each tail of that list. */
struct plain_list {
    size_t count;
    size_t indices[MAX_REGISTERS];
    uint32_t addresses[MAX_REGISTERS]; /* in words */
    size_t lengths[MAX_REGISTERS];
    bool dense[MAX_REGISTERS];
};

/* Apple's choice: the fewest records, each taking all that it can; on a tie the dense one, unless
 * it would hold one register where a mask holds more. */
static void choose_records(struct plain_list *list)
{
    size_t records[MAX_REGISTERS + 1];
    size_t run = 0;
    records[list->count] = 0;
    for (size_t i = list->count; i-- > 0;) {
        const uint32_t *at = &list->addresses[i];
        size_t left = list->count - i;
        run = left > 1 && at[1] == at[0] + 1 ? run + 1 : 1;
        size_t dense = run < RECORD_MAX_COUNT ? run : RECORD_MAX_COUNT;
        size_t masked = 1;
        while (masked < left && at[masked] > at[masked - 1] &&
               at[masked] - at[0] <= RECORD_MASK_SPAN)
            masked++;
        bool tie = records[i + dense] == records[i + masked];
        list->dense[i] = tie ? dense > 1 || masked == 1 : records[i + dense] < records[i + masked];
        list->lengths[i] = list->dense[i] ? dense : masked;
        records[i] = 1 + records[i + list->lengths[i]];
    }
}

static size_t pack_value(struct register_image *image, size_t index, uint32_t *words, size_t count)
{
    image->positions[index] = count;
    words[count] = (uint32_t)image->values[index];
    return count + 1;
}

static size_t pack_plain(struct plain_list *list, struct register_image *image, uint32_t *words,
                         size_t count)
{
    choose_records(list);
    for (size_t i = 0; i < list->count; i += list->lengths[i]) {
        uint32_t start = list->addresses[i];
        uint32_t mask = 0;
        size_t record = count++;
        for (size_t j = i; j < i + list->lengths[i]; j++) {
            if (j > i && !list->dense[i])
                mask |= 1U << (list->addresses[j] - start - 1);
            count = pack_value(image, list->indices[j], words, count);
        }
        words[record] = list->dense[i] ? (uint32_t)(list->lengths[i] - 1) << RECORD_LIST_LSB
                                       : mask << RECORD_LIST_LSB | 1U << RECORD_MASKED_AT;
        words[record] |= start;
    }
    return count;
}

static bool is_relative(const struct register_map *map, const struct register_image *image,
                        size_t i)
{
    size_t low = map->registers[i].presence == WRITTEN_WITH_PREVIOUS ? i - 1 : i;
    return image->values[low] >> RECORD_BOUND_BIT & 1;
}

size_t masked_records_pack(const struct register_map *map, struct register_image *image,
                           uint32_t *words, size_t count)
{
    struct plain_list list;
    list.count = 0;
    for (size_t i = 0; i < map->register_count; i++) {
        if (map->registers[i].in_header || !image->written[i] || is_relative(map, image, i))
            continue;
        list.indices[list.count] = i;
        list.addresses[list.count++] = map->registers[i].address / 4;
    }
    count = pack_plain(&list, image, words, count);

    for (size_t i = 0; i < map->register_count; i++) {
        const struct reg *reg = &map->registers[i];
        if (!image->written[i] || !is_relative(map, image, i))
            continue;
        if (reg->presence == WRITTEN_WITH_PREVIOUS) {
            words[count - 2] += 1U << RECORD_LIST_LSB;
        } else {
            uint32_t slot = (image->values[i] >> RECORD_SLOT_LSB) % (1U << RECORD_SLOT_WIDTH);
            words[count++] = 1U << RECORD_RELATIVE_AT | slot << RECORD_SLOT_AT | reg->address / 4;
        }
        count = pack_value(image, i, words, count);
    }
    return count;
}

static bool unpack_masked(struct unpacking *in, uint32_t record, uint32_t start)
{
    if (!unpack_register(in, start, 0))
        return false;
    for (uint32_t i = 0; i < RECORD_MASK_SPAN; i++)
        if (record >> (RECORD_LIST_LSB + i) & 1 && !unpack_register(in, start + 4 * (i + 1), 0))
            return false;
    return true;
}

bool masked_records_unpack(struct unpacking *in, uint32_t record)
{
    uint32_t start = (record & RECORD_ADDRESS_MASK) * 4;
    if (record >> RECORD_MASKED_AT)
        return unpack_masked(in, record, start);

    uint32_t more = (record >> RECORD_LIST_LSB) % RECORD_MAX_COUNT;
    uint32_t explained = start / 4 | more << RECORD_LIST_LSB;
    uint64_t slot_bits = 0;
    if (record >> RECORD_RELATIVE_AT & 1) {
        uint32_t slot = (record >> RECORD_SLOT_AT) % (1U << RECORD_SLOT_WIDTH);
        explained |= 1U << RECORD_RELATIVE_AT | slot << RECORD_SLOT_AT;
        slot_bits = UINT64_C(1) << RECORD_BOUND_BIT | (uint64_t)slot << RECORD_SLOT_LSB;
    }
    if (record != explained || (slot_bits && more > 1))
        return diag_error(in->diag, NULL, "task %zu: register 0x%04x: unknown record 0x%08x",
                          in->task_index, start, record);
    for (uint32_t i = 0; i <= more; i++)
        if (!unpack_register(in, start + 4 * i, i == 0 ? slot_bits : 0))
            return false;
    return true;
}
