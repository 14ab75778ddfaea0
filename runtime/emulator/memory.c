#include "runtime/emulator/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "hw/chip.h"
#include "runtime/emulator/loops.h"

static int64_t mapping_end(const struct mapping *mapping)
{
    return mapping->address + align_up(mapping->bytes, DEVICE_PAGE_BYTES);
}

static void free_mapping(struct mapping *mapping)
{
    free(mapping->allocation);
    free(mapping->written_halves);
    free(mapping);
}

static struct mapping *new_mapping(int64_t bytes)
{
    struct mapping *mapping = calloc(1, sizeof *mapping);
    if (!mapping)
        return NULL;
    mapping->bytes = align_up(bytes, DMA_ALIGNMENT);
    mapping->allocation = calloc(1, (size_t)mapping->bytes + DMA_ALIGNMENT + OVERREAD_BYTES);
    mapping->written_halves = calloc((size_t)ceil_div(mapping->bytes, 128), sizeof(uint64_t));
    if (!mapping->allocation || !mapping->written_halves) {
        free_mapping(mapping);
        return NULL;
    }
    mapping->memory = mapping->allocation;
    mapping->memory += -(uintptr_t)mapping->memory % DMA_ALIGNMENT;
    return mapping;
}

int space_map(struct address_space *space, int64_t bytes, struct mapping **mapping)
{
    if (bytes > space->window_bytes)
        return ENOSPC;
    int64_t span = align_up(bytes, DEVICE_PAGE_BYTES);
    int64_t address = DEVICE_PAGE_BYTES; /* so that address 0 means no buffer */
    struct mapping **link = &space->first;
    for (; *link && (*link)->address < address + span; link = &(*link)->next)
        address = mapping_end(*link);
    if (address + span > DEVICE_PAGE_BYTES + space->window_bytes)
        return ENOSPC;

    struct mapping *made = new_mapping(bytes);
    if (!made)
        return ENOMEM;
    made->address = (uint32_t)address;
    do
        space->last_handle++;
    while (space->last_handle == 0 || space_by_handle(space, space->last_handle));
    made->handle = space->last_handle;
    made->next = *link;
    *mapping = *link = made;
    return 0;
}

void space_unmap(struct address_space *space, struct mapping *mapping)
{
    struct mapping **link = &space->first;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    free_mapping(mapping);
}

struct mapping *space_by_handle(const struct address_space *space, uint32_t handle)
{
    struct mapping *mapping = space->first;
    while (mapping && mapping->handle != handle)
        mapping = mapping->next;
    return mapping;
}

struct mapping *space_by_address(const struct address_space *space, uint32_t address)
{
    struct mapping *mapping = space->first;
    while (mapping && mapping_end(mapping) <= address)
        mapping = mapping->next;
    return mapping && mapping->address <= address ? mapping : NULL;
}

/* The bits of `word` that stand for halves from `first` up to `end`. */
static uint64_t word_mask(int64_t word, int64_t first, int64_t end)
{
    int64_t low = max64(first - 64 * word, 0);
    int64_t high = min64(end - 64 * word, 64);
    return UINT64_MAX >> (64 - high) & UINT64_MAX << low;
}

void mapping_mark_written(struct mapping *mapping, int64_t offset, int64_t bytes)
{
    if (offset <= mapping->written_bytes) {
        mapping->written_bytes = max64(mapping->written_bytes, offset + bytes);
        return;
    }
    int64_t first = offset / 2;
    int64_t end = ceil_div(offset + bytes, 2);
    for (int64_t word = first / 64; 64 * word < end; word++)
        mapping->written_halves[word] |= word_mask(word, first, end);
}

bool mapping_is_written(const struct mapping *mapping, int64_t offset, int64_t bytes)
{
    if (offset + bytes <= mapping->written_bytes)
        return true;
    int64_t first = max64(offset, mapping->written_bytes) / 2;
    int64_t end = ceil_div(offset + bytes, 2);
    for (int64_t word = first / 64; 64 * word < end; word++)
        if (~mapping->written_halves[word] & word_mask(word, first, end))
            return false;
    return true;
}
