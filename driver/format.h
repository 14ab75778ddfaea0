/* Numbers and users' names as they are printed in reports and dumps. Results are in the arena. */
#ifndef DRIVER_FORMAT_H
#define DRIVER_FORMAT_H

#include "support/arena.h"
#include "support/utf8.h"

/* "96.0 MiB" */
char *format_bytes(struct arena *arena, double bytes);
/* "1.72 ms" */
char *format_time(struct arena *arena, double microseconds);
/* "1 task", "2 tasks" */
char *format_count(struct arena *arena, int64_t count, const char *noun);

/* Like quote_plain, for a page or an attribute of one. */
char *quote_html(struct arena *arena, const char *name);

#endif
