/* Where each node's result is. A value can have several placements, one for each inner axis that
 * a user needed, and may have a home, where it is wanted in the end: an output's surface, its
 * part of a concatenation, or a row of a cache. A producer that writes there saves a copy. */
#ifndef CODEGEN_SELECT_PLACEMENT_H
#define CODEGEN_SELECT_PLACEMENT_H

#include "codegen/select/axes.h"
#include "codegen/select/selector.h"

/* Sets of inner axes. */
#define INNER(axis) (1U << ((axis) + 1))
#define ANY_INNER (~0U)

void values_init(struct selector *s);

void value_add(struct selector *s, const struct node *node, struct operand operand);
void value_set_home(struct selector *s, const struct node *node, struct operand home);
/* Oldest first; none for a constant that nothing has read yet. */
size_t value_placements(const struct selector *s, const struct node *node,
                        const struct operand **placements);
size_t value_uses(const struct selector *s, const struct node *node);
/* The list, which product.c keeps, of the value's rows that have been staged as a kernel. */
struct staged_rows **value_staged_rows(struct selector *s, const struct node *node);
/* The node that reads it, if it is read once and is no output; else NULL. */
const struct node *value_only_user(const struct selector *s, const struct node *node);
/* A placement with one of these inner axes; or NULL. */
const struct operand *value_find(const struct selector *s, const struct node *node,
                                 unsigned inners);
/* The placement with this inner axis, made by a copy if there is none. */
struct operand value_as(struct selector *s, const struct node *node, int inner);
/* A fresh copy in row-major order, to which any reshape that keeps `inner` applies. */
struct operand value_as_dense(struct selector *s, const struct node *node, int inner);
/* Sees that the value is at `place`, by a copy if need be. */
void value_deliver(struct selector *s, const struct node *node, struct operand place);
/* A part of a large concatenation goes to its place as soon as it is made, while it is in L2. */
void value_send_home(struct selector *s, const struct node *node);

/* The inner axis that the node's home or its users ask for, if it is one of `inners`; else
 * `natural`. */
int value_wish(struct selector *s, const struct node *node, unsigned inners, int natural);
/* Where to write the node with that inner axis. It becomes the node's first placement. */
struct operand value_place(struct selector *s, const struct node *node, int inner);

/* Of a concatenation or a cache: the axis of its shape along which the parts lie, the whole, and
 * the part for one input. */
int gathering_axis(const struct node *node);
struct operand value_whole(struct selector *s, const struct node *node);
struct operand value_part(struct selector *s, const struct node *node, int64_t start,
                          const struct node *input);

#endif
