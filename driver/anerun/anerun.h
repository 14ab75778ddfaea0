/* What the files of anerun share. They use a model through ane_rt.h alone. */
#ifndef DRIVER_ANERUN_H
#define DRIVER_ANERUN_H

#include "runtime/ane_rt.h"
#include "support/file.h"
#include "support/interrupt.h"

struct request {
    const char *model_path;
    ane_options options;
    const char **inputs, **outputs, **expected; /* [NAME=]FILE */
    size_t input_count, output_count, expected_count;
    double tolerance_percent; /* of the largest expected value */
    int64_t seed;             /* of random inputs */
    bool list, random_inputs, compare, quiet, verbose;

    int64_t *tokens;
    size_t token_count;
    int64_t generate; /* -1: not asked for */
    bool ignore_end;
    const char *logits_path, *next_logits_path;
};

struct session {
    struct arena *arena;
    struct diag diag;
    struct request request;
    ane_model *model;
};

/* session.c */

/* Opens the request's model on `device` until the arena ends; NULL after an error. */
ane_model *open_model(struct session *s, const char *device);
/* Reports the model's last error. Returns false. */
bool model_failed(struct session *s, const ane_model *model);
/* After a run or a step: false if the user is looking for an overflow and there was one. */
bool check_overflow(struct session *s, const char *when);
void warn_of_infinities(struct session *s, const char *name, const uint16_t *halves, size_t count);
bool flush_results(struct session *s);
double seconds_now(void);
/* For a sentence, which says so if it is no chip. */
const char *device_name(const struct session *s);
void report_speed(const struct session *s, size_t count, const char *unit, double seconds);

/* guard.c */

/* Refuses a path that names `input`, a file that the run reads. */
bool check_not_input(struct session *s, const char *output, const char *input);
/* Refuses, before a run is spent on it, a path that names the model or cannot be written. */
bool check_output(struct session *s, const char *path);
/* Call before the first step of a run. */
void begin_running(const struct session *s);
/* A file that a signal from now on does not leave behind; NULL after an error. */
struct output *open_output(struct session *s, const char *path);

/* expect.c */

struct gap {
    size_t identical, worst; /* a count, and a place */
    double difference;       /* at the worst place; infinite if one side is not a number */
    double largest;          /* of the finite expected values */
};

struct gap measure_gap(const float *got, const float *expected, size_t count);
bool gap_is_tolerated(const struct session *s, struct gap gap);

/* What --expect says of one output. */
struct expectation {
    const char *name, *path;
    const float *values;
    size_t count;
};

bool check_expected(struct session *s, const struct expectation *e, const uint16_t *halves);

/* graph.c */

void list_tensors(struct session *s);
/* One for each --expect; NULL after an error. A decoder's may have a row for each token. */
struct expectation *load_expectations(struct session *s);
/* One for each --output, refused now if it could not be written later; NULL after an error. */
struct binding *plan_outputs(struct session *s, const struct expectation *expected);
bool write_outputs(struct session *s, struct binding *outputs);
/* NULL after an error. */
uint16_t *read_output(struct session *s, const ane_tensor *tensor);
bool run_graph(struct session *s);

/* decoder.c */

const ane_tensor *logits_tensor(const ane_model *model);
bool run_decoder(struct session *s);

/* compare.c: runs the emulator and then the engine on the inputs that s->model holds. */

bool run_and_compare(struct session *s);
/* The same for each token of the request's prompt. */
bool decode_and_compare(struct session *s);

#endif
