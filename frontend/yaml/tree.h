/* A YAML document as a tree with a place on every item, its aliases and merge keys resolved. */
#ifndef FRONTEND_YAML_TREE_H
#define FRONTEND_YAML_TREE_H

#include "frontend/reader.h"

enum item_kind { ITEM_NULL, ITEM_SCALAR, ITEM_LIST, ITEM_MAP };

struct item {
    enum item_kind kind;
    bool quoted;
    bool has_anchor; /* on itself, or inside */
    struct loc loc;
    const char *text;    /* a scalar's or a null's; else "" */
    struct item **items; /* a map's are key, value, key, value; no key is repeated */
    size_t count;
    int64_t expanded_size; /* with every alias written out */
};

const struct item *yaml_tree_read(struct graph_reader *r, const char *path);
/* The value of a map's key; NULL if the key is absent or its value null. */
const struct item *item_get(const struct item *map, const char *key);

#endif
