/* From what a user wrote, in any language, to the graph's nodes. Those that return a node give
 * NULL after an error. */
#ifndef FRONTEND_NODES_H
#define FRONTEND_NODES_H

#include "frontend/reader.h"
#include "ir/schema.h"

char *format_shape(struct arena *arena, const int64_t *dims, size_t rank);

/* Begins a layer and adds one of the user's operations. An input that was left out is NULL. */
struct node *reader_operation(struct graph_reader *r, const char *name, const struct loc *loc,
                              struct attrs_builder *builder, struct node **inputs, size_t count);
struct node *reader_number(struct graph_reader *r, double value, const struct loc *loc);
struct node *reader_constant(struct graph_reader *r, const struct source *source,
                             struct shape shape, const struct loc *loc);
/* Checks the rank; no dimensions at all give [1]. */
bool reader_shape(struct graph_reader *r, const char *name, const int64_t *dims, size_t rank,
                  struct shape *shape, const struct loc *loc);
/* Does nothing for a node that is NULL after an error. */
void reader_output(struct graph_reader *r, const char *name, struct node *node,
                   const struct loc *loc);

/* Lets --tap find the node by that name. reader_operation does this for its layer. */
void reader_note_result(struct graph_reader *r, const char *name, struct node *node);

#endif
