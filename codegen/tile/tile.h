/* Cuts whole steps into as many as the chip's limits ask for. */
#ifndef CODEGEN_TILE_TILE_H
#define CODEGEN_TILE_TILE_H

#include "codegen/steps.h"

/* Replaces each step by its tiles. False after an error. */
bool tile_steps(struct step_list *list);

#endif
