/* The rules that each operation sets its inputs and attributes. Private to ir/. */
#ifndef IR_INFER_H
#define IR_INFER_H

#include "ir/graph.h"

/* Checks `node`, brings its attributes to their normal form, and sets `constant` and, unless it
 * is an input or a constant, `shape`. Reports at the node's layer. */
bool infer_node(const struct graph *graph, struct node *node);

#endif
