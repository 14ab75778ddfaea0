/* Hash tables in an arena, from names or from addresses. Start from {.arena = arena}. */
#ifndef SUPPORT_MAP_H
#define SUPPORT_MAP_H

#include "support/arena.h"

struct map_entry {
    union { /* NULL in a free entry */
        const char *name;
        const void *address;
    };
    void *value;
};

/* Names are not copied. */
struct names {
    struct arena *arena;
    struct map_entry *entries;
    size_t count, capacity;
};

/* NULL for a name that was never set. */
void *names_get(const struct names *names, const char *name);
void names_set(struct names *names, const char *name, void *value);

/* Addresses differ from run to run, and so does the order of `entries`: let no output follow it. */
struct address_map {
    struct arena *arena;
    struct map_entry *entries;
    size_t count, capacity;
};

/* `address` is not NULL. */
void *address_map_get(const struct address_map *map, const void *address);
void address_map_set(struct address_map *map, const void *address, void *value);

#endif
