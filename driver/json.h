/* What the JSON report and the JSON dump add to Jansson. */
#ifndef DRIVER_JSON_H
#define DRIVER_JSON_H

#include <jansson.h>

#include "support/arena.h"

/* A string of any bytes, in which what is not UTF-8 becomes U+FFFD; null for NULL. */
json_t *json_name(struct arena *arena, const char *bytes);
/* An integer if there are no decimals. */
json_t *json_rounded(double value, int decimals);

/* Both release `value`, and take NULL for Jansson's having run out of memory. The text is one line
 * of ASCII, so that a name stays text on a terminal. The second leaves out the outer brackets. */
const char *json_text(struct arena *arena, json_t *value);
const char *json_contents(struct arena *arena, json_t *value);

#endif
