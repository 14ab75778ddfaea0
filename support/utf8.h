/* UTF-8: decoding it, getting it from wider encodings, and making any bytes safe to print. */
#ifndef SUPPORT_UTF8_H
#define SUPPORT_UTF8_H

#include "support/arena.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

/* The length of the character at `text`, or 0 if it is not well formed. Reads nothing past a zero
 * byte, which is a character like any other. */
size_t utf8_decode(const char *text, uint32_t *code);

struct utf8_conversion {
    char *text; /* followed by a zero byte */
    size_t length;
    /* 0; ENOTSUP if the system lacks the encoding; or another errno, if the bytes are not in it and
     * `text` is only what came before the fault. */
    int error;
};

/* From "UTF-16LE", or another of iconv's names for UTF-16 or UTF-32. */
struct utf8_conversion utf8_convert(struct arena *arena, const char *encoding, const char *bytes,
                                    size_t size);

bool is_control_character(uint32_t code);
/* Such a character reverses the text that follows a name, as well as the name. */
bool sets_direction(uint32_t code);

/* Any bytes as text that stays text on a terminal. Control characters become \xNN, those that set
 * the direction of writing \uNNNN, and what is not UTF-8 becomes U+FFFD. */
char *quote_plain(struct arena *arena, const char *bytes);

#endif
