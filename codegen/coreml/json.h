/* Jansson's values and their text, in an arena. Every string given to Jansson here is ASCII, so a
 * NULL from it can only mean that memory ran out. */
#ifndef CODEGEN_COREML_JSON_H
#define CODEGEN_COREML_JSON_H

#include <jansson.h>

#include "support/arena.h"

/* Gives the caller's reference to the arena, and returns `value`. */
json_t *coreml_json_keep(struct arena *arena, json_t *value);
/* The same, but returns its text. `flags` are json_dumps's. */
const char *coreml_json_text(struct arena *arena, json_t *value, size_t flags);
/* A new array, or NULL. */
json_t *coreml_json_list(const int64_t *values, size_t count);

#endif
