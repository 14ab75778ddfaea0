#include "driver/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/text.h"

/* printf's own decimal point follows the locale of whichever program has loaded the library. */
char *format_fixed(struct arena *arena, double value, int decimals)
{
    char *digits = arena_printf(arena, "%0*.0f", decimals + 1, fabs(value) * pow(10, decimals));
    int whole = (int)strlen(digits) - decimals;
    return arena_printf(arena, "%s%.*s%s%s", value < 0 ? "-" : "", whole, digits,
                        decimals > 0 ? "." : "", digits + whole);
}

static char *format_scaled(struct arena *arena, double value, double step,
                           const char *const units[3], int decimals)
{
    int unit = 0;
    for (; unit < 2 && value >= step; unit++)
        value /= step;
    decimals = value >= 100 ? 0 : value >= 10 ? 1 : decimals;
    return arena_printf(arena, "%s %s", format_fixed(arena, value, decimals), units[unit]);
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

/* The length of the character at `text`, or 0 if it is not well formed. */
static size_t utf8_decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] < 0x80 ? 1 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    if (length > 1 && (text[0] < 0xc0 || text[0] > 0xf4))
        return 0;
    *code = length == 1 ? text[0] : text[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* These reverse the text that follows a name, as well as the name. */
static bool sets_direction(uint32_t code)
{
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

enum quoting { QUOTE_PLAIN, QUOTE_HTML, QUOTE_JSON };

static char *quote(struct arena *arena, const char *name, enum quoting style)
{
    struct text out = {.arena = arena};
    text_append(&out, "\"", style == QUOTE_JSON);
    for (const unsigned char *at = (const unsigned char *)name; *at;) {
        uint32_t code = 0;
        size_t length = utf8_decode(at, &code);
        if (length == 0)
            text_printf(&out, "\xef\xbf\xbd");
        else if (code < 0x20 || (code >= 0x7f && code < 0xa0))
            text_printf(&out, style == QUOTE_JSON ? "\\u%04x" : "\\x%02x", code);
        else if (sets_direction(code))
            text_printf(&out, "\\u%04x", code);
        else if (style == QUOTE_JSON && (code == '"' || code == '\\'))
            text_printf(&out, "\\%c", *at);
        else if (style == QUOTE_HTML && strchr("<>&\"'", *at))
            text_printf(&out, "%s",
                        code == '<'   ? "&lt;"
                        : code == '>' ? "&gt;"
                        : code == '&' ? "&amp;"
                        : code == '"' ? "&quot;"
                                      : "&#39;");
        else
            text_append(&out, at, length);
        at += length ? length : 1;
    }
    text_append(&out, "\"", style == QUOTE_JSON);
    return out.data;
}

char *quote_plain(struct arena *arena, const char *name)
{
    return quote(arena, name, QUOTE_PLAIN);
}

char *quote_html(struct arena *arena, const char *name)
{
    return quote(arena, name, QUOTE_HTML);
}

char *quote_json(struct arena *arena, const char *name)
{
    return quote(arena, name, QUOTE_JSON);
}
