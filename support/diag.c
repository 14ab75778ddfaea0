#include "support/diag.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "support/character.h"

enum { MESSAGE_BYTES = 8192, LONGEST_QUOTED_LINE = 240, MOST_CALLERS = 12 };

/* Fixed in size, so that running out of memory can be reported. */
struct message {
    char text[MESSAGE_BYTES];
    size_t length;
};

PRINTF_LIKE(2, 0) static void append_list(struct message *m, const char *format, va_list arguments)
{
    int added = vsnprintf(m->text + m->length, sizeof m->text - m->length, format, arguments);
    m->length = (size_t)min64((int64_t)m->length + max64(added, 0), MESSAGE_BYTES - 1);
}

PRINTF_LIKE(2, 3) static void append(struct message *m, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(m, format, arguments);
    va_end(arguments);
}

static void append_place(struct message *m, const struct loc *loc)
{
    if (!loc || !loc->file)
        return;
    append(m, "%s:", loc->file);
    if (loc->line)
        append(m, "%d:", loc->line);
    if (loc->line && loc->column)
        append(m, "%d:", loc->column);
    append(m, " ");
}

static void append_caret(struct message *m, const struct loc *loc)
{
    size_t length = strcspn(loc->line_text, "\r\n");
    if (length > LONGEST_QUOTED_LINE)
        return;
    append(m, "\n    %.*s\n    ", (int)length, loc->line_text);
    int column = 1; /* counts characters, not the bytes of UTF-8 */
    for (size_t i = 0; i < length && column < loc->column; i++) {
        if ((loc->line_text[i] & 0xc0) == 0x80)
            continue;
        append(m, "%c", loc->line_text[i] == '\t' ? '\t' : ' ');
        column++;
    }
    append(m, "^");
}

/* A name must not be able to drive the terminal, or to reverse the text around it. */
static void append_escaped(struct message *m, const char *text)
{
    for (size_t length; *text; text += length) {
        uint32_t code = 0;
        length = utf8_decode(text, &code);
        if (length == 0)
            code = (unsigned char)*text, length = 1; /* as a terminal for Latin-1 would take it */
        if (sets_direction(code))
            append(m, "\\u%04x", code);
        else if (is_control_character(code) && code >= 0x80)
            append(m, "\\x%02x", code);
        else if (is_control_character(code) && code != '\n' && code != '\t')
            append(m, "?");
        else
            append(m, "%.*s", (int)length, text);
    }
}

PRINTF_LIKE(4, 0)
static void report(struct diag *diag, enum severity severity, const struct loc *loc,
                   const char *format, va_list arguments)
{
    static const char *const names[] = {"error", "warning", "note"};
    if (!diag->sink)
        return;
    struct message m;
    m.length = 0;
    append_place(&m, loc);
    append(&m, "%s: ", names[severity]);
    append_list(&m, format, arguments);
    if (loc && loc->line_text)
        append_caret(&m, loc);
    for (int depth = 0; loc && loc->caller && depth < MOST_CALLERS; loc = loc->caller, depth++) {
        append(&m, "\n");
        append_place(&m, loc->caller);
        append(&m, "note: in '%s', called from here", loc->function ? loc->function : "?");
    }
    struct message safe;
    safe.length = 0;
    append_escaped(&safe, m.text);
    diag->sink(diag->context, severity, safe.text);
}

bool diag_error(struct diag *diag, const struct loc *loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag->errors++;
    report(diag, SEVERITY_ERROR, loc, format, arguments);
    va_end(arguments);
    return false;
}

void diag_warning(struct diag *diag, const struct loc *loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diag, SEVERITY_WARNING, loc, format, arguments);
    va_end(arguments);
}

void diag_note(struct diag *diag, const struct loc *loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diag, SEVERITY_NOTE, loc, format, arguments);
    va_end(arguments);
}

void diag_to_stream(void *stream, enum severity severity, const char *message)
{
    (void)severity;
    (void)fprintf(stream, "%s\n", message);
}
