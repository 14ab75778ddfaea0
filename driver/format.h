/* Numbers and users' names as they are printed in reports and dumps. Results are in the arena,
 * and do not depend on the locale. */
#ifndef DRIVER_FORMAT_H
#define DRIVER_FORMAT_H

#include "support/arena.h"

/* "12.50", with up to 6 decimals. */
char *format_fixed(struct arena *arena, double value, int decimals);
/* "96.0 MiB" */
char *format_bytes(struct arena *arena, double bytes);
/* "1.72 ms" */
char *format_time(struct arena *arena, double microseconds);
/* "1 task", "2 tasks" */
char *format_count(struct arena *arena, int64_t count, const char *noun);

/* Any bytes as text that stays text. What is not UTF-8 becomes U+FFFD. */
char *quote_plain(struct arena *arena, const char *name); /* control characters as \xNN */
char *quote_html(struct arena *arena, const char *name);  /* fit for an attribute too */
char *quote_json(struct arena *arena, const char *name);  /* with its quotation marks */

static inline const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

#endif
