/* Builds the tree from libyaml's events. An alias shares its anchor's item, and is charged its
 * whole size, so that walking the tree takes bounded time. */
#include "frontend/yaml/tree.h"

#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "support/text_file.h"

enum { MAX_ITEMS = 1500000, TEXT_BYTES_PER_ITEM = 16 };

struct loader {
    struct graph_reader *r;
    const char *path, *text;
    yaml_parser_t parser;
    yaml_event_t event;
    const char *line_text; /* of line number `line`, counted from 0 */
    size_t line;
    struct names anchors;
    int64_t size;
};

static void release(void *loader)
{
    struct loader *l = loader;
    yaml_event_delete(&l->event);
    yaml_parser_delete(&l->parser);
}

static struct loc place(struct loader *l, yaml_mark_t mark)
{
    for (const char *end; l->line < mark.line && (end = strchr(l->line_text, '\n')); l->line++)
        l->line_text = end + 1;
    return (struct loc){.file = l->path,
                        .line = (int)mark.line + 1,
                        .column = (int)mark.column + 1,
                        .line_text = l->line == mark.line ? l->line_text : NULL};
}

static bool next_event(struct loader *l)
{
    const yaml_parser_t *parser = &l->parser;
    yaml_event_delete(&l->event);
    if (yaml_parser_parse(&l->parser, &l->event))
        return true;
    if (parser->error == YAML_MEMORY_ERROR)
        arena_exhausted(l->r->arena);
    struct loc loc = parser->error == YAML_READER_ERROR
                         ? text_place(l->path, l->text, l->text + parser->problem_offset)
                         : place(l, parser->problem_mark);
    if (loc.line_text && loc.line_text[strspn(loc.line_text, " ")] == '\t')
        return diag_error(l->r->diag, &loc, "YAML must be indented with spaces, not tabs");
    if (!parser->context)
        return diag_error(l->r->diag, &loc, "not valid YAML: %s", parser->problem);
    return diag_error(l->r->diag, &loc, "not valid YAML: %s, %s from line %zu", parser->problem,
                      parser->context, parser->context_mark.line + 1);
}

static bool charge(struct loader *l, int64_t size, const struct loc *loc)
{
    l->size += size;
    return l->size <= MAX_ITEMS ||
           diag_error(l->r->diag, loc,
                      "with its aliases expanded, the file has more than the limit of %d items",
                      MAX_ITEMS);
}

static bool is_merge_key(const struct item *key)
{
    return !key->quoted && strcmp(key->text, "<<") == 0;
}

/* Adds the keys of `from` that the map does not have yet. */
static bool merge(struct loader *l, struct item *map, struct names *keys, const struct item *from)
{
    if (from->kind != ITEM_MAP)
        return diag_error(l->r->diag, &from->loc, "'<<' takes a mapping, or a list of them");
    for (size_t i = 0; i < from->count; i += 2) {
        if (names_get(keys, from->items[i]->text))
            continue;
        names_set(keys, from->items[i]->text, from->items[i]);
        PUSH(l->r->arena, map->items, map->count, from->items[i]);
        PUSH(l->r->arena, map->items, map->count, from->items[i + 1]);
    }
    return true;
}

static bool finish_map(struct loader *l, struct item *map)
{
    struct names keys = {.arena = l->r->arena};
    const struct item *merged = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i += 2) {
        struct item *key = map->items[i];
        if (key->kind == ITEM_LIST || key->kind == ITEM_MAP)
            return diag_error(l->r->diag, &key->loc, "a key must be a name");
        const struct item *first = names_get(&keys, key->text);
        if (first)
            return diag_error(l->r->diag, &key->loc, "key '%s' is repeated; it is also on line %d",
                              key->text, first->loc.line);
        names_set(&keys, key->text, key);
        if (is_merge_key(key)) {
            merged = map->items[i + 1];
            continue;
        }
        map->items[kept++] = key;
        map->items[kept++] = map->items[i + 1];
    }
    map->count = kept;
    if (!merged || merged->kind != ITEM_LIST)
        return !merged || merge(l, map, &keys, merged);
    for (size_t i = 0; i < merged->count; i++)
        if (!merge(l, map, &keys, merged->items[i]))
            return false;
    return true;
}

static bool read_scalar(struct loader *l, struct item *item)
{
    const char *text = (const char *)l->event.data.scalar.value;
    size_t length = l->event.data.scalar.length;
    if (strlen(text) != length)
        return diag_error(l->r->diag, &item->loc, "a string cannot hold a zero byte");
    item->text = arena_strdup(l->r->arena, text);
    item->quoted = l->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    bool spells_null = !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
    item->kind = spells_null && !item->quoted ? ITEM_NULL : ITEM_SCALAR;
    return charge(l, (int64_t)length / TEXT_BYTES_PER_ITEM, &item->loc);
}

