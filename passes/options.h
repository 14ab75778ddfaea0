/* What the passes are asked to do, and what they say of it. */
#ifndef PASSES_OPTIONS_H
#define PASSES_OPTIONS_H

#include "hw/chip.h"
#include "ir/graph.h"

/* The remedy for a stream of weights in the DMA notch, which --alias chooses. */
enum alias_fix { ALIAS_SPLIT, ALIAS_SPLIT_INPUT, ALIAS_PAD, ALIAS_OFF };

/* Work that tasks need, and that a back end may do for itself. */
enum pass_work {
    WORK_LEGALIZE = 1 << 0, /* building the operations that the chip lacks */
    WORK_TILE = 1 << 1,     /* cutting them to the chip's limits */
    WORK_LAY_OUT = 1 << 2,  /* choosing how tensors lie in memory */
};

/* --keep: the layers whose names match are stored no narrower than that. */
struct kept_layers {
    const char *pattern;
    enum weight_storage storage;
};

struct pass_options {
    const struct chip *target;
    unsigned backend_work; /* of enum pass_work: what the passes leave undone */
    enum alias_fix alias;
    enum weight_storage quantize;
    const struct kept_layers *keeps;
    size_t keep_count;
    int64_t prefill; /* the most tokens that a decoder takes from a prompt at once; 0 for none */
    /* Apple's one table in place of each accurate activation, and with it two rules of apple.c. */
    bool table_activations;
    bool fast_norms; /* Apple's three tasks, in place of the norms that are safe in fp16 */
};

/* What was done to a layer for the sake of the notch. */
struct rewrite_note {
    const struct layer *layer;
    const char *text; /* "2048 -> 8192, 2.00 MiB a core, in the DMA notch: outputs split in 2" */
};

struct pass_log {
    struct rewrite_note *notes;
    size_t note_count;
};

#endif
