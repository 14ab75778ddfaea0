/* Arithmetic on values, on cells or in the graph. NULL is passed on, as in value.h. */
#ifndef FRONTEND_ONNX_ARITHMETIC_H
#define FRONTEND_ONNX_ARITHMETIC_H

#include "frontend/onnx/arrange.h"

enum { FP16_EXACT_INTEGERS = 2048 };

/* `attrs` may be NULL. */
struct onnx_value *value_unary(struct importer *m, enum op op, struct onnx_value *x,
                               const struct attrs *attrs);
/* A function of a constant's cells. */
struct onnx_value *value_mapped(struct importer *m, struct onnx_value *x, double (*f)(double));
/* Broadcasts. A comparison gives bools, and anything else the type of `a`. */
struct onnx_value *value_binary(struct importer *m, enum op op, struct onnx_value *a,
                                struct onnx_value *b);
/* The same with a number of a's type. */
struct onnx_value *value_with(struct importer *m, enum op op, struct onnx_value *a, double number);
struct onnx_value *value_where(struct importer *m, struct onnx_value *condition,
                               struct onnx_value *a, struct onnx_value *b);
struct onnx_value *value_cast(struct importer *m, struct onnx_value *x, enum element_type type);
/* Bools with a new axis of `depth`, true at the place that each integer of x names. With `wraps`, a
 * negative one counts from the end. */
struct onnx_value *value_one_hot(struct importer *m, struct onnx_value *x, int axis, int64_t depth,
                                 bool wraps);
/* A constant with values below fp16's range is a mask, and those become its lowest number. */
struct onnx_value *value_as_mask(struct importer *m, struct onnx_value *x);

/* A set of axes, with a bit for each. */
#define AXIS(axis) (1U << (axis))
/* No list at all gives every axis. */
bool settle_axes(struct importer *m, struct integers given, int rank, unsigned *axes);
/* Keeps the axes, with a size of 1. `ord` is for OP_VECTOR_NORM. */
struct onnx_value *value_reduce(struct importer *m, enum op op, struct onnx_value *x, unsigned axes,
                                double ord);

#endif
