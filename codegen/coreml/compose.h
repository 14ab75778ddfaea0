/* Core ML's common operations, with their results' shapes worked out. They know no graph. */
#ifndef CODEGEN_COREML_COMPOSE_H
#define CODEGEN_COREML_COMPOSE_H

#include "codegen/coreml/mil.h"

struct mil_value mil_apply(struct mil *m, const char *type, struct mil_value x);
/* Both have one rank, or `y` is a scalar. */
struct mil_value mil_combine(struct mil *m, const char *type, struct mil_value x,
                             struct mil_value y);
struct mil_value mil_plus(struct mil *m, struct mil_value x, double term);
/* A factor that is no normal fp16 number is applied in parts, the exact one last. */
struct mil_value mil_times(struct mil *m, struct mil_value x, double factor);
/* Core ML's default for `epsilon` is not zero. */
struct mil_value mil_apply_exactly(struct mil *m, const char *type, struct mil_value x);
/* Takes the places from `begin` up to `end` of one axis. */
struct mil_value mil_slice(struct mil *m, struct mil_value x, int place, int64_t begin, int64_t end,
                           int64_t step);
/* `pairs` has the zeros before and after for each place. */
struct mil_value mil_pad(struct mil *m, struct mil_value x, const int64_t pairs[2 * DEVICE_RANK]);
struct mil_value mil_product(struct mil *m, struct mil_value x, bool x_transposed,
                             struct mil_value y, bool y_transposed);
struct mil_value mil_softmax(struct mil *m, struct mil_value x, int place);
/* `arguments` has room for three more after its `count` values. */
struct mil_value mil_concat(struct mil *m, struct mil_argument *arguments, size_t count, int place,
                            struct shape shape);

#endif
