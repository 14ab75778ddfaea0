/* Keeps a run from harming files or the driver, however it ends.
 *
 * Dying at once would leave a temporary file, or buffers that major 0 of the driver never frees,
 * so signals wait while we hold either. That is not long: a real engine has a second for a
 * program. The emulator can take minutes, but has nothing to give back, so it runs unguarded. */
#include "driver/anerun/anerun.h"

#include <sys/stat.h>

static const int endings[] = {SIGINT, SIGTERM, SIGHUP};

void signals_hold(struct session *s)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)sigemptyset(&s->held);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            (void)sigaddset(&s->held, endings[i]);
    }
    (void)pthread_sigmask(SIG_BLOCK, &s->held, NULL);
}

void signals_release(const struct session *s)
{
    (void)pthread_sigmask(SIG_UNBLOCK, &s->held, NULL);
}

bool signal_waits(const struct session *s)
{
    sigset_t pending;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigismember(&s->held, endings[i]) == 1 && sigpending(&pending) == 0 &&
            sigismember(&pending, endings[i]) == 1)
            return true;
    return false;
}

bool check_not_input(struct session *s, const char *output, const char *input)
{
    struct stat written;
    struct stat read;
    if (stat(output, &written) != 0 || stat(input, &read) != 0 || !S_ISREG(read.st_mode) ||
        written.st_dev != read.st_dev || written.st_ino != read.st_ino)
        return true;
    return diag_error(&s->diag, NULL, "the output '%s' would overwrite the input '%s'", output,
                      input);
}

bool check_output(struct session *s, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return true; /* closing it would end its reader */
    if (!check_not_input(s, path, s->request.model_path))
        return false;
    sigset_t before;
    (void)pthread_sigmask(SIG_BLOCK, &s->held, &before);
    struct arena *trial = arena_child(s->arena);
    bool writable = output_open(trial, path, &s->diag) != NULL;
    arena_destroy(trial);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return writable;
}
