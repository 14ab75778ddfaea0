#include "codegen/coreml/json.h"

#include <stdlib.h>

static void release(void *value)
{
    json_decref(value);
}

json_t *coreml_json_keep(struct arena *arena, json_t *value)
{
    if (!value)
        arena_exhausted(arena);
    arena_defer(arena, release, value);
    return value;
}

const char *coreml_json_text(struct arena *arena, json_t *value, size_t flags)
{
    char *text = json_dumps(coreml_json_keep(arena, value), flags);
    if (!text)
        arena_exhausted(arena);
    arena_defer(arena, free, text);
    return text;
}

json_t *coreml_json_list(const int64_t *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(list, json_integer(values[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
