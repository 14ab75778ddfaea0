/* What the fuzz targets share. libFuzzer passes no context, so the folder's name is global. */
#include "testsuite/fuzz/harness.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "driver/anecc.h"
#include "hw/chip.h"
#include "runtime/ane_rt.h"

static char folder[1024];

void harness_expect(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "expected: %s\n", what);
    abort();
}

static void remove_folder(void)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

const char *harness_write(const char *name, const void *data, size_t size)
{
    static char path[sizeof folder + 64];
    if (!folder[0]) {
        const char *temporary = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/anecc-fuzz-XXXXXX", temporary ? temporary : "/tmp");
        harness_expect(mkdtemp(folder) && atexit(remove_folder) == 0, "a temporary folder");
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    unlink(path); /* some file systems flush a file that is cut short and written again */
    FILE *file = fopen(path, "wb");
    harness_expect(file && fwrite(data, 1, size, file) == size && fclose(file) == 0,
                   "room for the input");
    return path;
}

static void ignore_warning(void *context, const char *message)
{
    (void)context, (void)message;
}

/* A small file may rightly ask for gigabytes of buffers. With a narrow window it is refused. */
int harness_open(const char *path, ane_model **model)
{
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    options.threads = 1;
    options.find_overflow = 1;
    options.window_bytes = 16 * MIB;
    options.warn = ignore_warning;
    return ane_open(path, &options, model);
}

static void expect_to_open(const char *path)
{
    ane_model *model = NULL;
    if (harness_open(path, &model) != 0 && !strstr(ane_error(model), "window of 16.00 MiB"))
        harness_expect(false, "what anecc writes to open");
    ane_close(model);
}

/* A few words can ask for gigabytes of weights. The limit on size refuses those at once. */
static bool writes_if_small(struct anecc *compiler, const char *path, const char *output)
{
    struct rlimit usual;
    harness_expect(!getrlimit(RLIMIT_FSIZE, &usual) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
                       !anecc_set(compiler, "dry-run", "0") &&
                       !setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, usual.rlim_max}),
                   "a limit on the output");
    bool written = anecc_compile(compiler, path, output) == ANECC_OK;
    harness_expect(!setrlimit(RLIMIT_FSIZE, &usual), "the limit to be lifted");
    const char *messages = anecc_text(compiler, ANECC_MESSAGES);
    harness_expect(!strstr(messages, "error: damaged"), "the reader to take what anecc plans");
    return written;
}

void harness_compile(const char *path, size_t variant, bool writes)
{
    static const char *const fixes[] = {"split", "split-input", "pad", "off"};
    char output[sizeof folder + 64];
    bool core_ml = !writes && variant % 3 == 0;
    snprintf(output, sizeof output, "%s/output.%s", folder, core_ml ? "mlpackage" : "hwx");
    unlink(output);

    struct anecc *compiler = anecc_create();
    harness_expect(
        compiler && !anecc_set(compiler, "jobs", "1") &&
            !anecc_set(compiler, "target", chip_at(variant % chip_count())->name) &&
            !anecc_set(compiler, "alias", fixes[variant / chip_count() % COUNT_OF(fixes)]) &&
            !anecc_set(compiler, "dry-run", writes ? "0" : "1"),
        "the options to be taken");
    bool done = anecc_compile(compiler, path, output) == ANECC_OK;
    const char *messages = anecc_text(compiler, ANECC_MESSAGES);
    harness_expect(done || strstr(messages, "error: "), "a refusal to give its cause");
    harness_expect((access(output, F_OK) == 0) == (done && writes), "an output only on success");
    if (done && !core_ml && (writes || writes_if_small(compiler, path, output)))
        expect_to_open(output);
    anecc_destroy(compiler);
}
