/* Any bytes as a checkpoint's config.json, through its family, the passes and the planner. */
#include "testsuite/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_compile(harness_write("config.json", data, size), size, false);
    return 0;
}
