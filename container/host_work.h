/* The part of reading a model that is particular to decoders. */
#ifndef CONTAINER_HOST_WORK_H
#define CONTAINER_HOST_WORK_H

#include "container/input_file.h"
#include "container/model.h"

/* For a model whose surfaces and tensors are sound. False after an error. */
bool host_work_check(const struct input_file *file, const struct model *model);

#endif
