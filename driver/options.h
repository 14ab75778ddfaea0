/* The compiler's options: one table for the library, the command line and --help. */
#ifndef DRIVER_OPTIONS_H
#define DRIVER_OPTIONS_H

#include "frontend/frontend.h"
#include "passes/passes.h"

struct options {
    const struct chip *target; /* NULL: the model's own, or the default */
    enum alias_fix alias;
    bool alias_given; /* the default depends on the kind of output */
    enum weight_storage quantize;
    struct kept_layers *keeps;
    size_t keep_count;
    bool table_activations, fast_norms, serial;
    bool dry_run, verbose, ninja_depfile;
    int jobs;
    int64_t package_bytes;
    double tolerance; /* the share by which an estimate may exceed the baseline's */
    const char *emit_ir, *report, *depfile, *depfile_target, *baseline;

    const char *weights, *family;
    int64_t context;
    int64_t prefill; /* 0 for none */
    bool prefill_given;
    const char **definitions;
    size_t definition_count;
    const char **shapes;
    size_t shape_count;
    const char **taps;
    size_t tap_count;
};

struct option_info {
    const char *name;
    char letter;       /* of the short form, or 0 */
    const char *value; /* what stands for it in help; NULL for a switch */
    const char *help;
};

struct options options_default(void);

enum { MOST_OPTIONS = 64 };

/* NULL past the last. */
const struct option_info *option_at(size_t index);

/* An option's `value` and `help` as people see them, with the names of the chips filled in. */
struct option_text {
    char value[256], help[256];
};

struct option_text option_text(const struct option_info *option);

/* Copies `value` to `arena`. Reports an unknown name or a bad value and changes nothing. */
bool options_set(struct options *options, struct arena *arena, const char *name, const char *value,
                 struct diag *diag);

#endif
