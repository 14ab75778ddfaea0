/* A test that is one file: an input, a line of three dashes, and the text that is expected. */
#ifndef TESTSUITE_TEXT_CASE_H
#define TESTSUITE_TEXT_CASE_H

#include "testsuite/common/testing.h"

struct text_case {
    const char *path, *input, *expected;
};

struct text_case text_case_read(struct fixture *f, const char *path);

/* Prints both texts if they differ. With ANECC_BLESS set it rewrites the file instead. */
bool text_case_holds(struct fixture *f, struct text_case c, const char *result);

#endif
