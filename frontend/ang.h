/* The .ang language, and the files in it that are built into the compiler. */
#ifndef FRONTEND_ANG_H
#define FRONTEND_ANG_H

#include "frontend/reader.h"

struct document;

struct built_in_file {
    const char *name; /* a model_type, or what a program imports; NULL ends the list */
    const char *path; /* stands for it in messages */
    bool is_family;
    const unsigned char *text;
};

/* Made by the build from frontend/families/. */
extern const struct built_in_file built_in_files[];

/* Runs the program, which adds to r->graph. With a `config` it is a decoder family, and must
 * account for every tensor of the checkpoint. */
bool read_ang_program(struct reader *r, const char *path, const struct document *config);

#endif
