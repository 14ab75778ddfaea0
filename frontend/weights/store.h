/* A model's stored tensors by name, whatever kind of file they are in. None of their data is read.
 */
#ifndef FRONTEND_WEIGHTS_STORE_H
#define FRONTEND_WEIGHTS_STORE_H

#include "frontend/weights/source.h"

struct stored_tensor {
    struct source source;
    const char *type; /* as its file spells it */
    bool readable;    /* source.dtype stands for that type */
    int64_t *dims;
    size_t rank;
    struct {
        struct stored_tensor *up, *down; /* NULL unless an adapter adds scale * up @ down to it */
        double scale;
    } update;
    struct {
        struct stored_tensor *scales; /* NULL unless it is (stored - offset) * scales */
        int64_t row_length;           /* as stored, if rows are padded; else 0 */
        int offset;
    } codes;
    bool is_part;      /* it is read under another tensor's name */
    struct node *node; /* once it has been used */
};

struct weight_store {
    const struct weight_source *source;
    const char *path;
    bool absent; /* the files are not at hand, and it has no tensors */
    struct stored_tensor **tensors;
    size_t count;
    struct names by_name;
    struct names groups; /* "a" and "a.b", for a tensor "a.b.c" */
};

struct weight_store *store_create(struct arena *arena, const struct weight_source *source,
                                  const char *path);
/* Reports a name that is taken, or that would pass a limit. */
bool store_check_name(struct graph_reader *r, const char *name, const struct loc *loc);
void store_add(struct graph_reader *r, struct stored_tensor *tensor);

/* These accept a model without weights. */
struct stored_tensor *store_find(const struct graph_reader *r, const char *name);
/* Whether the name is a tensor's, or leads to one. */
bool store_knows(const struct graph_reader *r, const char *name);
void store_offer(struct graph_reader *r, struct suggestion *suggestion, bool groups);
/* For a tensor that is missing: the end of a sentence if it is there under a prefix, else NULL. */
const char *store_prefix_hint(const struct graph_reader *r, const char *name);

/* The tensor's one node, which the first call adds. */
struct node *store_node(struct graph_reader *r, struct stored_tensor *tensor,
                        const struct loc *loc);

#endif
