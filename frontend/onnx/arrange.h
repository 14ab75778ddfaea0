/* Moving the elements of values, on cells or in the graph. NULL is passed on, as in value.h. */
#ifndef FRONTEND_ONNX_ARRANGE_H
#define FRONTEND_ONNX_ARRANGE_H

#include "frontend/onnx/value.h"

#define SHAPE(...) ((struct shape){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define ORDER(...) ((const int64_t[MAX_RANK]){__VA_ARGS__})

struct onnx_value *value_reshape(struct importer *m, struct onnx_value *x, struct shape shape);
/* `order` holds each of x's axes once. */
struct onnx_value *value_permute(struct importer *m, struct onnx_value *x, const int64_t *order);
/* Exchanges two axes. */
struct onnx_value *value_swap(struct importer *m, struct onnx_value *x, int axis, int other);
/* `count` places that all lie inside the axis. `step` may be negative. */
struct onnx_value *value_slice(struct importer *m, struct onnx_value *x, int axis, int64_t start,
                               int64_t count, int64_t step);
/* ONNX's Gather: the axis is replaced by those of `indices`. */
struct onnx_value *value_take(struct importer *m, struct onnx_value *x, int axis,
                              struct onnx_value *indices);
struct onnx_value *value_cat(struct importer *m, struct onnx_value *const *parts, size_t count,
                             int axis);
/* Broadcasts x against the shape. */
struct onnx_value *value_expand(struct importer *m, struct onnx_value *x, struct shape shape);
/* 0, 1, 2 and so on along the last axis but `trailing`, as int64. */
struct onnx_value *value_count_up(struct importer *m, int64_t count, int trailing);

#endif
