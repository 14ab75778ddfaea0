/* The .ang files of this folder, which are built into the compiler. */
#ifndef FRONTEND_FAMILIES_FAMILIES_H
#define FRONTEND_FAMILIES_FAMILIES_H

#include "support/base.h"

struct built_in_file {
    const char *name; /* a model_type, or what a program imports; NULL ends the list */
    const char *path; /* stands for it in messages */
    bool is_family;
    const unsigned char *text;
};

/* Made by embed.cmake. */
extern const struct built_in_file built_in_files[];

#endif
