/* Memory, and other resources, that are all released at once.
 *
 * Allocation never returns NULL. When memory runs out it unwinds to the innermost arena_try,
 * which every public entry point calls, so whatever must be released on the way (a descriptor,
 * a library's object) is registered with arena_defer. An arena belongs to one thread. */
#ifndef SUPPORT_ARENA_H
#define SUPPORT_ARENA_H

#include <stdarg.h>

#include "support/base.h"

struct arena;
struct diag;

/* NULL if there is no memory. */
struct arena *arena_create(void);
/* An arena that unwinds as its parent does, and ends with it unless destroyed before. */
struct arena *arena_child(struct arena *parent);
/* Runs the deferred calls, newest first, then frees everything. Accepts NULL. */
void arena_destroy(struct arena *arena);

/* Returns what `body` returns; or reports "out of memory" and returns false. */
bool arena_try(struct arena *arena, struct diag *diag, bool (*body)(void *), void *context);
_Noreturn void arena_exhausted(struct arena *arena);
void arena_defer(struct arena *arena, void (*release)(void *), void *resource);

/* Zeroed, and aligned for any type. */
void *arena_array(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

#define NEW(arena, type) ((type *)arena_array(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_array(arena, (size_t)(count), sizeof(type)))

/* Appends to an array that starts as NULL with a count of 0 and grows only this way. Growth
 * moves the array. `items` and `count` are evaluated more than once. */
#define PUSH(arena, items, count, ...)                                                             \
    do {                                                                                           \
        (items) = arena_grow(arena, items, (size_t)(count), sizeof(__typeof__(*(items))));         \
        (items)[count] = (__VA_ARGS__);                                                            \
        (count)++;                                                                                 \
    } while (0)
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));

#endif
