/* anedump on Apple's own files. */
#include "testsuite/common/testing.h"

#include <glob.h>

static void every_program_prints_is_priced_and_passes_the_check(void **state)
{
    struct fixture *f = *state;
    glob_t found;
    assert_int_equal(glob(SHARED_DIR "/apple/programs/*/model.hwx", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (fixture_run(f, "anedump --check '%s' && anedump '%s'", path, path) != 0)
            fail_msg("%s", f->messages);
        assert_contains(f->messages, "in_channels=");
        assert_contains(f->messages, "\nestimate: ");
    }
    globfree(&found);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {TEST(every_program_prints_is_priced_and_passes_the_check)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
