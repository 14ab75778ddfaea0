/* For tests that run models: arrays in .npy files, and small models compiled by anecc. */
#ifndef TESTSUITE_RUNNING_H
#define TESTSUITE_RUNNING_H

#include "testsuite/common/testing.h"

/* `type` and `shape` are as in a .npy header: "<f4" and "(2, 3)". */
void npy_save(struct fixture *f, const char *name, const char *type, const char *shape,
              const void *data, size_t size);
/* Checks that the file has `count` elements. */
float *npy_load(struct fixture *f, const char *name, int64_t count);

/* Makes NAME.hwx from the text of an .ang program, and returns its path. */
char *compile_ang(struct fixture *f, const char *name, const char *source, const char *options);

/* Runs a command, and checks its exit status and a part of what it printed. */
#define assert_run(f, status, part, ...)                                                           \
    assert_ended(f, fixture_run(f, __VA_ARGS__), status, part, __FILE__, __LINE__)
void assert_ended(const struct fixture *f, int status, int expected, const char *part,
                  const char *file, int line);

#endif
