/* Values: making them, and asking for their node or their cells. Small constants and all integer
 * ones are folded here, exactly; the rest is left to the graph.
 *
 * Each function that takes a value passes NULL on, and gives NULL after a refusal. */
#ifndef FRONTEND_ONNX_VALUE_H
#define FRONTEND_ONNX_VALUE_H

#include "frontend/onnx/importer.h"

/* Refuses a type that anecc does not read. */
bool expect_type(struct importer *m, int64_t type);
bool is_real(enum element_type type);
/* Of 32 or 64 bits, which the graph's floats cannot stand in for. */
bool is_wide_integer(enum element_type type);
enum dtype dtype_of(enum element_type type);
/* The nearest cell of that type: rounded, or wrapped round. */
union cell narrow_cell(enum element_type type, union cell cell);

/* Refuses negative sizes, and what is past the graph's limits. */
bool expect_sizes(struct importer *m, struct shape shape);
bool shape_from(struct importer *m, struct integers dims, struct shape *shape);
/* Both give a shape that is refused later if the rank passes the limit. */
struct shape with_axis(struct shape shape, int axis, int64_t size);
struct shape without_axis(struct shape shape, int axis);
bool broadcast_shapes(struct importer *m, struct shape a, struct shape b, struct shape *both);
/* The element of `from` that is broadcast to an element of `to`. */
int64_t broadcast_source(struct shape from, struct shape to, int64_t element);

/* Charges work on constants against the limit of the whole model. */
bool spend_cells(struct importer *m, int64_t count);
/* A constant of zeros, whose cells the caller sets. */
struct onnx_value *new_zeros(struct importer *m, enum element_type type, struct shape shape);
struct onnx_value *new_scalar(struct importer *m, enum element_type type, double number);
struct onnx_value *new_list(struct importer *m, struct integers list);
/* `shape` has as many elements as the node. */
struct onnx_value *value_of(struct importer *m, struct node *node, enum element_type type,
                            struct shape shape);
/* Adds an operation to the graph. The result has the node's shape and the first input's type. */
struct onnx_value *value_apply(struct importer *m, enum op op, struct onnx_value *const *inputs,
                               size_t count, const struct attrs *attrs);

struct node *node_of(struct importer *m, struct onnx_value *value);
/* Refuses a value that varies. */
const union cell *cells_of(struct importer *m, struct onnx_value *value);
/* One cell, which cells_of has given, of a value of any type. */
double real_at(const struct onnx_value *value, int64_t element);
/* These give an absent list and the fallback for NULL, and after a refusal. */
struct integers integers_of(struct importer *m, struct onnx_value *value);
double number_of(struct importer *m, struct onnx_value *value, double fallback);
/* A list that was an attribute until opset `since` made it an input. */
struct integers moved_list(struct importer *m, const char *name, int64_t since, size_t input);

/* Whether an operation on these values with a result of that shape is done on cells. */
bool is_folded(struct onnx_value *const *values, size_t count, struct shape result);

#endif
