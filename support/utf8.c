#include "support/utf8.h"

#include <errno.h>
#include <iconv.h>

#include "support/text.h"

struct utf8_conversion utf8_convert(struct arena *arena, const char *encoding, const char *bytes,
                                    size_t size)
{
    size_t room = size / 2 * 3; /* two bytes of UTF-16 become at most three */
    struct utf8_conversion result = {.text = NEW_ARRAY(arena, char, room + 1)};
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        result.error = ENOTSUP;
        return result;
    }
    char *in = (char *)bytes, *out = result.text;
    if (iconv(converter, &in, &size, &out, &room) == (size_t)-1)
        result.error = errno;
    (void)iconv_close(converter);
    result.length = (size_t)(out - result.text);
    *out = '\0';
    return result;
}

char *quote_plain(struct arena *arena, const char *bytes)
{
    struct text out = {.arena = arena};
    text_append(&out, "", 0);
    while (*bytes) {
        uint32_t code = 0;
        size_t length = utf8_decode(bytes, &code);
        if (length == 0)
            text_printf(&out, UTF8_REPLACEMENT);
        else if (is_control_character(code))
            text_printf(&out, "\\x%02x", code);
        else if (sets_direction(code))
            text_printf(&out, "\\u%04x", code);
        else
            text_append(&out, bytes, length);
        bytes += length ? length : 1;
    }
    return out.data;
}
