/* What the tasks of a program touch, in L2 and in memory, for finding two that touch the same
 * bytes. Tasks are numbered from 1 here, so that 0 can mean none. */
#ifndef HW_HISTORY_H
#define HW_HISTORY_H

#include "hw/access.h"
#include "support/arena.h"

enum access_kind {
    ACCESS_L2_READ = 1 << 0,   /* a source that is there already */
    ACCESS_L2_FETCH = 1 << 1,  /* one that streams through */
    ACCESS_L2_KEEP = 1 << 2,   /* one that is fetched, and stays */
    ACCESS_L2_RESULT = 1 << 3, /* a result that only stays */
    ACCESS_L2_DRAIN = 1 << 4,  /* one that goes on to memory */
    ACCESS_TILE_READ = 1 << 5,
    ACCESS_KERNEL_READ = 1 << 6,
    ACCESS_WRITE = 1 << 7,

    ACCESS_L2_SOURCES = ACCESS_L2_READ | ACCESS_L2_FETCH | ACCESS_L2_KEEP,
    ACCESS_L2_RESULTS = ACCESS_L2_RESULT | ACCESS_L2_DRAIN,
};

/* A task's accesses: its ports in L2, the same in memory, and its weights. */
enum { IN_L2 = 0, IN_MEMORY = PORT_COUNT, OF_KERNEL = 2 * PORT_COUNT, TASK_ACCESSES };

/* The tasks must have passed tasks_check. */
struct history *history_create(struct arena *arena, const struct chip *target,
                               const struct task *tasks, size_t count);

struct history_query {
    uint32_t number;
    int access; /* of that task, such as IN_MEMORY + PORT_RESULT */
    unsigned kinds;
    enum engine engine;
    uint32_t after, before; /* both are left out */
};

/* The newest task of the engine, between those two, with an access of one of the kinds that shares
 * bytes with the given one; or 0. Like regions_overlap, it says yes rather than search for long. */
uint32_t history_find(const struct history *history, struct history_query query);

#endif
