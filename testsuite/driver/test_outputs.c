/* However a compile ends, it loses no file and leaves none half written. */
#include "testsuite/common/running.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/text.h"

#define SIDES "--report r.json --depfile m.d"

static const char *const outputs[] = {"m.hwx", "m.anec", "m.mlpackage"};

/* A chain of layers with 2 MiB of weights each. */
static void write_model(struct fixture *f, const char *name, int layers)
{
    struct text text = {.arena = f->arena};
    text_printf(&text, "inputs: {h0: [1, 1024]}\noutputs: [h%d]\nconstants:\n", layers);
    for (int i = 1; i <= layers; i++)
        text_printf(&text, "  w%d: {shape: [1024, 1024], random: %d}\n", i, i);
    text_printf(&text, "nodes:\n");
    for (int i = 1; i <= layers; i++)
        text_printf(&text, "  - {name: h%d, op: linear, inputs: [h%d, w%d]}\n", i, i - 1, i);
    fixture_write(f, name, text.data);
}

/* Every name under the folder, and each file's checksum. */
static const char *snapshot(struct fixture *f)
{
    assert_int_equal(fixture_run(f, "find . -print -type f -exec cksum {} + | sort"), 0);
    return f->messages;
}

static const char *write_old_outputs(struct fixture *f)
{
    write_model(f, "small.yaml", 1);
    write_model(f, "large.yaml", 512);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        assert_int_equal(fixture_run(f, "anecc small.yaml -o %s " SIDES, outputs[i]), 0);
    return snapshot(f);
}

static void an_output_may_not_name_an_input_or_another_output(void **state)
{
    static const char *const cases[] = {
        "small.yaml -o small.yaml",
        "small.yaml -o d/../small.yaml",
        "small.yaml -o soft",
        "small.yaml -o hard",
        "small.yaml -o m.hwx --depfile soft",
        "small.yaml -o new --depfile ./new",
        "small.yaml -o new.json --report d/../new.json",
        "small.yaml --dry-run --report r.json --depfile r.json",
        "small.yaml -o m.hwx --report r.json --baseline r.json",
        "small.yaml -o m.mlpackage --report m.mlpackage/r.json",
        "m.mlpackage/inside.yaml -o m.mlpackage",
        "m.hwx -o same.anec",
        "small.yaml -o dangling --depfile new",
    };
    struct fixture *f = *state;
    write_old_outputs(f);
    assert_int_equal(fixture_run(f, "mkdir d && ln -s small.yaml soft && ln small.yaml hard && "
                                    "cp small.yaml m.mlpackage/inside.yaml && "
                                    "ln -s m.hwx same.anec && ln -s new dangling"),
                     0);
    const char *before = snapshot(f);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(fixture_run(f, "anecc %s", cases[i]), 1);
        assert_contains(f->messages, "would overwrite");
    }
    assert_string_equal(snapshot(f), before);
    assert_int_equal(fixture_run(f, "anecc small.yaml -o /dev/null --depfile /dev/null"), 0);
}

static void one_file_that_cannot_be_written_stops_the_others(void **state)
{
    static const char *const cases[] = {
        "-o missing/m.hwx " SIDES,
        "-o /dev/full " SIDES,
        "-o m.hwx --report missing/r.json",
        "-o m.hwx --report r.json --depfile /dev/full",
        "-o m.mlpackage --depfile /dev/full",
    };
    struct fixture *f = *state;
    write_model(f, "other.yaml", 2);
    const char *before = write_old_outputs(f);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (strstr(cases[i], "/dev/full") && !has_full_device())
            continue;
        assert_int_equal(fixture_run(f, "anecc other.yaml %s", cases[i]), 1);
        assert_contains(f->messages, "cannot write");
    }
    assert_string_equal(snapshot(f), before);
}

static void links_and_permissions_survive(void **state)
{
    struct fixture *f = *state;
    write_model(f, "m.yaml", 1);
    assert_run(f, 0, "",
               "mkdir d && ln -s d/next link && ln -s ../new.hwx d/next && "
               "anecc m.yaml -o link && test -L link && test -L d/next && test -s new.hwx");
    assert_run(f, 0, "-rw----r--",
               "chmod 604 new.hwx && umask 077 && anecc m.yaml -o link && ls -l new.hwx");
    assert_run(f, 1, "cannot write 'loop'", "ln -s loop loop && anecc m.yaml -o loop");
}

static void a_program_goes_down_a_pipe(void **state)
{
    struct fixture *f = *state;
    write_model(f, "m.yaml", 2);
    assert_run(f, 0, "estimated", "anecc m.yaml -qo m.hwx && anecc m.yaml -o - | cmp - m.hwx");
    assert_run(f, 0, "",
               "mkfifo p.anec && anecc m.hwx -o m.anec && "
               "{ anecc m.yaml -o p.anec & cmp p.anec m.anec && wait $!; } && test -p p.anec");
    assert_run(f, 1, "by way of a file in 'absent'", "TMPDIR=absent anecc m.yaml -o - >got");
    assert_run(
        f, 0, "earlier\nm.hwx:",
        "echo earlier >log && anecc m.yaml -qo m.hwx --depfile /dev/stdout >>log && cat log");
}

