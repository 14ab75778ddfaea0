#include "support/arena.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/diag.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ONE_BLOCK_EACH 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(ONE_BLOCK_EACH)
enum { BLOCK_BYTES = 0 }; /* so that the sanitizer sees the end of every allocation */
#else
enum { BLOCK_BYTES = 64 * 1024 };
#endif

struct block {
    struct block *next;
    max_align_t data[];
};

struct deferred {
    struct deferred *next;
    void (*release)(void *);
    void *resource;
};

struct arena {
    struct arena *parent;
    struct deferred *in_parent;
    struct block *blocks;
    char *free_start;
    size_t free_bytes;
    struct deferred *deferred;
    jmp_buf *unwind;
};

struct arena *arena_create(void)
{
    return calloc(1, sizeof(struct arena));
}

static void destroy_child(void *child)
{
    arena_destroy(child);
}

struct arena *arena_child(struct arena *parent)
{
    struct arena *child = arena_create();
    if (!child)
        arena_exhausted(parent);
    arena_defer(parent, destroy_child, child);
    child->parent = parent;
    child->in_parent = parent->deferred;
    return child;
}

void arena_destroy(struct arena *arena)
{
    if (!arena)
        return;
    if (arena->in_parent)
        arena->in_parent->resource = NULL;
    while (arena->deferred) {
        struct deferred *call = arena->deferred;
        arena->deferred = call->next;
        call->release(call->resource);
        free(call);
    }
    while (arena->blocks) {
        struct block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    free(arena);
}

bool arena_try(struct arena *arena, struct diag *diag, bool (*body)(void *), void *context)
{
    jmp_buf here;
    jmp_buf *outer = arena->unwind;
    if (setjmp(here)) {
        arena->unwind = outer;
        return diag_error(diag, NULL, "out of memory");
    }
    arena->unwind = &here;
    bool done = body(context);
    arena->unwind = outer;
    return done;
}

_Noreturn void arena_exhausted(struct arena *arena)
{
    for (; arena; arena = arena->parent)
        if (arena->unwind)
            longjmp(*arena->unwind, 1);
    abort(); /* an entry point without arena_try */
}

void arena_defer(struct arena *arena, void (*release)(void *), void *resource)
{
    struct deferred *call = malloc(sizeof *call);
    if (!call) {
        release(resource);
        arena_exhausted(arena);
    }
    *call = (struct deferred){arena->deferred, release, resource};
    arena->deferred = call;
}

static char *new_block(struct arena *arena, size_t bytes)
{
    struct block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        arena_exhausted(arena);
    block->next = arena->blocks;
    arena->blocks = block;
    return (char *)block->data;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        arena_exhausted(arena);
    if (bytes + 1 > BLOCK_BYTES / 4)
        return new_block(arena, bytes);

    bytes = (size_t)align_up(max64((int64_t)bytes, 1), _Alignof(max_align_t));
    if (bytes > arena->free_bytes) {
        arena->free_start = new_block(arena, BLOCK_BYTES);
        arena->free_bytes = BLOCK_BYTES;
    }
    char *memory = arena->free_start;
    arena->free_start += bytes;
    arena->free_bytes -= bytes;
    return memory;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_array(arena, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        arena_exhausted(arena);
    char *text = arena_array(arena, (size_t)length + 1, 1);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    /* The capacity is the least power of two that holds `count`. */
    if (count & (count - 1))
        return items;
    void *larger = arena_array(arena, count ? 2 * count : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}
