/* What the files of libane_rt share: an open model. */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "container/model.h"
#include "runtime/ane_rt.h"
#include "runtime/emulator/emulator.h"

enum { ERROR_BYTES = 2048, HALF_BYTES = sizeof(uint16_t) };

struct ane_model {
    struct arena *arena;
    struct diag diag;
    ane_options options;
    char error[ERROR_BYTES];
    bool is_open; /* ane_open succeeded */

    const char *path;
    int fd;
    const struct model *file;
    ane_tensor *tensors; /* one for each of the file's */
    int64_t **ids;       /* for each: its exact values, if it indexes a table */

    struct device *device;
    struct device_buffer *surfaces, scratch;
    struct program_home *
        *homes;       /* for each main program and its borrowers; those that do not fit share one */
    bool *filled;     /* for each surface: the caller has written or mapped it */
    bool has_results; /* the last run or step succeeded */

    const struct program *running;
    const char *first_overflow;
    bool warned_of_overflow;
    char overflow_task[32]; /* the name, in a file that has no layers */

    const ane_tensor *logits;
    int64_t position;
    const int64_t *tokens; /* of the call in hand */
    int64_t token_count;
    uint8_t **histories; /* for each cache that is a ring: the rows of all positions so far */
    uint16_t *row;       /* holds the longest lookup */
};

/* open.c */

/* Sets the message of ane_error and returns -1. */
int runtime_fail(ane_model *model, const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether there is a model to work on; if not, ane_error still says why. */
bool runtime_is_open(const ane_model *model);
/* Runs `body`, whose argument is the model. Returns 0 or -1. */
int runtime_try(ane_model *model, bool (*body)(void *));

/* program.c */

bool programs_validate(ane_model *model);
/* Allocates every buffer, and loads the programs that stay on the device. */
bool programs_load(ane_model *model);
bool programs_run(ane_model *model, const struct entry *entry);
overflow_watcher programs_note_overflow;

/* tensor.c */

void tensors_describe(ane_model *model);
bool tensors_check_inputs(ane_model *model);
uint16_t *tensor_memory(const ane_model *model, const ane_tensor *tensor);

/* lookup.c */

void lookups_prepare(ane_model *model);
/* Fills one of the look-up's rows from row `index` of its table. */
bool look_up(ane_model *model, const struct lookup *lookup, int64_t row, int64_t index);
/* All the look-ups of a model that is no decoder. */
bool look_up_inputs(ane_model *model);
/* Strides are in bytes. */
void copy_halves(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                 int64_t count);

/* decode.c */

bool decoder_prepare(ane_model *model);

#endif
