/* Small models and weights for the tests of the front ends. */
#ifndef TESTSUITE_READING_H
#define TESTSUITE_READING_H

#include "frontend/frontend.h"
#include "testsuite/common/testing.h"

/* `options` may be NULL. Clears `messages`, and returns NULL if the model is refused. */
struct graph *read_path(struct fixture *f, const char *path,
                        const struct frontend_options *options);
/* Writes the text under that name, which must then be read and verified. */
struct graph *read_text(struct fixture *f, const char *name, const char *text);

/* Pairs of a model's text and a part of the message that must refuse it. */
void assert_refusals(struct fixture *f, const char *name, const char *const (*cases)[2],
                     size_t count);

/* A safetensors file from its header and data. */
char *write_raw_weights(struct fixture *f, const char *name, const char *header, const void *data,
                        size_t data_bytes);
/* Seeded F32 values from 0.5 to 1, with either sign. `tensors` is like "a.weight 4,8 a.bias 4". */
char *write_weights(struct fixture *f, const char *name, const char *tensors);

/* The last node of that layer, which must exist. */
const struct node *layer_node(const struct graph *graph, const char *layer);
/* The graph's layers, other than those of constants, with a space between them. */
char *layer_names(struct fixture *f, const struct graph *graph);
/* `piece`, `count` times over. */
char *repeat(struct fixture *f, const char *piece, size_t count);

#endif
