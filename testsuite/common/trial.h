/* A graph through the whole compiler, a file and the emulator, beside the plain reference. */
#ifndef TESTSUITE_TRIAL_H
#define TESTSUITE_TRIAL_H

#include "codegen/plan.h"
#include "passes/passes.h"
#include "testsuite/common/testing.h"

struct trial {
    struct fixture *f;
    struct arena *arena; /* destroy it when done, if a test makes many trials */
    struct graph *graph;
    float **inputs;
    size_t input_count;
    uint64_t seed;

    struct pass_log log;
    float **results;            /* of the last run, one for each output */
    const char *first_overflow; /* the layer, or NULL */
};

struct trial *trial_begin(struct fixture *f, uint64_t seed);
int64_t trial_below(struct trial *t, int64_t limit);
/* Values that fp16 holds, uniform from `low` to `high`. They may be changed before a run. */
struct node *trial_input(struct trial *t, struct shape shape, double low, double high);
/* Like initialised weights. */
struct node *trial_weights(struct trial *t, struct shape shape);
/* Fails the test if `node` is NULL. */
void trial_output(struct trial *t, struct node *node);

struct plan *trial_plan(struct trial *t, const struct pass_options *options);
void trial_run(struct trial *t, const struct pass_options *options);

/* Both run on each target with the default options, and fail unless every element is within a
 * share of the reference's largest: in the whole output, or in the element's own row. */
void trial_check(struct trial *t, double share);
void trial_check_rows(struct trial *t, double share);
/* The same for the last run alone, with an allowance beside the share. */
void trial_compare(const struct trial *t, bool by_rows, double share, double allowance);

#define SHAPE(...)                                                                                 \
    ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define LIST(...)                                                                                  \
    ((struct int_list){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

#endif
