#include "testsuite/common/running.h"

#include "support/npy.h"
#include "support/text.h"

void npy_save(struct fixture *f, const char *name, const char *type, const char *shape,
              const void *data, size_t size)
{
    enum { HEADER_BYTES = 118 };
    char *header =
        arena_printf(f->arena, "{'descr': '%s', 'fortran_order': False, 'shape': %s}", type, shape);
    struct text file = {.arena = f->arena};
    text_printf(&file, "\x93NUMPY\1%c%c%c%-*s\n", 0, HEADER_BYTES, 0, HEADER_BYTES - 1, header);
    text_append(&file, data, size);
    assert_true(file_replace(f->arena, fixture_path(f, name), file.data, file.length, &f->diag));
}

float *npy_load(struct fixture *f, const char *name, int64_t count)
{
    const struct npy *npy = npy_open(f->arena, fixture_path(f, name), NULL, &f->diag);
    assert_non_null(npy);
    assert_int_equal(npy->count, count);
    return npy_read(f->arena, npy, NULL, &f->diag);
}

char *compile_ang(struct fixture *f, const char *name, const char *source, const char *options)
{
    fixture_write(f, arena_printf(f->arena, "%s.ang", name), source);
    assert_run(f, 0, "", "anecc %s.ang -o %s.hwx -q %s", name, name, options);
    return fixture_path(f, arena_printf(f->arena, "%s.hwx", name));
}

void assert_ended(const struct fixture *f, int status, int expected, const char *part,
                  const char *file, int line)
{
    if (status != expected) {
        print_error("exit status %d, not %d, after:\n%s\n", status, expected, f->messages);
        _fail(file, line);
    }
    assert_contains_at(f->messages, part, file, line);
}
