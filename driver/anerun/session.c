/* What every kind of run needs: opening the model, and telling the user how it went. */
#include "driver/anerun/anerun.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "support/fp16.h"

static void print_warning(void *context, const char *message)
{
    diag_warning(&((struct session *)context)->diag, NULL, "%s", message);
}

bool model_failed(struct session *s, const ane_model *model)
{
    return diag_error(&s->diag, NULL, "%s", ane_error(model));
}

static void close_model(void *model)
{
    ane_close(model);
}

ane_model *open_model(struct session *s, const char *device)
{
    ane_options options = s->request.options;
    options.device = device;
    options.warn = print_warning;
    options.context = s;
    ane_model *model = NULL;
    int status = ane_open(s->request.model_path, &options, &model);
    arena_defer(s->arena, close_model, model);
    return status == 0 || model_failed(s, model) ? model : NULL;
}

bool check_overflow(struct session *s, const char *when)
{
    const char *layer = ane_first_overflow(s->model);
    return !layer || !s->request.options.find_overflow ||
           diag_error(&s->diag, NULL, "the first layer that overflows%s is '%s'", when, layer);
}

void warn_of_infinities(struct session *s, const char *name, const uint16_t *halves, size_t count)
{
    size_t infinite = 0;
    for (size_t i = 0; i < count; i++)
        infinite += !fp16_is_finite(halves[i]);
    if (infinite)
        diag_warning(&s->diag, NULL, "'%s' is not finite in %zu of %zu values%s", name, infinite,
                     count,
                     strcmp(ane_device(s->model), "emulator") == 0
                         ? ""
                         : "; --find-overflow names the first layer that overflows");
}

bool flush_results(struct session *s)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           diag_error(&s->diag, NULL, "cannot write to standard output: %s", strerror(errno));
}

double seconds_now(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

const char *device_name(const struct session *s)
{
    const char *name = ane_device(s->model);
    return strcmp(name, "emulator") == 0 ? "the emulator, not on a chip" : name;
}

void report_speed(const struct session *s, size_t count, const char *unit, double seconds)
{
    if (s->request.verbose)
        fprintf(stderr, "anerun: %zu %s%s in %.6f s, %.2f a second, on %s\n", count, unit,
                count == 1 ? "" : "s", seconds, (double)count / seconds, device_name(s));
}
