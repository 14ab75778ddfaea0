#include "support/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MOST_THREADS = 64 };

struct worker {
    struct pool *pool;
    pthread_t thread;
    int index;
};

/* `members` counts the threads inside a job in steps of MEMBER; OPEN says that more may join. A
 * job never waits for a thread that has not joined it, which may be asleep or not scheduled. */
enum { OPEN = 1, MEMBER = 2 };

/* Looks before a thread goes to sleep, a few hundred microseconds: waking one costs more than many
 * of the emulator's jobs. It yields between looks, so that a busy machine loses little. */
enum { PATIENCE = 1000 };

struct pool {
    struct worker workers[MOST_THREADS];
    int threads;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_int sleepers, members;
    _Atomic uint64_t job;
    atomic_bool closing;

    void (*work)(void *context, int64_t item, int thread);
    void *context;
    int64_t items;
    _Atomic int64_t next;
};

static void take_items(struct pool *pool, int thread)
{
    for (int64_t item; (item = atomic_fetch_add(&pool->next, 1)) < pool->items;)
        pool->work(pool->context, item, thread);
}

static bool has_news(struct pool *pool, uint64_t seen)
{
    return pool->job != seen;
}

static bool is_empty(struct pool *pool, uint64_t unused)
{
    (void)unused;
    return pool->members == 0;
}

static void await(struct pool *pool, bool (*ready)(struct pool *, uint64_t), uint64_t argument)
{
    for (int look = 0; look < PATIENCE; look++) {
        if (ready(pool, argument))
            return;
        sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!ready(pool, argument))
        pthread_cond_wait(&pool->changed, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void announce(struct pool *pool)
{
    if (pool->sleepers == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static bool join(struct pool *pool)
{
    for (int members = pool->members; members & OPEN;)
        if (atomic_compare_exchange_weak(&pool->members, &members, members + MEMBER))
            return true;
    return false;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    for (uint64_t seen = 0;;) {
        await(pool, has_news, seen);
        seen = pool->job;
        if (pool->closing)
            return NULL;
        if (!join(pool))
            continue;
        take_items(pool, worker->index);
        if (atomic_fetch_sub(&pool->members, MEMBER) == MEMBER)
            announce(pool);
    }
}

static void close_pool(void *resource)
{
    struct pool *pool = resource;
    pool->closing = true;
    pool->job++;
    announce(pool);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
}

struct pool *pool_create(struct arena *arena, int threads)
{
    struct pool *pool = NEW(arena, struct pool);
    *pool = (struct pool){
        .threads = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    arena_defer(arena, close_pool, pool);
    int64_t wanted = min64(threads > 0 ? threads : sysconf(_SC_NPROCESSORS_ONLN), MOST_THREADS);
    for (; pool->threads < wanted; pool->threads++) {
        struct worker *worker = &pool->workers[pool->threads];
        *worker = (struct worker){.pool = pool, .index = pool->threads};
        if (pthread_create(&worker->thread, NULL, serve, worker) != 0)
            break;
    }
    return pool;
}

int pool_threads(const struct pool *pool)
{
    return pool->threads;
}

void pool_run(struct pool *pool, int64_t items,
              void (*work)(void *context, int64_t item, int thread), void *context)
{
    pool->work = work;
    pool->context = context;
    pool->items = items;
    pool->next = 0;
    pool->members = OPEN;
    pool->job++;
    announce(pool);

    take_items(pool, 0);

    pool->members -= OPEN;
    await(pool, is_empty, 0);
}
