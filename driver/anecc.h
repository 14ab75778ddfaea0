/* libanecc: the anecc compiler as a library.
 *
 *     struct anecc *compiler = anecc_create();
 *     if (anecc_set(compiler, "report", "model.html") != ANECC_OK ||
 *         anecc_compile(compiler, "model.yaml", "model.hwx") != ANECC_OK)
 *         fputs(anecc_text(compiler, ANECC_MESSAGES), stderr);
 *     anecc_destroy(compiler);
 *
 * Options are set by name, so new ones need no new functions or structures. The library keeps
 * no global state, prints nothing and never exits. A compiler belongs to one thread at a time;
 * several may work at once. */
#ifndef ANECC_H
#define ANECC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ANECC_API __attribute__((visibility("default")))

struct anecc;

enum anecc_status {
    ANECC_OK = 0,
    ANECC_FAILED = 1,     /* bad input, a failed write, no memory, or worse than the baseline */
    ANECC_BAD_OPTION = 2, /* an unknown option or value, or options that do not go together */
    ANECC_CANCELLED = 3,
};

/* "MAJOR.MINOR.PATCH" */
ANECC_API const char *anecc_version(void);

/* NULL if there is no memory. */
ANECC_API struct anecc *anecc_create(void);
/* Accepts NULL. */
ANECC_API void anecc_destroy(struct anecc *compiler);

/* Sets an option for every later compile. Names and values are those of anecc(1)'s long options,
 * without the dashes: ("alias", "pad"), ("jobs", "4"). A switch such as "dry-run" takes NULL or
 * "1" for on, and "0" for off. Each "define" adds a NAME=VALUE. The value is copied. */
ANECC_API enum anecc_status anecc_set(struct anecc *compiler, const char *name, const char *value);

/* Compiles `input` to `output`, which may be NULL with "dry-run" or "emit-ir". The output, the
 * report and the depfile replace older files only once all of them are complete.
 *
 * Under a limit on file size the kernel ends a process that passes it; ignore SIGXFSZ to get an
 * error, and no temporary file, instead. */
ANECC_API enum anecc_status anecc_compile(struct anecc *compiler, const char *input,
                                          const char *output);

/* Makes the running compile, or else the next, end with ANECC_CANCELLED at its next stage or
 * block of weights. Safe on any thread and in a signal handler. */
ANECC_API void anecc_cancel(struct anecc *compiler);

enum anecc_text {
    ANECC_MESSAGES = 0, /* errors and warnings of the last anecc_set or anecc_compile */
    ANECC_SUMMARY = 1,  /* the few lines that anecc prints after a compile */
    ANECC_REPORT = 2,   /* the report as JSON */
    ANECC_IR = 3,       /* what "emit-ir" asked for */
};

/* Never NULL: "" where there is none. Valid until the next anecc_set or anecc_compile. */
ANECC_API const char *anecc_text(struct anecc *compiler, enum anecc_text which);

enum anecc_severity { ANECC_ERROR = 0, ANECC_WARNING = 1, ANECC_NOTE = 2 };

/* Handlers are called on the compiling thread; NULL removes one. A message has no final newline.
 * Progress is first reported with 0 bytes done, just before the first file is created. */
typedef void anecc_message_handler(void *context, enum anecc_severity severity,
                                   const char *message);
typedef void anecc_progress_handler(void *context, int64_t bytes_done, int64_t bytes_total);
ANECC_API void anecc_on_message(struct anecc *compiler, anecc_message_handler *handler,
                                void *context);
ANECC_API void anecc_on_progress(struct anecc *compiler, anecc_progress_handler *handler,
                                 void *context);

/* The name of the pass at `index` in the pipeline, and its purpose unless that is NULL. Returns
 * NULL past the last. */
ANECC_API const char *anecc_pass(size_t index, const char **purpose);

#ifdef __cplusplus
}
#endif

#endif
