/* Any bytes as an .ang program, through the passes, the planner and the report. */
#include "testsuite/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_compile(harness_write("model.ang", data, size), size, false);
    return 0;
}
