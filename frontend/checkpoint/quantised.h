/* Checkpoints whose config says that they are quantised. Those of the compressed-tensors package
 * with a scale for each row are read; the engine has no scales by block, so others are refused. */
#ifndef FRONTEND_CHECKPOINT_QUANTISED_H
#define FRONTEND_CHECKPOINT_QUANTISED_H

#include "frontend/json.h"

/* Checks the settings in `object`, which is the config or its part named `parent`. Sets
 * `*is_quantised` if they describe weights that can be read. */
bool check_quantisation(struct graph_reader *r, const struct document *config, const json_t *object,
                        const struct setting *parent, bool *is_quantised);
/* Gives each layer's integers and scales the one name that its family asks for, LAYER.weight. */
bool join_codes_and_scales(struct graph_reader *r);

#endif
