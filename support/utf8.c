#include "support/utf8.h"

#include <errno.h>
#include <iconv.h>

#include "support/text.h"

size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000}; /* by length */
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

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

bool is_control_character(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

bool sets_direction(uint32_t code)
{
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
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
