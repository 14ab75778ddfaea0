/* Packs a task's registers into masked packets, and unpacks them. */
#include "hw/masked/packets.h"

/* A packet is one word, then values. Its low bits give the first register; those that follow are
 * the next ones (dense, or relative to a slot) or the ones that a mask picks. */
enum {
    PACKET_ADDRESS_MASK = 0x7fff,
    PACKET_LIST_LSB = 15,
    PACKET_MAX_COUNT = 64,
    PACKET_MASK_SPAN = 16,
    PACKET_SLOT_AT = 23,
    PACKET_RELATIVE_AT = 29,
    PACKET_MASKED_AT = 31,
};

/* The registers that plain packets write, and the best way to cover each tail of that list. */
struct plain_list {
    size_t count;
    size_t indices[MAX_REGISTERS];
    uint32_t addresses[MAX_REGISTERS]; /* in words */
    size_t lengths[MAX_REGISTERS];
    bool dense[MAX_REGISTERS];
};

/* Apple's choice: the fewest packets, each taking all that it can; on a tie the dense one, unless
 * it would hold one register where a mask holds more. */
static void choose_packets(struct plain_list *list)
{
    size_t packets[MAX_REGISTERS + 1];
    size_t run = 0;
    packets[list->count] = 0;
    for (size_t i = list->count; i-- > 0;) {
        const uint32_t *at = &list->addresses[i];
        size_t left = list->count - i;
        run = left > 1 && at[1] == at[0] + 1 ? run + 1 : 1;
        size_t dense = run < PACKET_MAX_COUNT ? run : PACKET_MAX_COUNT;
        size_t masked = 1;
        while (masked < left && at[masked] > at[masked - 1] &&
               at[masked] - at[0] <= PACKET_MASK_SPAN)
            masked++;
        bool tie = packets[i + dense] == packets[i + masked];
        list->dense[i] = tie ? dense > 1 || masked == 1 : packets[i + dense] < packets[i + masked];
        list->lengths[i] = list->dense[i] ? dense : masked;
        packets[i] = 1 + packets[i + list->lengths[i]];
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
    choose_packets(list);
    for (size_t i = 0; i < list->count; i += list->lengths[i]) {
        uint32_t start = list->addresses[i];
        uint32_t mask = 0;
        size_t packet = count++;
        for (size_t j = i; j < i + list->lengths[i]; j++) {
            if (j > i && !list->dense[i])
                mask |= 1U << (list->addresses[j] - start - 1);
            count = pack_value(image, list->indices[j], words, count);
        }
        words[packet] = list->dense[i] ? (uint32_t)(list->lengths[i] - 1) << PACKET_LIST_LSB
                                       : mask << PACKET_LIST_LSB | 1U << PACKET_MASKED_AT;
        words[packet] |= start;
    }
    return count;
}

static bool is_relative(const struct register_map *map, const struct register_image *image,
                        size_t i)
{
    size_t low = map->registers[i].presence == WRITTEN_WITH_PREVIOUS ? i - 1 : i;
    return image->values[low] >> PACKET_BOUND_BIT & 1;
}

/* In the order of the table, but for those marked `bound_last`. */
static size_t pack_relative(const struct register_map *map, struct register_image *image,
                            uint32_t *words, size_t count)
{
    for (int last = 0; last < 2; last++) {
        for (size_t i = 0; i < map->register_count; i++) {
            const struct reg *reg = &map->registers[i];
            if (!image->written[i] || reg->bound_last != last || !is_relative(map, image, i))
                continue;
            uint32_t slot = (image->values[i] >> PACKET_SLOT_LSB) % (1U << PACKET_SLOT_WIDTH);
            if (reg->presence == WRITTEN_WITH_PREVIOUS)
                words[count - 2] += 1U << PACKET_LIST_LSB;
            else
                words[count++] =
                    1U << PACKET_RELATIVE_AT | slot << PACKET_SLOT_AT | reg->address / 4;
            count = pack_value(image, i, words, count);
        }
    }
    return count;
}

size_t masked_packets_pack(const struct register_map *map, struct register_image *image,
                           uint32_t *words, size_t count, size_t offset)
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

    /* Padding goes between the two kinds of packet. */
    size_t end = pack_relative(map, image, words, count);
    while (task_needs_padding(map, offset + 4 * end)) {
        words[count++] = map->padding.address / 4;
        words[count++] = map->padding.value;
        end = pack_relative(map, image, words, count);
    }
    return end;
}

static bool unpack_masked(struct unpacking *in, uint32_t packet, uint32_t start)
{
    if (!unpack_register(in, start, 0))
        return false;
    for (uint32_t i = 0; i < PACKET_MASK_SPAN; i++)
        if (packet >> (PACKET_LIST_LSB + i) & 1 && !unpack_register(in, start + 4 * (i + 1), 0))
            return false;
    return true;
}

bool masked_packets_unpack(struct unpacking *in, uint32_t packet)
{
    uint32_t start = (packet & PACKET_ADDRESS_MASK) * 4;
    if (packet >> PACKET_MASKED_AT)
        return unpack_masked(in, packet, start);
    if (unpack_padding(in, packet == start / 4 ? start : 0))
        return true;

    uint32_t more = (packet >> PACKET_LIST_LSB) % PACKET_MAX_COUNT;
    uint32_t explained = start / 4 | more << PACKET_LIST_LSB;
    uint64_t slot_bits = 0;
    if (packet >> PACKET_RELATIVE_AT & 1) {
        uint32_t slot = (packet >> PACKET_SLOT_AT) % (1U << PACKET_SLOT_WIDTH);
        explained |= 1U << PACKET_RELATIVE_AT | slot << PACKET_SLOT_AT;
        slot_bits = UINT64_C(1) << PACKET_BOUND_BIT | (uint64_t)slot << PACKET_SLOT_LSB;
    }
    if (packet != explained || (slot_bits && more > 1))
        return diag_error(in->diag, NULL, "task %zu: register 0x%04x: unknown packet 0x%08x",
                          in->task_index, start, packet);
    for (uint32_t i = 0; i <= more; i++)
        if (!unpack_register(in, start + 4 * i, i == 0 ? slot_bits : 0))
            return false;
    return true;
}
