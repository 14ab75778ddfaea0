/* From a tensor in an ONNX file, or in a file beside it, to a value. */
#ifndef FRONTEND_ONNX_STORED_H
#define FRONTEND_ONNX_STORED_H

#include "frontend/onnx/importer.h"

/* Weights stay on disk. NULL after a refusal. */
struct onnx_value *load_stored(struct importer *m, const AneccOnnx__Tensor *tensor);

#endif
