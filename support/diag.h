/* Errors and warnings, with their place in the user's file. */
#ifndef SUPPORT_DIAG_H
#define SUPPORT_DIAG_H

#include "support/base.h"

struct loc {
    const char *file;
    int line, column;         /* from 1; 0 where there is none */
    const char *line_text;    /* the start of that line, shown with a caret; may be NULL */
    const char *function;     /* the function that the place is in, if `caller` is set */
    const struct loc *caller; /* the call that led here */
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };

struct diag {
    /* Gets each whole message, without a final newline. NULL discards them. */
    void (*sink)(void *context, enum severity severity, const char *message);
    void *context;
    int errors;
};

/* Reports "file:line:column: error: ...". `loc` may be NULL. Returns false, so that a failing
 * function can return the call. One thread at a time. */
bool diag_error(struct diag *diag, const struct loc *loc, const char *format, ...)
    PRINTF_LIKE(3, 4);
void diag_warning(struct diag *diag, const struct loc *loc, const char *format, ...)
    PRINTF_LIKE(3, 4);
void diag_note(struct diag *diag, const struct loc *loc, const char *format, ...) PRINTF_LIKE(3, 4);

/* A sink whose context is a FILE. */
void diag_to_stream(void *stream, enum severity severity, const char *message);

/* The place of a whole file, for the length of the enclosing block. */
#define IN_FILE(path) (&(struct loc){.file = (path)})

#endif
