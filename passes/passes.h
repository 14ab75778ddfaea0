/* The passes, each from a graph to a new graph, and the order in which they run. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "hw/chip.h"
#include "ir/graph.h"

enum alias_fix { ALIAS_SPLIT, ALIAS_SPLIT_INPUT, ALIAS_PAD, ALIAS_OFF };

struct pass_options {
    const struct chip *target;
    bool core_ml; /* for Core ML, which tiles and lays out for itself */
    enum alias_fix alias;
    bool table_activations; /* Apple's one table, in place of the accurate forms */
    bool fast_norms;        /* Apple's three tasks, in place of the forms that are safe in fp16 */
};

/* What the alias pass did to a layer. */
struct rewrite_note {
    const struct layer *layer;
    const char *text; /* "2048 -> 8192, 2.00 MiB a core, in the DMA notch: outputs split in 2" */
};

struct pass_log {
    struct rewrite_note *notes;
    size_t note_count;
};

/* The name and purpose of the pass at `index` in the pipeline; false past its end. The first,
 * "input", changes nothing. */
bool pass_describe(size_t index, const char **name, const char **purpose);

/* Runs the pipeline, verifying after each pass, and stops after the pass named `last` if that
 * is not NULL. Leaves `graph` as it was. NULL after an error. */
struct graph *passes_run(const struct graph *graph, const struct pass_options *options,
                         const char *last, struct pass_log *log);

#endif
