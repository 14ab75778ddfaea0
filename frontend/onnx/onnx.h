/* The front end for ONNX models. */
#ifndef FRONTEND_ONNX_ONNX_H
#define FRONTEND_ONNX_ONNX_H

#include "frontend/reader.h"

bool read_onnx_model(struct graph_reader *r, const char *path);

#endif
