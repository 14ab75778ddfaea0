/* What the fuzz targets share: a private folder, and a compile that checks its own manners. */
#ifndef TESTSUITE_FUZZ_HARNESS_H
#define TESTSUITE_FUZZ_HARNESS_H

#include "runtime/ane_rt.h"
#include "support/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes a file in the private folder and returns its path, valid until the next call. */
const char *harness_write(const char *name, const void *data, size_t size);

/* Compiles through libanecc as far as the plan and the report, and with `writes` on to a file.
 * A small .hwx is written in either case, and has to open. The target and the alias fix follow from
 * `variant`. */
void harness_compile(const char *path, size_t variant, bool writes);

/* Aborts, which libFuzzer takes as a finding, unless `condition` holds. */
void harness_expect(bool condition, const char *what);

/* ane_open, on the emulator and with little memory. */
int harness_open(const char *path, ane_model **model);

#endif
