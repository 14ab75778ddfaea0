/* From a YAML graph, an .ang program, an ONNX model or a checkpoint to a graph. Weights stay on
 * disk. */
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "frontend/options.h"

bool frontend_read(struct arena *arena, const char *path, const struct frontend_options *options,
                   struct frontend_result *result, struct diag *diag);

#endif
