#include "driver/json.h"

#include <math.h>
#include <stdlib.h>

#include "support/text.h"
#include "support/utf8.h"

/* With no more digits than these, a rounded number is written as it was rounded. */
enum { EXACT_DIGITS = 15 };

json_t *json_name(struct arena *arena, const char *bytes)
{
    if (!bytes)
        return json_null();
    struct text valid = {.arena = arena};
    text_append(&valid, "", 0);
    while (*bytes) {
        uint32_t code = 0;
        size_t length = utf8_decode(bytes, &code);
        if (length > 0)
            text_append(&valid, bytes, length);
        else
            text_printf(&valid, UTF8_REPLACEMENT);
        bytes += length > 0 ? length : 1;
    }
    return json_string(valid.data);
}

json_t *json_rounded(double value, int decimals)
{
    double scale = pow(10, decimals);
    double rounded = nearbyint(value * scale) / scale;
    return decimals == 0 && fabs(rounded) < 0x1p63 ? json_integer((json_int_t)rounded)
                                                   : json_real(rounded);
}

static const char *dump(struct arena *arena, json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_ENSURE_ASCII |
                                       JSON_REAL_PRECISION(EXACT_DIGITS));
    json_decref(value);
    if (!text)
        arena_exhausted(arena);
    arena_defer(arena, free, text);
    return text;
}

const char *json_text(struct arena *arena, json_t *value)
{
    return dump(arena, value, 0);
}

const char *json_contents(struct arena *arena, json_t *value)
{
    return dump(arena, value, JSON_EMBED);
}
