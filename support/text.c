#include "support/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static char *extend(struct text *text, size_t size)
{
    if (text->length + size >= text->capacity) {
        text->capacity = 2 * text->capacity + size + 64;
        char *larger = NEW_ARRAY(text->arena, char, text->capacity);
        text->data = text->length ? memcpy(larger, text->data, text->length) : larger;
    }
    text->length += size;
    text->data[text->length] = '\0';
    return text->data + text->length - size;
}

void text_append(struct text *text, const void *bytes, size_t size)
{
    char *end = extend(text, size);
    if (size)
        memcpy(end, bytes, size);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)max64(vsnprintf(NULL, 0, format, arguments), 0);
    va_end(arguments);
    char *end = extend(text, size);
    va_start(arguments, format);
    (void)vsnprintf(end, size + 1, format, arguments);
    va_end(arguments);
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

enum { LONGEST_COMPARED = 127 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the letter case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        const int *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            int64_t best = min64(min64(above[j], row[j - 1]) + 1,
                                 above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = min64(best, two_above[j - 2] + 1);
            row[j] = (int)best;
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    int wanted_length = (int)strnlen(suggestion->wanted, LONGEST_COMPARED + 1);
    int length = (int)strnlen(candidate, LONGEST_COMPARED + 1);
    /* One slip in four letters. Shorter words differ by one too easily, so they must begin alike.
     */
    int allowed = (int)min64(max64(length, wanted_length) / 4, 4);
    if (allowed == 0)
        allowed = same_letter(*suggestion->wanted, *candidate);
    if (max64(length, wanted_length) > LONGEST_COMPARED || length > wanted_length + allowed ||
        wanted_length > length + allowed)
        return;
    int distance = edit_distance(suggestion->wanted, wanted_length, candidate, length);
    if (distance > allowed || distance >= max64(length, wanted_length))
        return;
    if (!suggestion->best || distance < suggestion->distance ||
        (distance == suggestion->distance && strcmp(candidate, suggestion->best) < 0)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_hint(const struct suggestion *suggestion, struct arena *arena)
{
    return suggestion->best ? arena_printf(arena, "; did you mean '%s'?", suggestion->best) : "";
}
