/* For tests that run commands against the faked device node. */
#ifndef TESTSUITE_FAKED_H
#define TESTSUITE_FAKED_H

#include "testsuite/common/running.h"

#ifndef FAKE_ANE
#define FAKE_ANE ""
#endif

/* For the command that follows. gcc's sanitizer would rather be loaded first, but need not be. */
#define FAKED "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD='" FAKE_ANE "' "
#define NODE "--device /dev/accel/accel0 "
#define NO_LEAK "leaked 0 buffers, 0 mappings, 0 descriptors"
#define CHECK "./anecc-hardware-check "

/* A sanitized library cannot be preloaded into a shell. The check prefers the anerun beside it,
 * so it gets one that preloads. */
static inline void copy_check(struct fixture *f)
{
    fixture_write(f, "anerun",
                  "#!/bin/sh\necho \"$*\" >>runs\n" FAKED "exec '" BIN_DIR "/anerun' \"$@\"\n");
    assert_run(f, 0, "", "chmod +x anerun && cp '%s/anecc-hardware-check' .", BIN_DIR);
}

#endif
