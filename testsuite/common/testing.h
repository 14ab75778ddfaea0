/* What every test program needs: cmocka, a private folder, and the programs under test. */
#ifndef TESTSUITE_TESTING_H
#define TESTSUITE_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka 2 deprecates assertions whose replacements cmocka 1 lacks. The spelling is 2.0.1's. */
#define CMOCKA_DISABLE_DEPRECTATION_WARNINGS
#define CMOCKA_DISABLE_DEPRECATION_WARNINGS
#include <cmocka.h>

#ifdef __clang_analyzer__ /* cmocka does not say that a failed assertion ends the test */
#undef assert_true
#undef assert_non_null
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : __builtin_trap())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define fail() __builtin_trap()
#endif

#include "support/arena.h"
#include "support/diag.h"

struct fixture {
    struct arena *arena;
    struct diag diag; /* keeps its messages in `messages` */
    char *messages;
    char *folder; /* removed after the test */
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Both return the path of `name` in the fixture's folder. */
char *fixture_path(struct fixture *f, const char *name);
char *fixture_write(struct fixture *f, const char *name, const char *text);

/* Runs a shell command in the folder with our programs on PATH. Returns its exit status and
 * leaves what it printed, on either stream, in `messages`. */
int fixture_run(struct fixture *f, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether there is a /dev/full, to which every write fails. macOS has none. */
bool has_full_device(void);

/* Call from main. Without SHARED_DIR the program exits as skipped, or as failed if the
 * environment has ANECC_REQUIRE_ALL. */
void require_shared(void);

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

#endif
