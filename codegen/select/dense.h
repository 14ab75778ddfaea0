/* Inputs and outputs that lie without padding (ir/dense.h). */
#ifndef CODEGEN_SELECT_DENSE_H
#define CODEGEN_SELECT_DENSE_H

#include "codegen/select/selector.h"

/* The shape of the surface that holds a tensor so. */
struct shape dense_surface_shape(struct shape shape);
/* Gives the input in hand its first placement. */
void read_dense(struct selector *s, struct operand surface);
/* Copies the output in hand to its surface. */
void write_dense(struct selector *s, struct operand surface);

#endif
