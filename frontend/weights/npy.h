/* From a NumPy file to a constant. */
#ifndef FRONTEND_WEIGHTS_NPY_H
#define FRONTEND_WEIGHTS_NPY_H

#include "frontend/reader.h"

/* NULL after an error. */
struct node *reader_npy(struct graph_reader *r, const char *name, const char *path,
                        const struct loc *loc);

#endif
