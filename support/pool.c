#include "support/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MOST_THREADS = 64 };

struct worker {
    struct pool *pool;
    pthread_t thread;
    int index;
};

struct pool {
    struct worker workers[MOST_THREADS];
    int threads;
    pthread_mutex_t lock;
    pthread_cond_t started, finished;
    uint64_t job;
    int busy;
    bool closing;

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

static void *serve(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    for (uint64_t seen = 0;; seen++) {
        while (pool->job == seen && !pool->closing)
            pthread_cond_wait(&pool->started, &pool->lock);
        if (pool->closing)
            break;
        pthread_mutex_unlock(&pool->lock);
        take_items(pool, worker->index);
        pthread_mutex_lock(&pool->lock);
        if (--pool->busy == 0)
            pthread_cond_signal(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void close_pool(void *resource)
{
    struct pool *pool = resource;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->started);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->started);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
}

struct pool *pool_create(struct arena *arena, int threads)
{
    struct pool *pool = NEW(arena, struct pool);
    *pool = (struct pool){.threads = 1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .started = PTHREAD_COND_INITIALIZER,
                          .finished = PTHREAD_COND_INITIALIZER};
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
    pthread_mutex_lock(&pool->lock);
    pool->work = work;
    pool->context = context;
    pool->items = items;
    pool->next = 0;
    pool->busy = pool->threads - 1;
    pool->job++;
    pthread_cond_broadcast(&pool->started);
    pthread_mutex_unlock(&pool->lock);

    take_items(pool, 0);

    pthread_mutex_lock(&pool->lock);
    while (pool->busy)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
