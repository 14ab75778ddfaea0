/* UTF-8: getting it from wider encodings, and making any bytes safe to print. */
#ifndef SUPPORT_UTF8_H
#define SUPPORT_UTF8_H

#include "support/arena.h"
#include "support/character.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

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

/* Any bytes as text that stays text on a terminal. Control characters become \xNN, those that set
 * the direction of writing \uNNNN, and what is not UTF-8 becomes U+FFFD. */
char *quote_plain(struct arena *arena, const char *bytes);

#endif
