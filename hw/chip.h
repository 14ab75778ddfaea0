/* The chips we compile for, and what differs between them outside the encoding. */
#ifndef HW_CHIP_H
#define HW_CHIP_H

#include "support/base.h"

enum {
    CORE_COUNT = 16,
    SLOT_COUNT = 32,
    SLOT_TASKS = 0,
    SLOT_CONSTANTS = 1,
    SLOT_SCRATCH = 3,
    L2_BYTES = 2 * 1024 * 1024,
    L2_ALIGNMENT = 16,
    DMA_ALIGNMENT = 64,
    KERNEL_MEMORY_BYTES = 64 * 1024, /* for each core */
    TABLE_BYTES = 128,
    MAX_EXTENT = 16384, /* width or height of a task */
    MAX_CHANNELS = 65536,
    MAX_GROUPS = 8191,
    MAX_KERNEL_EXTENT = 8, /* wider kernels need a form with doubled outputs */
    MAX_TASKS = 65535,     /* in one submission */
};

/* What the Linux driver can map at once. */
#define ADDRESS_WINDOW_BYTES (3 * GIB + 512 * MIB)

enum generation { GENERATION_H13, GENERATION_H15, GENERATION_COUNT };

struct chip {
    enum generation generation;
    const char *name;      /* "m1" */
    const char *chip_name; /* "h13" */
    uint32_t cpu_subtype;
    uint32_t first_surface_slot;
    bool has_notch;         /* measured on this chip */
    bool has_table_channel; /* a table has its own DMA, and does not head the cores' streams */

    /* Choices of Apple's compiler that we follow. */
    int patch_area_log2;         /* the most elements that the planar engine takes at once */
    int sparse_mask_bits;        /* slots under one mask of the sparse weight form */
    bool parks_broadcasts;       /* a broadcast operand is copied into L2 by a task of its own */
    bool spills_staging;         /* a staged matrix names a place in scratch, to allow a switch */
    bool marks_small_kernels;    /* small-source mode follows the weights' size, not the image's */
    bool deals_copies_in_groups; /* a transposing copy gives each core several channels a pass */
    bool rectifies_sums;         /* a sum applies a ReLU to its second operand, or to its result */
    bool folds_rows;             /* chained layers on 64 rows run as an 8 by 8 image */
};

const struct chip *chip_of(enum generation generation);
/* By either name, in any letter case; NULL if there is none. */
const struct chip *chip_find(const char *name);

#endif
