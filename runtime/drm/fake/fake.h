/* What the faked driver's two halves share: fake_ane.c has the node and its buffers, and
 * firmware.c the calls of major version 2. */
#ifndef RUNTIME_DRM_FAKE_H
#define RUNTIME_DRM_FAKE_H

#include <string.h>

#include "runtime/abi_submit.h"

enum { FAKE_PAGE_BYTES = 16 * 1024, FAKE_DESCRIPTORS = 1024 };

struct fake_buffer {
    struct device_buffer inner; /* the emulator's copy */
    int64_t offset;             /* in the memory file, where no range is ever used again */
    int owner;                  /* the descriptor that allocated it */
};

static inline uint64_t fake_get(const uint8_t *bytes, size_t offset, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes + offset, size);
    return value;
}

static inline void fake_put(uint8_t *bytes, size_t offset, size_t size, uint64_t value)
{
    memcpy(bytes + offset, &value, size);
}

/* fake_ane.c. Calls that return int give 0 or an errno. */

long fake_setting(const char *name, long fallback);
/* NULL unless the handle is alive and belongs to `fd`. */
struct fake_buffer *fake_buffer_of(int fd, uint64_t handle);
int fake_read(void *to, uint64_t bytes, int64_t offset);
/* A buffer that only the emulator sees. It lasts until the node is closed. */
int fake_allocate_inner(int64_t bytes, struct device_buffer *buffer);
/* Runs on the emulator. `bound` has the caller's buffer for each slot, then the bootstrap. */
int fake_run(struct submission *submission, struct fake_buffer *const bound[SLOT_COUNT + 1]);

/* firmware.c */

int fake_firmware_call(int fd, unsigned long request, uint8_t *argument);
/* `fd` was closed. After the last, the table is reported and forgotten. */
void fake_firmware_close(int fd, bool last);

#endif
