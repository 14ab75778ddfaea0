/* From a YAML file that lists operations, or names a checkpoint, to a graph. */
#ifndef FRONTEND_YAML_YAML_H
#define FRONTEND_YAML_YAML_H

#include "frontend/reader.h"

bool read_yaml_graph(struct graph_reader *r, const char *path);

#endif
