/* A chip is one description: all that differs between the engines we compile for. Each has a
 * folder here, whose chip.c sets every member below by name, and chips.c lists them. Other code
 * asks for the capability that it depends on, never for which chip it has. */
#ifndef HW_CHIP_H
#define HW_CHIP_H

#include "support/base.h"

struct container_form;
struct cost_constant;
struct recorded_forms;
struct register_map;
struct task;

/* The same on every chip on record. */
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
    MAX_KERNEL_EXTENT = 8,    /* wider kernels need a form with doubled outputs */
    MAX_POOL_EXTENT = 5,      /* of the planar engine's window */
    MAX_UNBROKEN_TASKS = 192, /* between two switch points; our own limit */
    MAX_TASKS = 65535,        /* in one submission */
};

/* What the Linux driver can map at once. */
#define ADDRESS_WINDOW_BYTES (3 * GIB + 512 * MIB)

/* How a program lets the engine turn to another program between two of its tasks. */
enum switch_marks {
    SWITCH_AT_POINTS = 1, /* only at marked tasks, and nothing in L2 survives */
    SWITCH_KEEPS_LIVE_L2, /* after any task, which marks the blocks of L2 that must survive */
};

/* How a task waits for earlier ones. */
struct chip_ordering {
    /* One set of L2 waits, and one wait for writes to memory (source 1's), serve both sources. */
    bool sources_share_waits;
    /* A result can wait for one task, among the last few, to have read its memory. */
    bool names_reader;
    /* Only waits for results, in a source's word, are relied on; each fetch of what a task wrote
     * has a wait of its own; and a direct result of the PE takes more of L2. This is what
     * github.com/aurora-silicon/vane does, which is tested on later chips. */
    bool needs_finished_tasks;
    /* Apple's programs do not keep those rules and were run all the same, so they bind only ours.
     */
    bool runs_with_fewer_waits;
    enum switch_marks switches;
};

/* The kernel interface that runs a chip's programs. */
enum driver_abi {
    DRIVER_ABI_NONE = 1,  /* no public driver: only the emulator runs them */
    DRIVER_ABI_ANE_ACCEL, /* Linux, uapi/drm/ane_accel.h; libane's .anec files are for it */
    DRIVER_ABI_FIRMWARE,  /* the same header's major version 2, which goes through the firmware */
};

/* How a program is started. */
struct chip_launch {
    enum driver_abi driver;
    /* The queue starts from a copy of the first task, in a buffer of its own, and is told that
     * task's length. Otherwise the stream is read from its start. */
    bool bootstraps;
    bool checks_network; /* the first task must carry the number of the queue's network */
};

/* Choices of Apple's compiler that we follow. The hardware is not known to need them. */
struct chip_choices {
    int patch_area_log2;         /* the most elements that the planar engine takes at once */
    bool parks_broadcasts;       /* a broadcast operand is copied into L2 by a task of its own */
    bool spills_staging;         /* a staged matrix names a place in scratch, to allow a switch */
    bool interleaves_staging;    /* one too large for L2 goes through scratch, lines interleaved */
    bool marks_small_kernels;    /* small-source mode follows the weights' size, not the image's */
    bool deals_copies_in_groups; /* a transposing copy gives each core several channels a batch */
    bool folds_rows;             /* chained layers on 64 rows run as an 8 by 8 image */
};

/* What Apple's compiler writes in a task's header. The event bits' single meanings are unknown. */
struct header_conventions {
    /* The events of every task, and those that the first and the last have besides. */
    uint32_t log_always, log_first, log_last;
    uint32_t debug_always, debug_first, debug_last;
    int64_t bytes_per_tick; /* its time estimates are close to the bytes moved over this */
};

/* A chip's own part of three rules. Each returns the member at fault, or NULL. */
struct chip_rules {
    const uint32_t *(*check_features)(const struct task *task); /* settings that it lacks */
    const uint32_t *(*check_header)(const struct task *task);   /* flags that repeat registers */
    const uint32_t *(*check_link)(const struct task *task);     /* the way to the next task */
};

struct chip {
    const char *name;      /* the first processor that has the engine, as --target takes it */
    const char *title;     /* the same, as a sentence has it */
    const char *chip_name; /* Apple's name for the engine; --target takes it too */
    uint32_t first_surface_slot;
    bool has_notch;         /* measured on this chip */
    bool has_table_channel; /* a table without weights has its own DMA; others head the streams */
    bool has_round_stride;  /* a register steps through weights that are not constants */
    /* Weights and tables are not in SLOT_CONSTANTS but in a segment of their own, which takes the
     * slot after the last tensor. A program that has any keeps all its constants there. */
    bool has_weight_segment;
    bool limits_patches;  /* as aurora-silicon/vane reports; the older chips' records go further */
    int sparse_mask_bits; /* slots under one mask of the sparse weight form */
    struct chip_ordering ordering;
    struct chip_launch launch;
    struct chip_choices choices;
    struct header_conventions conventions;
    struct chip_rules rules;

    const struct register_map *registers;   /* hw/fields.h */
    const struct container_form *container; /* hw/container_form.h */
    const struct cost_constant *costs;      /* hw/cost.h: one for each cost_constant_index */
    const struct recorded_forms *forms;     /* hw/evidence.h */
    /* Sets the conventional members that are its own, after those that the chips share. */
    void (*complete)(struct task *task);
};

/* The list of chips, oldest first. */
size_t chip_count(void);
const struct chip *chip_at(size_t index);
/* By either name, in any letter case; NULL if there is none. */
const struct chip *chip_find(const char *name);
/* By the CPU subtype of its containers; NULL if there is none. */
const struct chip *chip_of_subtype(uint32_t subtype);
/* What a message calls an engine that is not in the list. */
const char *chip_unsupported_name(uint32_t subtype);
/* The target when none is named. */
const struct chip *chip_default(void);
/* The first chip on which the notch was measured. */
const struct chip *chip_with_notch(void);
/* The first chip that a driver runs. */
const struct chip *chip_with_driver(enum driver_abi driver);

/* Every chip, for a message or a help text. `last` stands before the last of them, as " or ",
 * and `between` before the others. */
enum chip_naming {
    CHIP_BY_NAME,
    CHIP_BY_ENGINE,
    CHIP_BY_TITLE_AND_ENGINE,
    CHIP_BY_ENGINE_AND_TITLE
};
struct chip_names {
    char text[160];
};
struct chip_names chip_names(enum chip_naming naming, const char *between, const char *last);

#endif