/* The reader takes one byte and no more. The signal is repeated, since only one that comes
 * during the wait can end it. */
static void a_signal_ends_the_wait_for_a_reader(void **state)
{
    static const char *const commands[] = {
        "anecc wide.yaml -o pipe --report r.json",
        "anerun wide.hwx --device emulator --random-inputs -o y.npy -o pipe",
        "anedump wide.hwx --extract .",
    };
    struct fixture *f = *state;
    fixture_write(f, "wide.yaml",
                  "inputs: {x: [1024, 1024]}\nconstants: {w: {shape: [1024, 1024], fill: 1}}\n"
                  "nodes: [{name: y, op: add, inputs: [x, w]}]\noutputs: [y]\n");
    assert_run(f, 0, "", "anecc wide.yaml -o wide.hwx && mkfifo pipe && ln -s pipe 000.hwx");
    const char *before = snapshot(f);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_run(f, 128 + SIGTERM, "",
                   "%s & child=$!; exec <pipe; head -c 1 >/dev/null; "
                   "(for i in $(seq 600); do kill $child || exit; sleep 0.05; done; "
                   "kill -9 $child) & wait $child",
                   commands[i]);
    assert_string_equal(snapshot(f), before);
}

static void a_size_limit_is_an_error(void **state)
{
    struct fixture *f = *state;
    const char *before = write_old_outputs(f);
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        assert_int_equal(
            fixture_run(f, "ulimit -f 4096; anecc large.yaml -o %s " SIDES, outputs[i]), 1);
        assert_contains(f->messages, "File too large");
    }
    assert_string_equal(snapshot(f), before);
}

/* On a small file system that only this test's own mount namespace sees. */
static void a_full_disk_is_an_error(void **state)
{
    struct fixture *f = *state;
    if (fixture_run(f, "mkdir disk && unshare -rm mount -t tmpfs none disk") != 0)
        skip();
    write_old_outputs(f);
    fixture_write(f, "fill.sh",
                  "mount -t tmpfs -o size=8m none disk && cp -R $1 disk && cd disk || exit 9\n"
                  "anecc ../large.yaml -o $1 " SIDES "\n"
                  "test $? = 1 && test \"$(ls -A)\" = $1 && diff -r $1 ../$1\n");
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        assert_int_equal(fixture_run(f, "unshare -rm sh fill.sh %s", outputs[i]), 0);
        assert_contains(f->messages, "No space left");
    }
}

static bool is_writing_weights(struct fixture *f)
{
    return fixture_run(f, "find . -path './.*' -type f -size +1024k | grep -q .") == 0;
}

static void interrupt_compile(struct fixture *f, const char *output, int number)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        signal(number, SIG_DFL); /* whatever started the tests may have ignored it */
        if (chdir(f->folder) == 0)
            execl(BIN_DIR "/anecc", "anecc", "large.yaml", "-j2", "-o", output, "--report",
                  "r.json", "--depfile", "m.d", (char *)NULL);
        _exit(127);
    }
    /* It runs only between our looks, so it cannot finish while we are kept waiting. */
    int status = 0;
    do {
        kill(child, SIGCONT);
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        kill(child, SIGSTOP);
        assert_int_equal(waitpid(child, &status, WUNTRACED), child);
        assert_true(WIFSTOPPED(status));
    } while (!is_writing_weights(f));
    kill(child, number);
    kill(child, SIGCONT);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), number);
}

static void a_signal_leaves_the_old_files_and_no_others(void **state)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct fixture *f = *state;
    const char *before = write_old_outputs(f);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        for (size_t s = 0; s < COUNT_OF(signals); s++)
            interrupt_compile(f, outputs[i], signals[s]);
    assert_string_equal(snapshot(f), before);
}

static void sigkill_leaves_the_old_files(void **state)
{
    struct fixture *f = *state;
    const char *before = write_old_outputs(f);
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        interrupt_compile(f, outputs[i], SIGKILL);
        assert_int_equal(fixture_run(f, "rm -r .anecc-*"), 0);
        assert_string_equal(snapshot(f), before);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_output_may_not_name_an_input_or_another_output),
        TEST(one_file_that_cannot_be_written_stops_the_others),
        TEST(links_and_permissions_survive),
        TEST(a_program_goes_down_a_pipe),
        TEST(a_signal_ends_the_wait_for_a_reader),
        TEST(a_size_limit_is_an_error),
        TEST(a_full_disk_is_an_error),
        TEST(a_signal_leaves_the_old_files_and_no_others),
        TEST(sigkill_leaves_the_old_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
