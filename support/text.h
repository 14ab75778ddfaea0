/* Growing text, and suggestions for a misspelt one. */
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

/* In any letter case. */
bool ends_with(const char *text, const char *suffix);

/* Start from {.wanted = name}, offer each known name, then ask for the hint. */
struct suggestion {
    const char *wanted, *best;
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* "; did you mean 'x'?", or "" if nothing offered was close. */
const char *suggestion_hint(const struct suggestion *suggestion, struct arena *arena);

#endif
