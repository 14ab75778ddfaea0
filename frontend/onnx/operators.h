/* The table of ONNX's operators. Its rows stand in operators/, a file for each family. */
#ifndef FRONTEND_ONNX_OPERATORS_H
#define FRONTEND_ONNX_OPERATORS_H

#include "ir/op.h"

struct importer;

#define INPUT(index) (1U << (index))
#define ALL_INPUTS (~0U)

struct onnx_operator {
    const char *name; /* NULL ends a family */
    /* Gives the first output, or NULL after a refusal. Without it the operator is always refused,
     * and `note` is the reason. */
    struct onnx_value *(*import)(struct importer *m);
    size_t required;    /* inputs */
    int variant;        /* for a function that serves several: mostly an `enum op` */
    unsigned constants; /* the inputs that may not depend on the model's */
    const char *note;   /* its other limits, for the manual */
};

extern const struct onnx_operator onnx_elementwise[], onnx_layout[], onnx_indexing[],
    onnx_constants[], onnx_reductions[], onnx_norms[], onnx_products[], onnx_windows[],
    onnx_resizing[], onnx_attention[], onnx_recurrent[];

/* All of them, in no order. NULL past the last. */
const struct onnx_operator *onnx_operator_at(size_t index);

#endif
