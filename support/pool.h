/* A fixed set of threads that share out the items of one job at a time. */
#ifndef SUPPORT_POOL_H
#define SUPPORT_POOL_H

#include "support/arena.h"

struct pool;

/* `threads` counts the caller; 0 means one for each processor. If threads cannot be started the
 * pool is smaller, down to the caller alone. It ends with the arena. */
struct pool *pool_create(struct arena *arena, int threads);
int pool_threads(const struct pool *pool);

/* Calls `work` once for each item, in rising order of start, and returns when all are done.
 * `thread` is below pool_threads. `work` must not allocate from an arena. */
void pool_run(struct pool *pool, int64_t items,
              void (*work)(void *context, int64_t item, int thread), void *context);

#endif
