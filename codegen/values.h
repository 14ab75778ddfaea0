/* Where each node's result is. A value can exist in several forms, one for each inner axis that
 * a user needed, and may have a home, where it is wanted in the end: an output's surface, its
 * part of a concatenation, or a row of a cache. A producer that writes there saves a copy. */
#ifndef CODEGEN_VALUES_H
#define CODEGEN_VALUES_H

#include "codegen/lower.h"

/* Sets of inner axes. */
#define INNER(axis) (1U << ((axis) + 1))
#define ANY_INNER (~0U)

void values_init(struct lowering *l);

struct view new_temporary(struct lowering *l, struct shape shape, int inner);
size_t new_surface(struct lowering *l, const char *name, enum role role, struct shape shape);
struct view surface_view(struct lowering *l, size_t surface, struct shape shape);

void value_add(struct lowering *l, const struct node *node, struct view view);
void value_set_home(struct lowering *l, const struct node *node, struct view home);
/* Its forms, oldest first; none for a constant that nothing has read yet. */
size_t value_forms(const struct lowering *l, const struct node *node, const struct view **forms);
/* The node that reads it, if it is read once and is no output; else NULL. */
const struct node *value_only_user(const struct lowering *l, const struct node *node);
/* A form with one of these inner axes; or NULL. */
const struct view *value_find(const struct lowering *l, const struct node *node, unsigned inners);
/* The form with this inner axis, made by a copy if there is none. */
struct view value_as(struct lowering *l, const struct node *node, int inner);
/* A fresh copy in row-major order, which any reshape that keeps `inner` can view. */
struct view value_as_dense(struct lowering *l, const struct node *node, int inner);
/* Sees that the value is at `place`, by a copy if need be. */
void value_deliver(struct lowering *l, const struct node *node, struct view place);

/* The inner axis that the node's home or its users ask for, if it is one of `inners`; else
 * `natural`. */
int value_wish(struct lowering *l, const struct node *node, unsigned inners, int natural);
/* Where to write the node with that inner axis. It becomes the node's first form. */
struct view value_place(struct lowering *l, const struct node *node, int inner);

/* The whole of a concatenation or a cache, and the part of it for one input. */
struct view value_whole(struct lowering *l, const struct node *node);
struct view value_part(struct lowering *l, const struct node *node, int64_t start,
                       const struct node *input);

#endif
