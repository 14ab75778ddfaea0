/* Damage to a compiled file is noticed wherever it is, and an undamaged file is always taken. */
#include "testsuite/common/running.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "container/hash.h"
#include "container/macho.h"
#include "runtime/ane_rt.h"
#include "support/file.h"

static const char decoder[] = "context 8\n"
                              "x = embedding(random([100, 64], 1))\n"
                              "a = cached_attention(rope(x), rope(x), x)\n"
                              "output logits = linear(a, random([100, 64], 2))\n";
static const char graph[] = "input x: [1, 64]\noutput y = linear(x, random([96, 64], 1))\n";

struct victim {
    struct fixture *f;
    const char *path;
    uint8_t *bytes;
    size_t size;
};

static struct victim compile(struct fixture *f, const char *source, const char *options)
{
    struct victim v = {f, compile_ang(f, "m", source, options), NULL, 0};
    v.bytes = (uint8_t *)file_read(f->arena, v.path, 64 * MIB, &v.size, NULL, &f->diag);
    assert_non_null(v.bytes);
    return v;
}

static bool opens(const char *path)
{
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    options.threads = 1;
    ane_model *model = NULL;
    int status = ane_open(path, &options, &model);
    ane_close(model);
    return status == 0;
}

static void assert_noticed(const struct victim *v, size_t at, int flipped)
{
    int fd = open(v->path, O_WRONLY | O_CLOEXEC);
    uint8_t wrong = (uint8_t)(v->bytes[at] ^ flipped);
    assert_int_equal(file_write_at(fd, &wrong, 1, (int64_t)at), 0);
    if (opens(v->path))
        fail_msg("byte %zu with the bits 0x%02x flipped went unnoticed", at, flipped);
    assert_int_equal(file_write_at(fd, v->bytes + at, 1, (int64_t)at), 0);
    assert_int_equal(close(fd), 0);
}

static size_t find(const struct victim *v, const char *text, size_t length)
{
    size_t at = 0;
    while (at + length < v->size && memcmp(v->bytes + at, text, length) != 0)
        at++;
    assert_true(at + length < v->size);
    return at;
}

static void no_flipped_bit_goes_unnoticed(void **state)
{
    uint64_t seed = 1;
    for (int i = 0; i < 4; i++) {
        struct victim v = compile(*state, i / 2 ? graph : decoder, i % 2 ? "--target m3" : "");
        for (int flip = 0; flip < (i ? 100 : 400); flip++)
            assert_noticed(&v, random_next(&seed) % v.size, 1 << random_next(&seed) % 8);
        assert_noticed(&v, v.size - 1, 0x80);
        assert_true(opens(v.path));
    }
}

/* Apple's files and those of version 1 have no checksum. */
static void damage_does_not_pass_for_an_unchecked_file(void **state)
{
    for (int i = 0; i < 2; i++) {
        struct victim v = compile(*state, i ? graph : decoder, "");
        size_t index = find(&v, "ANECCIDX", 8);
        size_t note = find(&v, NOTE_OWNER, sizeof NOTE_OWNER) - COMMAND_BYTES;
        for (size_t bit = 0; bit < (size_t)8 * HEADER_BYTES; bit++) {
            assert_noticed(&v, bit / 8, 1 << bit % 8);
            assert_noticed(&v, index + bit / 8, 1 << bit % 8);
        }
        for (size_t bit = 0; bit < (size_t)8 * NOTE_BYTES; bit++)
            assert_noticed(&v, note + bit / 8, 1 << bit % 8);
        assert_noticed(&v, index + 8, v.bytes[index + 8] ^ 1);
    }
}

static void every_tool_names_the_damage(void **state)
{
    struct fixture *f = *state;
    struct victim v =
        compile(f, "input x: [1, 512]\noutput y = linear(x, random([512, 512], 1))\n", "");
    assert_run(f, 0, "", "anecc m.hwx -o m.anec && rm m.anec && cp m.hwx long.hwx");
    assert_run(f, 1, "checksum", "echo >> long.hwx && anedump --check long.hwx");
    memset(v.bytes + v.size / 4 * 3, 0, v.size / 4);
    assert_true(file_replace(f->arena, v.path, v.bytes, v.size, &f->diag));
    assert_run(f, 1, "m.hwx: error: damaged: its bytes do not match", "anedump --check m.hwx");
    assert_run(f, 1, "\"findings\": [\n    \"damaged", "anedump --check --json --brief m.hwx");
    assert_run(f, 1, "do not match its checksum", "anerun --device emulator m.hwx --list");
    assert_run(f, 1, "do not match its checksum", "anecc m.hwx -o m.anec");
    assert_run(f, 1, "", "test -e m.anec");
    assert_run(f, 0, "task 0", "anedump m.hwx");
}

static void extracted_programs_have_their_own_checksum(void **state)
{
    struct fixture *f = *state;
    struct victim v = compile(f, decoder, "");
    assert_run(f, 0, "000.hwx: ok", "anedump m.hwx --extract p && anedump --check p/000.hwx");
    v.path = fixture_path(f, "p/000.hwx");
    v.bytes = (uint8_t *)file_read(f->arena, v.path, MIB, &v.size, NULL, &f->diag);
    assert_true(opens(v.path));
    assert_noticed(&v, v.size - 1, 1);
}

/* The transposed matrix is packed in tiles, whose writes are short and scattered. */
static void the_checksum_is_as_the_manual_defines_it(void **state)
{
    struct fixture *f = *state;
    struct victim v = compile(f,
                              "input x: [1, 1000]\noutput y = linear(x @ random([1000, 2100], 1), "
                              "random([700, 2100], 2))",
                              "-j 3");
    uint8_t *field = v.bytes + find(&v, "ANECCIDX", 8) + 16;
    uint64_t stored = load64(field), sum = 0;
    store64(field, 0);
    for (size_t block = 0; block < v.size / 4096; block++) {
        const uint64_t pair[] = {XXH3_64bits(v.bytes + 4096 * block, 4096), block};
        sum += XXH3_64bits(pair, sizeof pair);
    }
    assert_int_equal(sum, stored);
    assert_run(f, 0, "", "anecc -q m.ang -j 1 -o /dev/stdout | cmp - m.hwx");
    assert_run(f, 0, "", "anecc -q m.ang -o /dev/null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_flipped_bit_goes_unnoticed),
        TEST(damage_does_not_pass_for_an_unchecked_file),
        TEST(every_tool_names_the_damage),
        TEST(extracted_programs_have_their_own_checksum),
        TEST(the_checksum_is_as_the_manual_defines_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
