/* Weights as safetensors: one file, an index of shards, or a folder that holds either. */
#ifndef FRONTEND_WEIGHTS_SAFETENSORS_H
#define FRONTEND_WEIGHTS_SAFETENSORS_H

#include "frontend/weights/source.h"

extern const struct weight_source safetensors_source;

#endif
