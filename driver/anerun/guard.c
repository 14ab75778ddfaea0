/* Keeps a run from harming files or the driver, however it ends.
 *
 * Dying at once would leave a temporary file, or buffers that major 0 of the driver never frees,
 * so signals are put off while we hold either. That is not long: a real engine has a second for a
 * program. The emulator can take minutes, but has nothing to give back, so it runs unguarded. */
#include "driver/anerun/anerun.h"

#include <string.h>
#include <sys/stat.h>

#include "support/path.h"

void begin_running(const struct session *s)
{
    if (strcmp(ane_device(s->model), "emulator") == 0)
        interrupts_release();
}

struct output *open_output(struct session *s, const char *path)
{
    interrupts_catch(NULL, NULL);
    return output_open(s->arena, path, &s->diag);
}

bool check_not_input(struct session *s, const char *output, const char *input)
{
    struct file_identity written = path_identify(s->arena, output);
    struct file_identity read = path_identify(s->arena, input);
    if (!read.exists || !S_ISREG(read.status.st_mode) || !is_same_file(&written, &read))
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
    struct arena *trial = arena_child(s->arena);
    bool writable = output_open(trial, path, &s->diag) != NULL;
    arena_destroy(trial);
    return writable;
}
