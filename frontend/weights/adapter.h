/* A PEFT adapter beside a model's weights, which transformers applies without being asked. */
#ifndef FRONTEND_WEIGHTS_ADAPTER_H
#define FRONTEND_WEIGHTS_ADAPTER_H

#include "frontend/reader.h"

#define ADAPTER_WEIGHTS "adapter_model.safetensors"

bool folder_has_adapter(struct arena *arena, const char *folder);
/* Attaches the folder's adapter, if it has one, to the tensors of the reader's store. Only a plain
 * LoRA is taken; anything else is an error that names it. */
bool adapter_attach(struct graph_reader *r, const char *folder);
/* Says that `folder` has an adapter and no model. Returns false. */
bool adapter_is_alone(struct graph_reader *r, const char *folder, const struct loc *loc);

#endif
