#include "driver/format.h"

#include <inttypes.h>
#include <string.h>

#include "support/text.h"

static char *format_scaled(struct arena *arena, double value, double step,
                           const char *const units[3], int decimals)
{
    int unit = 0;
    for (; unit < 2 && value >= step; unit++)
        value /= step;
    decimals = value >= 100 ? 0 : value >= 10 ? 1 : decimals;
    return arena_printf(arena, "%.*f %s", decimals, value, units[unit]);
}

char *format_bytes(struct arena *arena, double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    if (bytes < KIB)
        return format_count(arena, (int64_t)bytes, "byte");
    return format_scaled(arena, bytes / KIB, KIB, units, 2);
}

char *format_time(struct arena *arena, double microseconds)
{
    static const char *const units[] = {"us", "ms", "s"};
    return format_scaled(arena, microseconds, 1000, units, 2);
}

char *format_count(struct arena *arena, int64_t count, const char *noun)
{
    return arena_printf(arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

char *quote_html(struct arena *arena, const char *name)
{
    static const char special[] = "<>&\"'";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
    struct text out = {.arena = arena};
    text_append(&out, "", 0);
    for (const char *c = quote_plain(arena, name); *c; c++) {
        const char *found = strchr(special, *c);
        if (found)
            text_printf(&out, "%s", entities[found - special]);
        else
            text_append(&out, c, 1);
    }
    return out.data;
}