static struct item *read_item(struct loader *l, int depth);

static bool read_collection(struct loader *l, struct item *item, int depth)
{
    if (depth >= MAX_NESTING)
        return diag_error(l->r->diag, &item->loc, "nesting is deeper than the limit of %d",
                          MAX_NESTING);
    item->kind = l->event.type == YAML_MAPPING_START_EVENT ? ITEM_MAP : ITEM_LIST;
    while (next_event(l)) {
        if (l->event.type == YAML_MAPPING_END_EVENT || l->event.type == YAML_SEQUENCE_END_EVENT)
            return item->kind == ITEM_LIST || finish_map(l, item);
        struct item *child = read_item(l, depth + 1);
        if (!child)
            break;
        item->has_anchor |= child->has_anchor;
        PUSH(l->r->arena, item->items, item->count, child);
    }
    return false;
}

static bool read_alias(struct loader *l, struct item *item)
{
    const char *name = (const char *)l->event.data.alias.anchor;
    const struct item *original = names_get(&l->anchors, name);
    if (!original)
        return diag_error(l->r->diag, &item->loc, "alias '*%s' has no anchor before it", name);
    if (!original->expanded_size)
        return diag_error(l->r->diag, &item->loc, "alias '*%s' is inside its own anchor: a cycle",
                          name);
    struct loc loc = item->loc;
    *item = *original;
    item->loc = loc;
    item->has_anchor = false;
    return charge(l, original->expanded_size, &loc);
}

/* The item that starts with the current event. */
static struct item *read_item(struct loader *l, int depth)
{
    const yaml_event_t *event = &l->event;
    struct item *item = NEW(l->r->arena, struct item);
    *item = (struct item){.loc = place(l, event->start_mark), .text = ""};
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(l, item) ? item : NULL;

    const yaml_char_t *anchor = event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                                : event->type == YAML_MAPPING_START_EVENT
                                    ? event->data.mapping_start.anchor
                                    : event->data.sequence_start.anchor;
    item->has_anchor = anchor;
    if (anchor)
        names_set(&l->anchors, arena_strdup(l->r->arena, (const char *)anchor), item);
    int64_t size_before = l->size;
    if (!charge(l, 1, &item->loc) ||
        !(event->type == YAML_SCALAR_EVENT ? read_scalar(l, item)
                                           : read_collection(l, item, depth)))
        return NULL;
    item->expanded_size = l->size - size_before;
    return item;
}

/* libyaml compares each %TAG directive with all those before it. */
static bool has_few_directives(struct loader *l)
{
    enum { MAX_DIRECTIVES = 64 };
    int count = 0;
    for (const char *at = l->text; (at = strchr(at, '%')); at++)
        if (strncmp(at, "%TAG", 4) == 0 && ++count > MAX_DIRECTIVES)
            return diag_error(l->r->diag, IN_FILE(l->path), "more than the limit of %d directives",
                              MAX_DIRECTIVES);
    return true;
}

const struct item *yaml_tree_read(struct graph_reader *r, const char *path)
{
    struct loader *l = NEW(r->arena, struct loader);
    *l = (struct loader){.r = r, .path = path, .anchors.arena = r->arena};
    l->line_text = l->text = reader_text(r, r->arena, path, MAX_TEXT_BYTES, NULL);
    if (!l->text || !has_few_directives(l))
        return NULL;
    if (!yaml_parser_initialize(&l->parser))
        arena_exhausted(r->arena);
    arena_defer(r->arena, release, l);
    yaml_parser_set_input_string(&l->parser, (const unsigned char *)l->text, strlen(l->text));

    const struct item *root = NULL;
    while (next_event(l)) {
        if (l->event.type == YAML_STREAM_END_EVENT) {
            if (!root)
                diag_error(r->diag, IN_FILE(path), "the file is empty");
            return root;
        }
        if (l->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct item *document = next_event(l) ? read_item(l, 0) : NULL;
        if (!document)
            break;
        if (document->kind != ITEM_NULL && root) {
            diag_error(r->diag, &document->loc, "a second document; a file holds one model");
            break;
        }
        root = document->kind == ITEM_NULL ? root : document;
    }
    return NULL;
}

const struct item *item_get(const struct item *map, const char *key)
{
    for (size_t i = 0; i < map->count; i += 2)
        if (strcmp(map->items[i]->text, key) == 0)
            return map->items[i + 1]->kind == ITEM_NULL ? NULL : map->items[i + 1];
    return NULL;
}
