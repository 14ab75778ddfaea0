#include "testsuite/common/testing.h"

#include <float.h>

#include "support/fp16.h"
#include "support/npy.h"
#include "support/text.h"

static char *save(struct fixture *f, int version, const char *header, const void *data, size_t size)
{
    struct text file = {.arena = f->arena};
    uint32_t length = (uint32_t)strlen(header);
    text_printf(&file, "\x93NUMPY%c%c", version, 0);
    text_append(&file, &length, version == 1 ? 2 : 4);
    text_append(&file, header, length);
    text_append(&file, data, size);
    char *path = fixture_path(f, "a.npy");
    assert_true(file_replace(f->arena, path, file.data, file.length, &f->diag));
    return path;
}

static float *load(struct fixture *f, const char *path)
{
    const struct npy *npy = npy_open(f->arena, path, NULL, &f->diag);
    assert_non_null(npy);
    float *values = npy_read(f->arena, npy, NULL, &f->diag);
    assert_non_null(values);
    return values;
}

static float load_scalar(struct fixture *f, const char *type, const void *data, size_t size)
{
    char *header =
        arena_printf(f->arena, "{'descr': '%s', 'fortran_order': False, 'shape': ()}", type);
    return load(f, save(f, 1, header, data, size))[0];
}

static void every_type_reads_in_either_byte_order(void **state)
{
    static const struct {
        const char *type, *bytes;
        size_t size;
        float value;
    } cases[] = {
        {"|b1", "\1", 1, 1},
        {"|i1", "\xfe", 1, -2},
        {"|u1", "\xfe", 1, 254},
        {"<i2", "\0\xff", 2, -256},
        {">i2", "\0\xff", 2, 255},
        {">u4", "\0\0\1\2", 4, 258},
        {">i8", "\xff\xff\xff\xff\xff\xff\xff\xfd", 8, -3},
        {"<u8", "\0\0\0\0\0\0\0\x80", 8, 0x1p63F},
        {"<f2", "\0\xc1", 2, -2.5F},
        {">f2", "\xc1\0", 2, -2.5F},
        {">f4", "\x3f\xc0\0\0", 4, 1.5F},
        {">f8", "\x3f\xf8\0\0\0\0\0\0", 8, 1.5F},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(load_scalar(*state, cases[i].type, cases[i].bytes, cases[i].size) ==
                    cases[i].value);
}

static void doubles_are_rounded_once_and_stay_finite(void **state)
{
    double above_a_tie = 1 + 0x1p-11 + 0x1p-40;
    double huge = -1e300;
    assert_int_equal(fp16_from_float(load_scalar(*state, "<f8", &above_a_tie, 8)), FP16_ONE + 1);
    assert_true(load_scalar(*state, "<f8", &huge, 8) == -FLT_MAX);
}

static void fortran_order_becomes_row_major_in_every_version(void **state)
{
    static const char header[] = "{\"shape\": (2L, 3, 2,), 'fortran_order':True, 'descr':'|u1'}\n";
    static const uint8_t stored[] = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
    for (int version = 1; version <= 3; version++) {
        const float *values = load(*state, save(*state, version, header, stored, sizeof stored));
        for (int i = 0; i < 12; i++)
            assert_int_equal((int)values[i], i);
    }
}

static void written_files_read_back(void **state)
{
    struct fixture *f = *state;
    static const uint16_t halves[] = {FP16_ONE, 0, FP16_ONE | FP16_SIGN};
    char *path = fixture_path(f, "out.npy");
    struct output *output = output_open(f->arena, path, &f->diag);
    assert_true(npy_write_fp16(f->arena, output, 1, (int64_t[]){3}, halves, &f->diag));
    assert_true(output_commit(output, &f->diag));

    const struct npy *npy = npy_open(f->arena, path, NULL, &f->diag);
    assert_int_equal(npy->data_offset % 64, 0);
    assert_int_equal(npy->count, 3);
    assert_int_equal((int)load(f, path)[2], -1);
    assert_int_equal(fixture_run(f, "grep -aF \"'shape': (3,), }\" out.npy"), 0);
}

static void bad_files_are_refused_with_their_cause(void **state)
{
    struct fixture *f = *state;
    static const char *const cases[][2] = {
        {"'descr': '<f4', 'shape': (3,)", "truncated"},
        {"'descr': '<c8', 'shape': (1,)", "not real numbers"},
        {"'descr': [('a', '<f4')], 'shape': (1,)", "not real numbers"},
        {"'descr': '<f4', 'shape': (-1,)", "shape is malformed"},
        {"'descr': '<f4', 'shape': (1 1)", "shape is malformed"},
        {"'descr': '<f4', 'shape': (4294967296, 4294967296)", "too large"},
        {"'descr': '<f4', 'shape': (99999999999999999999999,)", "too large"},
        {"'descr': '<f4', 'shape': (1,), 'shape': (1,)", "header is malformed"},
        {"'descr': '<f4'", "header is malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *header = arena_printf(f->arena, "{'fortran_order': False, %s}", cases[i][0]);
        f->messages = "";
        assert_null(npy_open(f->arena, save(f, 1, header, "12345678", 8), NULL, &f->diag));
        assert_contains(f->messages, cases[i][1]);
    }
    assert_null(npy_open(f->arena, fixture_write(f, "b.npy", "1,2"), NULL, &f->diag));
    assert_contains(f->messages, "b.npy': it is not a .npy file");
    assert_null(npy_open(f->arena, f->folder, NULL, &f->diag));
    assert_contains(f->messages, "Is a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_type_reads_in_either_byte_order),
        TEST(doubles_are_rounded_once_and_stay_finite),
        TEST(fortran_order_becomes_row_major_in_every_version),
        TEST(written_files_read_back),
        TEST(bad_files_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
