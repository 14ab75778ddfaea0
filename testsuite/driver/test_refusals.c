/* Bad input, as the command meets it: exit 1 with the cause, no output, and within 2 GiB of
 * address space and a second of processor time. Each reader has finer tests of its own. */
#include "testsuite/common/testing.h"

#ifdef ANECC_SANITIZED
#define LIMITS "" /* a sanitizer reserves terabytes, and takes its time */
#elif defined(__APPLE__)
#define LIMITS "ulimit -t 1; " /* macOS does not limit the address space */
#else
#define LIMITS "ulimit -v 2097152; ulimit -t 1; "
#endif

/* What the cases are written with: a graph from its nodes, and a safetensors file of two halves. */
static const char prelude[] =
    "graph() { printf 'inputs: {x: [1, 2]}\\noutputs: [y]\\nnodes: [%s]\\n' \"$1\" >m.yaml; }\n"
    "weights() { graph '{name: y, op: linear, inputs: [x, w]}'\n"
    "  echo 'weights: w.safetensors' >>m.yaml\n"
    "  printf '\\070\\0\\0\\0\\0\\0\\0\\0%s' "
    "'{\"w\":{\"dtype\":\"F16\",\"shape\":[1,2],\"data_offsets\":[0,4]}}' >w.safetensors\n"
    "  printf \"$1\" >>w.safetensors; }\n"
    "repeat() { printf \"%$2s\" '' | tr ' ' \"$1\"; }\n";

static const struct {
    const char *setup, *input, *message;
} cases[] = {
    {":", "absent.yaml", "No such file"},
    {"graph '{name: y, op: relu, inputs: [x]}'; echo 'wieghts: w' >>m.yaml", "m.yaml",
     "did you mean 'weights'"},
    {"graph '{name: y, op: relu, op: tanh, inputs: [x]}'", "m.yaml", "m.yaml:3:29: error"},
    {"graph '{name: y, op: rleu, inputs: [x]}'", "m.yaml", "did you mean 'relu'"},
    {"graph '{name: y, op: relu, inputs: [z]}, {name: z, op: relu, inputs: [y]}'", "m.yaml",
     "cycle"},
    {"graph '{name: y, op: matmul, inputs: [x, x]}'", "m.yaml", "m.yaml:3:"},
    {"weights '\\0'", "m.yaml", "w.safetensors"},
    {"weights '\\0\\176\\0\\0'", "m.yaml", "NaN"},
    {"weights ''; rm w.safetensors", "m.yaml", "w.safetensors"},
    {"weights ''; echo 'version https://git-lfs.github.com/spec/v1' >w.safetensors", "m.yaml",
     "LFS"},
    {"weights '\\0\\0\\0\\0'; anecc m.yaml -o w.hwx && head -c 999 w.hwx >cut.hwx", "cut.hwx",
     "cut.hwx"},
    {"repeat [ 1000000 >m.yaml", "m.yaml", "limit"},
    {"echo 'a0: &a0 [1]' >m.yaml; for i in $(seq 60); do "
     "echo \"a$i: &a$i [*a$((i - 1)), *a$((i - 1))]\" >>m.yaml; done",
     "m.yaml", "limit"},
    {"repeat '(' 1000000 | sed 's/^/y = /' >m.ang", "m.ang", "m.ang:1:"},
    {"echo 'for i in 0..999999 { for j in 0..999999 { y = i } }' >m.ang", "m.ang", "limit"},
    {"echo 'input x: [99999, 99999, 99999]' >m.ang", "m.ang", "limit"},
    {"repeat [ 1000000 >config.json", "config.json", "config.json"},
};

static void bad_input_is_refused_at_once(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(fixture_run(f, "%s%s", prelude, cases[i].setup), 0);
        int status = fixture_run(f, LIMITS "anecc %s -o out.anec --depfile out.d", cases[i].input);
        assert_contains(f->messages, cases[i].message);
        assert_int_equal(status, 1);
        assert_int_equal(fixture_run(f, "! ls -A | grep -e '^out' -e '^\\.'"), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(bad_input_is_refused_at_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
