/* Open addressing, in a table that is at most half full and whose size is a power of two. */
#include "support/map.h"

#include <string.h>

enum key_kind { BY_NAME, BY_ADDRESS };

static uint64_t hash_key(enum key_kind kind, const void *key)
{
    if (kind == BY_ADDRESS)
        return random_next(&(uint64_t){(uintptr_t)key});
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (const unsigned char *c = key; *c; c++)
        hash = (hash ^ *c) * UINT64_C(0x100000001b3);
    return hash ^ hash >> 32;
}

/* The key's entry, or the free one where it belongs. */
static struct map_entry *find_entry(struct map_entry *entries, size_t capacity, enum key_kind kind,
                                    const void *key)
{
    for (uint64_t hash = hash_key(kind, key);; hash++) {
        struct map_entry *entry = &entries[hash & (capacity - 1)];
        if (!entry->address || entry->address == key ||
            (kind == BY_NAME && strcmp(entry->name, key) == 0))
            return entry;
    }
}

static struct map_entry *grow(struct arena *arena, const struct map_entry *old, size_t *capacity,
                              enum key_kind kind)
{
    size_t old_capacity = *capacity;
    *capacity = old_capacity ? 2 * old_capacity : 8;
    struct map_entry *entries = NEW_ARRAY(arena, struct map_entry, *capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].address)
            *find_entry(entries, *capacity, kind, old[i].address) = old[i];
    return entries;
}

void *names_get(const struct names *names, const char *name)
{
    return names->count ? find_entry(names->entries, names->capacity, BY_NAME, name)->value : NULL;
}

void names_set(struct names *names, const char *name, void *value)
{
    if (2 * names->count >= names->capacity)
        names->entries = grow(names->arena, names->entries, &names->capacity, BY_NAME);
    struct map_entry *entry = find_entry(names->entries, names->capacity, BY_NAME, name);
    names->count += !entry->name;
    *entry = (struct map_entry){.name = name, .value = value};
}

void *address_map_get(const struct address_map *map, const void *address)
{
    return map->count ? find_entry(map->entries, map->capacity, BY_ADDRESS, address)->value : NULL;
}

void address_map_set(struct address_map *map, const void *address, void *value)
{
    if (2 * map->count >= map->capacity)
        map->entries = grow(map->arena, map->entries, &map->capacity, BY_ADDRESS);
    struct map_entry *entry = find_entry(map->entries, map->capacity, BY_ADDRESS, address);
    map->count += !entry->address;
    *entry = (struct map_entry){.address = address, .value = value};
}
