/* JSON through Jansson, as Python writes it and people edit it. */
#ifndef FRONTEND_JSON_H
#define FRONTEND_JSON_H

#include <jansson.h>

#include "frontend/reader.h"

struct document {
    const char *path;
    const char *text;
    json_t *root; /* an object, in which every number is a real */
};

/* A key in a document, and the keys that lead to it. */
struct setting {
    const struct setting *parent;
    const char *key;
};

/* Both keep the document until `arena` ends. Infinity and NaN become strings; comments and
 * trailing commas are passed over. `what` names text that is only a part of its file. */
bool document_parse(struct graph_reader *r, struct arena *arena, struct document *document,
                    const char *what);
bool document_read(struct graph_reader *r, struct arena *arena, const char *path,
                   const struct loc *loc, struct document *document);

struct loc document_place(const struct document *document, const struct setting *setting);

/* A string, or the name of a number that is not finite; otherwise NULL. */
const char *json_to_text(const json_t *value);
/* A finite number, or a string that spells one. */
bool json_to_number(const json_t *value, double *number);
bool json_to_integer(const json_t *value, int64_t *integer);

#endif
