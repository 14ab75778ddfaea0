/* xxHash, compiled in from its header, so that libane_rt needs no library but C's own. */
#ifndef CONTAINER_HASH_H
#define CONTAINER_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
