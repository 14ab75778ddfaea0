/* libanecc's entry points: options and results kept between calls, around pipeline_run. */
#include "driver/anecc.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "driver/pipeline.h"

enum { TEXT_COUNT = ANECC_IR + 1 };

struct anecc {
    struct arena *arena; /* holds the options' strings */
    struct options options;
    locale_t c_locale; /* numbers in models and reports must not follow the caller's */
    atomic_int cancelled;
    struct diag diag;
    /* From malloc, not an arena: keeping a message must not unwind. */
    char *texts[TEXT_COUNT];

    anecc_message_handler *on_message;
    anecc_progress_handler *on_progress;
    void *message_context, *progress_context;
};

const char *anecc_version(void)
{
    return ANECC_VERSION;
}

static void keep_message(void *context, enum severity severity, const char *message)
{
    static const enum anecc_severity severities[] = {[SEVERITY_ERROR] = ANECC_ERROR,
                                                     [SEVERITY_WARNING] = ANECC_WARNING,
                                                     [SEVERITY_NOTE] = ANECC_NOTE};
    struct anecc *compiler = context;
    if (compiler->on_message)
        compiler->on_message(compiler->message_context, severities[severity], message);

    size_t kept = strlen(anecc_text(compiler, ANECC_MESSAGES)), added = strlen(message);
    char *all = realloc(compiler->texts[ANECC_MESSAGES], kept + added + 2);
    if (!all)
        return;
    memcpy(all + kept, message, added + 1);
    memcpy(all + kept + added, "\n", 2);
    compiler->texts[ANECC_MESSAGES] = all;
}

static void forget_texts(struct anecc *compiler)
{
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        free(compiler->texts[i]);
        compiler->texts[i] = NULL;
    }
    compiler->diag = (struct diag){.sink = keep_message, .context = compiler};
}

struct anecc *anecc_create(void)
{
    struct anecc *compiler = calloc(1, sizeof *compiler);
    if (!compiler)
        return NULL;
    compiler->options = options_default();
    atomic_init(&compiler->cancelled, 0);
    compiler->arena = arena_create();
    compiler->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (compiler->arena && compiler->c_locale)
        return compiler;
    anecc_destroy(compiler);
    return NULL;
}

void anecc_destroy(struct anecc *compiler)
{
    if (!compiler)
        return;
    forget_texts(compiler);
    if (compiler->c_locale)
        freelocale(compiler->c_locale);
    arena_destroy(compiler->arena);
    free(compiler);
}

static bool run_guarded(struct anecc *compiler, struct arena *arena, bool (*body)(void *),
                        void *context)
{
    locale_t callers = uselocale(compiler->c_locale);
    bool done = arena_try(arena, &compiler->diag, body, context);
    uselocale(callers);
    return done;
}

struct assignment {
    struct anecc *compiler;
    const char *name, *value;
    bool refused;
};

static bool assign(void *context)
{
    struct assignment *a = context;
    a->refused = !options_set(&a->compiler->options, a->compiler->arena, a->name, a->value,
                              &a->compiler->diag);
    return !a->refused;
}

enum anecc_status anecc_set(struct anecc *compiler, const char *name, const char *value)
{
    forget_texts(compiler);
    struct assignment assignment = {compiler, name ? name : "", value, false};
    if (run_guarded(compiler, compiler->arena, assign, &assignment))
        return ANECC_OK;
    return assignment.refused ? ANECC_BAD_OPTION : ANECC_FAILED;
}

static bool run_job(void *job)
{
    return pipeline_run(job);
}

static char *copy_text(const char *text)
{
    return text ? strdup(text) : NULL;
}

enum anecc_status anecc_compile(struct anecc *compiler, const char *input, const char *output)
{
    forget_texts(compiler);
    struct compile_job job = {
        .arena = arena_create(),
        .diag = &compiler->diag,
        .options = &compiler->options,
        .input = input,
        .output = output,
        .write = {.threads = compiler->options.jobs,
                  .cancel = &compiler->cancelled,
                  .progress = compiler->on_progress,
                  .context = compiler->progress_context},
    };
    bool done = job.arena ? run_guarded(compiler, job.arena, run_job, &job)
                          : diag_error(job.diag, NULL, "out of memory");
    compiler->texts[ANECC_IR] = copy_text(job.ir);
    compiler->texts[ANECC_SUMMARY] = copy_text(job.summary);
    compiler->texts[ANECC_REPORT] = copy_text(job.report_json);
    arena_destroy(job.arena);

    bool cancelled = atomic_exchange(&compiler->cancelled, 0) != 0;
    if (done)
        return ANECC_OK;
    return cancelled ? ANECC_CANCELLED : job.bad_usage ? ANECC_BAD_OPTION : ANECC_FAILED;
}

void anecc_cancel(struct anecc *compiler)
{
    atomic_store(&compiler->cancelled, 1);
}

const char *anecc_text(struct anecc *compiler, enum anecc_text which)
{
    return (size_t)which < TEXT_COUNT && compiler->texts[which] ? compiler->texts[which] : "";
}

void anecc_on_message(struct anecc *compiler, anecc_message_handler *handler, void *context)
{
    compiler->on_message = handler;
    compiler->message_context = context;
}

void anecc_on_progress(struct anecc *compiler, anecc_progress_handler *handler, void *context)
{
    compiler->on_progress = handler;
    compiler->progress_context = context;
}

const char *anecc_pass(size_t index, const char **purpose)
{
    const char *name = NULL, *ignored = NULL;
    return pass_describe(index, &name, purpose ? purpose : &ignored) ? name : NULL;
}
