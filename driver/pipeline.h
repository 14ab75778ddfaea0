/* One compile, from the input's path to committed files. */
#ifndef DRIVER_PIPELINE_H
#define DRIVER_PIPELINE_H

#include "codegen/hwx.h"
#include "driver/options.h"

struct compile_job {
    struct arena *arena; /* destroying it removes whatever was not committed */
    struct diag *diag;
    const struct options *options;
    const char *input, *output;
    struct write_options write;

    /* Results, in the arena; NULL where there is none. */
    bool bad_usage;
    const char *ir, *summary, *report_json;
};

/* Call it under arena_try. Reports nothing if it fails because it was cancelled. */
bool pipeline_run(struct compile_job *job);

#endif
