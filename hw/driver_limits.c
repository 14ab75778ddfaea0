#include "hw/driver_limits.h"

struct driver_limits driver_limits(enum driver_abi driver)
{
    /* joshuaswarren/omarchy-ane: a buffer is at most 1 GiB, which includes a guard page, and the
     * driver stops short of the 256 entries in the firmware's table. */
    if (driver == DRIVER_ABI_FIRMWARE)
        return (struct driver_limits){GIB - 16 * KIB, 250, true};
    return (struct driver_limits){ADDRESS_WINDOW_BYTES, SIZE_MAX, false};
}
