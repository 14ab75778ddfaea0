/* The emulator on a bench: bare tasks and buffers, with no file and no compiler around them. */
#ifndef TESTSUITE_RIG_H
#define TESTSUITE_RIG_H

#include "runtime/emulator/emulator.h"
#include "testsuite/common/record.h"
#include "testsuite/common/testing.h"

struct rig {
    struct fixture *f;
    struct arena *arena; /* destroy it to free the device early */
    const struct chip *target;
    struct submit_device *emulator;
    struct device *device; /* the same */
    struct device_buffer slots[SLOT_COUNT], bootstrap;
    struct submission submission;
};

struct rig *rig_open(struct fixture *f, struct emulator_options options);
/* A zeroed buffer in `slot`; with `written`, the host claims to have filled it. */
uint8_t *rig_bind(struct rig *rig, uint32_t slot, int64_t bytes, bool written);
/* Scratch, inputs and the output of a record. */
void rig_bind_record(struct rig *rig, const struct record *record);
/* Puts a program in slot 0, in place of any other. `constants` may be NULL for zeros. */
void rig_load(struct rig *rig, const struct task_stream *stream, const void *constants,
              int64_t constant_bytes);
void rig_load_tasks(struct rig *rig, const struct task *tasks, size_t count, const void *constants,
                    int64_t constant_bytes);
/* Returns the driver's errno, and leaves only this submission's messages in the fixture. */
int rig_submit(struct rig *rig);
/* Fails the test, with the emulator's message, unless the program runs. */
void rig_run(struct rig *rig);

/* A task of this size, in and out, that computes nothing yet; for the NE, a copy. */
struct task task_of_size(enum task_type type, int64_t channels, int64_t height, int64_t width);
/* Streams each port from or to a new surface of its own, in slot PORT_SLOTS + its index. */
enum { PORT_SLOTS = 6 };
void rig_connect(struct rig *rig, struct task *task);
/* Orders and completes a lone task, and loads it. */
void rig_load_task(struct rig *rig, struct task *task, const void *constants,
                   int64_t constant_bytes);
/* Element `index`, in the task's row-major order of group, channel, row and column. */
uint8_t *rig_element(const struct rig *rig, const struct task *task, enum port_index port,
                     int64_t index);

void put_half(uint8_t *memory, int64_t offset, double value);
double get_half(const uint8_t *memory, int64_t offset);
/* A value that fp16 holds, between -limit and limit. */
double random_half(uint64_t *seed, double limit);

/* The tests' own packer, which shares nothing with the compiler's or with the emulator's reader. */
struct layer_weights {
    const float *weights; /* [output][input][y][x] */
    const float *biases;  /* used if the task has bias rows */
    const uint16_t *table;
};
/* Writes the stream that `task` has `core` read, and returns its size in whole lines. */
uint32_t pack_core(const struct chip *target, const struct task *task,
                   const struct layer_weights *layer, int64_t core, uint8_t *stream);
/* Lays the streams out back to back, and loads the task with them. */
void rig_load_layer(struct rig *rig, struct task *task, const struct layer_weights *layer);

#endif
