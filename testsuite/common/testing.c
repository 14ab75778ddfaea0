#include "testsuite/common/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/file.h"

static void keep_message(void *context, enum severity severity, const char *message)
{
    struct fixture *f = context;
    (void)severity;
    f->messages = arena_printf(f->arena, "%s%s\n", f->messages, message);
}

int fixture_setup(void **state)
{
    const char *temporary = getenv("TMPDIR");
    struct arena *arena = arena_create();
    struct fixture *f = NEW(arena, struct fixture);
    f->arena = arena;
    f->diag = (struct diag){.sink = keep_message, .context = f};
    f->messages = arena_strdup(arena, "");
    f->folder = arena_printf(arena, "%s/anecc-test-XXXXXX", temporary ? temporary : "/tmp");
    *state = f;
    return mkdtemp(f->folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int fixture_teardown(void **state)
{
    struct fixture *f = *state;
    int status = nftw(f->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    arena_destroy(f->arena);
    return status;
}

char *fixture_path(struct fixture *f, const char *name)
{
    return arena_printf(f->arena, "%s/%s", f->folder, name);
}

char *fixture_write(struct fixture *f, const char *name, const char *text)
{
    char *path = fixture_path(f, name);
    assert_true(file_replace(f->arena, path, text, strlen(text), &f->diag));
    return path;
}

int fixture_run(struct fixture *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *command = arena_vprintf(f->arena, format, arguments);
    va_end(arguments);

    char *log = arena_printf(f->arena, "%s.log", f->folder);
    /* NOLINTNEXTLINE(cert-env33-c): tests use our programs as a user does, from a shell */
    int status = system(arena_printf(f->arena, "cd '%s' && PATH='%s':$PATH && (%s) >'%s' 2>&1",
                                     f->folder, BIN_DIR, command, log));
    size_t size;
    f->messages = file_read(f->arena, log, SIZE_MAX, &size, NULL, &f->diag);
    assert_non_null(f->messages);
    assert_int_equal(unlink(log), 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

bool has_full_device(void)
{
    bool has = access("/dev/full", W_OK) == 0;
    if (!has)
        puts("SKIPPED: a case that needs /dev/full");
    return has;
}

void require_shared(void)
{
    if (access(SHARED_DIR "/apple", R_OK) == 0)
        return;
    printf("SKIPPED: needs the reference material in %s\n", SHARED_DIR);
    exit(getenv("ANECC_REQUIRE_ALL") ? 1 : 77);
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("expected \"%s\" in:\n%s\n", part, text);
    _fail(file, line);
}
