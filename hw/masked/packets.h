/* The form of stream that the later chips share, for a register map's `pack` and `unpack_packet`:
 * a packet writes a run of registers, those that a mask picks, or an address relative to a slot. */
#ifndef HW_MASKED_PACKETS_H
#define HW_MASKED_PACKETS_H

#include "hw/fields.h"

size_t masked_packets_pack(const struct register_map *map, struct register_image *image,
                           uint32_t *words, size_t count, size_t offset);
bool masked_packets_unpack(struct unpacking *in, uint32_t packet);

#endif
