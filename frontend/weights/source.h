/* A way of storing weights. The store knows tensors by name and shape alone; finding them in
 * files, and getting their values from what is stored, is the business of its source. */
#ifndef FRONTEND_WEIGHTS_SOURCE_H
#define FRONTEND_WEIGHTS_SOURCE_H

#include "frontend/reader.h"

struct stored_tensor;

struct weight_source {
    /* Gives store_add each tensor of the file or folder, and reads none of their data. With
     * `may_be_absent`, files that were not downloaded only mark the store absent. */
    bool (*list)(struct graph_reader *r, const char *path, bool may_be_absent,
                 const struct loc *loc);
    /* Adds the constant that holds a tensor's values. Called once for each tensor that is used.
     * NULL after an error. */
    struct node *(*load)(struct graph_reader *r, const struct stored_tensor *tensor,
                         const struct loc *loc);
};

#endif
