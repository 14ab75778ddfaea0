/* The tensors of a safetensors file, a shard index or a folder, known by their headers alone. */
#ifndef FRONTEND_STORE_H
#define FRONTEND_STORE_H

#include "frontend/reader.h"

struct tensor {
    struct source source;
    const char *type; /* as the header spells it */
    bool readable;    /* source.dtype stands for that type */
    int64_t *dims;
    size_t rank;
    struct node *node; /* once it has been used */
};

struct store {
    const char *path;
    bool absent; /* the files are not at hand, and it has no tensors */
    struct tensor **tensors;
    size_t count;
    struct names by_name;
    struct names groups; /* "a" and "a.b", for a tensor "a.b.c" */
};

/* Sets r->store. With `may_be_absent`, files that were not downloaded are no error. */
bool store_open(struct reader *r, const char *path, bool may_be_absent, const struct loc *loc);
void store_add(struct reader *r, struct tensor *tensor);

/* These accept a model without weights. */
struct tensor *store_find(const struct reader *r, const char *name);
/* Whether the name is a tensor's, or leads to one. */
bool store_knows(const struct reader *r, const char *name);
void store_offer(struct reader *r, struct suggestion *suggestion, bool groups);

/* The tensor's one node, which the first call adds. */
struct node *store_node(struct reader *r, struct tensor *tensor, const struct loc *loc);

/* Reads one file's tensors. Where `index` is not NULL it maps a tensor to the file meant for it. */
bool safetensors_read(struct reader *r, const char *path, const struct names *index,
                      const struct loc *loc);

#endif
