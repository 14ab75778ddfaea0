/* How Apple's container differs from chip to chip. container/ reads and writes it from this. */
#ifndef HW_CONTAINER_FORM_H
#define HW_CONTAINER_FORM_H

#include "support/base.h"

/* For a word that a chip's program descriptor does not have. */
enum { NOT_IN_DESCRIPTOR = 0 };

/* The load command that describes the program. */
struct program_descriptor_form {
    uint32_t flavor;
    uint32_t bytes;       /* up to its strings */
    uint32_t slot_stride; /* in its table of the slots' addresses */

    /* The places of its words, from the start of the command. */
    uint32_t task_count_at;
    uint32_t procedure_at;    /* the place of the procedure's name */
    uint32_t debug_events_at; /* the bits set in the tasks' debug events, counted over all tasks */
    uint32_t log_events_at;   /* the same for their log events */
    uint32_t unknown_ffff_at; /* 0xffff in every record */

    bool counts_tasks_as_events; /* each task adds one to the debug events */

    /* These may be NOT_IN_DESCRIPTOR. */
    uint32_t first_task_length_at; /* in words, less one; else the task's own header has it */
    uint32_t first_task_start_at;  /* in words */
    uint32_t stream_words_at;
    uint32_t unknown_ones_at; /* two words with every bit set, in every record */
    uint32_t properties_at; /* a count, and from 8 bytes on a tag, a length and a value for each */
    uint32_t unknown_property; /* the value of property 7 in every record, or 0 if it has none */
};

struct container_form {
    uint32_t cpu_subtype;
    bool tasks_first;  /* their segment precedes those of scratch and tensors; else it follows */
    bool inputs_first; /* their segments precede the outputs'; else all are in the order of slots */
    bool wide_ports;   /* a port's address has 64 bits, not 32 */
    bool trims_outputs; /* an output's end leaves out the padding of its last row */
    bool marks_inputs;  /* an input's symbol has the same description as a constant's */
    struct program_descriptor_form descriptor;
};

#endif
