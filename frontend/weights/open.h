/* Chooses the source of a model's weights, and fills the store from it. */
#ifndef FRONTEND_WEIGHTS_OPEN_H
#define FRONTEND_WEIGHTS_OPEN_H

#include "frontend/reader.h"

/* Sets r->store. With `may_be_absent`, files that were not downloaded are no error. */
bool store_open(struct graph_reader *r, const char *path, bool may_be_absent,
                const struct loc *loc);

#endif
