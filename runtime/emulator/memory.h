/* The engine's address space: the buffers mapped into it, and which of their bytes hold a value. */
#ifndef EMULATOR_MEMORY_H
#define EMULATOR_MEMORY_H

#include "support/base.h"

enum { DEVICE_PAGE_BYTES = 16 * 1024 };

struct mapping {
    struct mapping *next; /* by rising address */
    uint32_t handle, address;
    uint8_t *memory;
    int64_t bytes; /* as asked for, in whole DMA lines: the rest of a page is out of bounds */

    /* Everything below `written_bytes` has been written; above it, a bit stands for a half.
     * Weights arrive in order, so their bits are never touched and take no memory. */
    int64_t written_bytes;
    uint64_t *written_halves;
    void *allocation;
};

struct address_space {
    struct mapping *first;
    int64_t window_bytes;
    uint32_t last_handle;
};

/* Maps zeroed memory. Returns 0, ENOSPC or ENOMEM. */
int space_map(struct address_space *space, int64_t bytes, struct mapping **mapping);
void space_unmap(struct address_space *space, struct mapping *mapping);
/* Both give NULL if there is none. An address may lie anywhere in a mapping's pages. */
struct mapping *space_by_handle(const struct address_space *space, uint32_t handle);
struct mapping *space_by_address(const struct address_space *space, uint32_t address);

/* The range must lie inside the mapping. */
void mapping_mark_written(struct mapping *mapping, int64_t offset, int64_t bytes);
bool mapping_is_written(const struct mapping *mapping, int64_t offset, int64_t bytes);

#endif
