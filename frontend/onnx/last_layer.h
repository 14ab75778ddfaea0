#ifndef FRONTEND_ONNX_LAST_LAYER_H
#define FRONTEND_ONNX_LAST_LAYER_H

#include "ir/build.h"

/* The same value as an output's node, with a faint linear layer computed at a larger scale. */
struct node *amplify_last_layer(struct graph *g, struct node *output);

#endif
