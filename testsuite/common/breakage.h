/* Breaking a program that runs, to see that the emulator faults and says where. */
#ifndef TESTSUITE_BREAKAGE_H
#define TESTSUITE_BREAKAGE_H

#include "testsuite/common/rig.h"

/* A program on a rig whose other buffers are bound. */
struct subject {
    struct rig *rig;
    struct task *tasks;
    size_t count;
    uint8_t *constants; /* NULL for zeros */
    int64_t constant_bytes;
};

#define AT(member) offsetof(struct task, member)
#define SOURCE1 ports[PORT_SOURCE1]
#define SOURCE2 ports[PORT_SOURCE2]
#define RESULT ports[PORT_RESULT]

/* One member of one task gets `value`; the fault must name the blamed one, and contain `cause`. */
struct breakage {
    const char *chip, *program;
    size_t task, member;
    uint32_t value;
    size_t blamed_task, blamed_member;
    const char *cause;
};

uint32_t *member_at(struct task *task, size_t offset);
/* Sets source 2's too, for a wait that the chip's sources share. */
void set_member(const struct chip *target, struct task *task, size_t offset, uint32_t value);

/* Loads the tasks as they stand, and returns the driver's errno. */
int subject_submit(const struct subject *s);
/* Fails the test unless the subject faults as is said when broken, and runs when whole. */
void subject_check_breakage(const struct subject *s, const struct breakage *b);
/* Flips one to three bits of `stream`, so many times over, and fails the test on a fault that names
 * no task. Returns how many of the mutants ran. */
int subject_run_mutants(const struct subject *s, const struct task_stream *stream, int mutants,
                        uint64_t *seed);

#endif
