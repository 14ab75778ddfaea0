/* Growing text, tables of names, and suggestions for a misspelt one. */
#ifndef SUPPORT_TEXT_H
#define SUPPORT_TEXT_H

#include "support/arena.h"

/* Start from {.arena = arena}. `data` ends in a zero byte once anything was added. */
struct text {
    struct arena *arena;
    char *data;
    size_t length, capacity;
};

void text_append(struct text *text, const void *bytes, size_t size);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* A hash table from names, which it does not copy. Start from {.arena = arena}. */
struct names {
    struct arena *arena;
    struct name_entry {
        const char *name; /* NULL in a free entry */
        void *value;
    } * entries;
    size_t count, capacity;
};

void *names_get(const struct names *names, const char *name);
void names_set(struct names *names, const char *name, void *value);

/* Start from {.wanted = name}, offer each known name, then ask for the hint. */
struct suggestion {
    const char *wanted, *best;
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* "; did you mean 'x'?", or "" if nothing offered was close. */
const char *suggestion_hint(const struct suggestion *suggestion, struct arena *arena);

#endif
