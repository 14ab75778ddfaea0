/* From a program in the .ang language to a graph. */
#ifndef FRONTEND_ANG_ANG_H
#define FRONTEND_ANG_ANG_H

#include "frontend/reader.h"

struct document;

/* Runs the program, which adds to r->graph. With a `config` it is a decoder family, and must
 * account for every tensor of the checkpoint. */
bool read_ang_program(struct graph_reader *r, const char *path, const struct document *config);

#endif
