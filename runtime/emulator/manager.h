/* The chip as its driver sees it: a block of registers, and memory behind an IOMMU. Offsets and
 * values are from the Linux driver (github.com/eiln/ane). A chip that no public driver runs is
 * given the same task manager. */
#ifndef EMULATOR_MANAGER_H
#define EMULATOR_MANAGER_H

#include "runtime/emulator/emulator.h"
#include "runtime/emulator/memory.h"

enum {
    MANAGER_ADDRESS = 0x20000,  /* of the first task */
    MANAGER_INFO = 0x20004,     /* (its words - 1) << 16 | the count of tasks */
    MANAGER_DOORBELL = 0x20008, /* queue << 8 | its priority */
    MANAGER_CONTROL = 0x2000c,
    MANAGER_EVENTS = 0x20014, /* for each line: a count, then the oldest event's four words */
    MANAGER_STATUS = 0x20054,
    MANAGER_EVENT_MASK = 0x20068,
    MANAGER_ACKNOWLEDGE = 0x2006c,
    MANAGER_LINE_MASK = 0x20070,

    CONTROL_QUEUES_ON = 0x1000,
    STATUS_IDLE = 1,
    ACKNOWLEDGE_EVENTS = 2,
    EVENT_LINES = 2,
    EVENT_LINE_BYTES = 0x14,
    EVENT_FINISHED = 0x05000000, /* | network << 16 | the last task */

    QUEUES = 0x21000,
    QUEUE_COUNT = 8,
    QUEUE_BYTES = 0x148,
    /* From the start of a queue. */
    QUEUE_STATUS = 0x00,
    QUEUE_PRIORITY = 0x10,
    QUEUE_SLOTS = 0x20,
    QUEUE_NETWORK = 0xa0, /* its number << 8 | 1 */
    QUEUE_SIZE = 0x130,
    QUEUE_ADDRESS = 0x134,
};

struct manager;

struct manager *manager_create(struct arena *arena, const struct emulator_options *options,
                               const struct address_space *space);

uint32_t manager_read(struct manager *manager, uint32_t offset);
/* A write to the doorbell runs the queue's tasks before it returns. If they finish, an event
 * follows on both lines. After a fault, which goes to `diag`, the chip is idle without one; after
 * tasks that would outlast the driver's patience it is not idle. */
void manager_write(struct manager *manager, uint32_t offset, uint32_t value, struct diag *diag);

/* As a power cycle: clears every register. */
void manager_reset(struct manager *manager);
/* Call before a mapping goes. */
void manager_forget(struct manager *manager, const struct mapping *mapping);

#endif
