/* What a chip's driver can hold, besides the address window. The compiler cuts and refuses by these
 * figures, and the runtime checks them before it loads anything. */
#ifndef HW_DRIVER_LIMITS_H
#define HW_DRIVER_LIMITS_H

#include "hw/chip.h"

struct driver_limits {
    int64_t buffer_bytes; /* a surface, the scratch, or one program's constants */
    size_t programs;      /* of all entry points together */
    bool keeps_programs;  /* a loaded program cannot make way for another */
};

struct driver_limits driver_limits(enum driver_abi driver);

#endif
