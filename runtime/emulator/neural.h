/* The parts of the neural engine: reading the cores' streams, summing, and the last stage. */
#ifndef EMULATOR_NEURAL_H
#define EMULATOR_NEURAL_H

#include "hw/weight_format.h"
#include "runtime/emulator/engines.h"
#include "runtime/emulator/lookup.h"

enum { MOST_TAPS = 32 * 32 };

/* The output channels that one core computes at once. */
struct core_batch {
    const uint8_t *rows; /* for each input channel, for each stored tap, `lanes` halves */
    int64_t first_channel;
    int64_t lanes; /* `outputs_x` for each channel */
};

struct tap {
    uint8_t y, x;
    uint16_t stored; /* its place among the stored taps, which include padding */
};

/* The weights of one group of a task. */
struct filters {
    int64_t inputs; /* channels that one output reads */
    struct tap taps[MOST_TAPS];
    int64_t tap_count, stored_taps;
    struct core_batch *batches; /* by rising channel */
    int64_t batch_count;
    float *biases; /* for each lane of each batch; zeros if the streams have none */
    float *scales; /* likewise, but NULL if they have none */

    enum weight_format format;
    /* For each core's palette, the two halves that each byte of indices stands for. */
    uint32_t pairs[CORE_COUNT][256];

    int64_t round_offset;           /* of the streams, where a round stride moves them on */
    int64_t read_bytes[CORE_COUNT]; /* how far each stream has been read */
};

struct neural {
    struct run *run;
    const struct task *task;
    const struct grid *source, *result;
    float bias, scale;
    struct lookup_table table;

    int64_t group;
    struct filters filters;
};

/* Both return false after a fault. The second reads on to the weights of the next group. */
bool neural_open_streams(struct neural *ne);
bool neural_read_filters(struct neural *ne);

/* The current group of a task with weights. */
void neural_convolve(struct neural *ne);

/* Takes what the accumulators hold through the rest of the engine. */
void neural_finish_sums(const struct neural *ne, float *values, int64_t count);

#endif
