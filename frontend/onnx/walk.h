/* Imports the nodes of an ONNX graph in order, with its functions and constant branches inlined. */
#ifndef FRONTEND_ONNX_WALK_H
#define FRONTEND_ONNX_WALK_H

#include "frontend/onnx/importer.h"

struct walker;

/* NULL after an error. `shapes` holds a value, without node or cells, for each tensor whose shape
 * the model declares: the walk goes on from there when the tensor's node is refused. */
struct walker *walker_create(struct importer *m, const AneccOnnx__Model *model,
                             const struct names *shapes);
void walker_bind(struct walker *w, const char *name, struct onnx_value *value);
/* Imports what the tensors of these names need, and reports every node that is refused. Gives
 * their values, with `failed` set in those that could not be had. */
struct onnx_value **walker_run(struct walker *w, const char *const *names, size_t count);

#endif
