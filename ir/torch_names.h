/* PyTorch's functions by name, whether or not anecc has them. */
#ifndef IR_TORCH_NAMES_H
#define IR_TORCH_NAMES_H

#include "support/text.h"

/* suggestion_hint for an unknown operation. A function of PyTorch's is not misspelt, so it gets no
 * suggestion, however like another its name is. */
const char *operation_hint(const struct suggestion *suggestion, struct arena *arena);

#endif
