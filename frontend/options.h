/* What every front end is asked, and what it answers. */
#ifndef FRONTEND_OPTIONS_H
#define FRONTEND_OPTIONS_H

#include "ir/graph.h"
#include "support/file.h"

struct frontend_options {
    const char *weights;            /* replaces the model's own */
    const char *family;             /* an .ang file in place of a built-in decoder family */
    int64_t context;                /* 0: the model's own, or the default */
    const char *const *definitions; /* NAME=VALUE */
    size_t definition_count;
    const char *const *shapes; /* INPUT=N,N,... */
    size_t shape_count;
    const char *const *taps; /* layers whose results are further outputs */
    size_t tap_count;
    bool dry_run; /* a decoder's weights may be absent; shapes then follow from its config */
};

struct frontend_result {
    struct graph *graph;
    const char *target; /* as the model spells it, or NULL */
    const struct loc *target_loc;
    const char *checkpoint; /* the folder of one that was read, or NULL */
    const char **files;     /* every file that was read, or will be for its weights */
    size_t file_count;
    struct file_stamp *stamps; /* of those with weights, from when they were first read */
    size_t stamp_count;
};

#endif
