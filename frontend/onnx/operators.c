/* Joins the families into one table, and adds the operators that are refused for a reason. */
#include "frontend/onnx/operators.h"

#define LOOPS "control flow is not supported"
#define OPEN_SHAPE "the shape of its result depends on the data"
#define QUANTISED "quantised activations are not supported; use the model in floats"
#define RANDOM "the engine has no random numbers"
#define SORTS "the engine cannot sort"
#define SAMPLES "the engine cannot read at places that depend on the data"
#define TRAINS "training is not supported"

static const struct onnx_operator refused[] = {
    {"Loop", .note = LOOPS},
    {"Scan", .note = LOOPS},
    {"SequenceMap", .note = LOOPS},
    {"NonMaxSuppression", .note = OPEN_SHAPE},
    {"Unique", .note = OPEN_SHAPE},
    {"QuantizeLinear", .note = QUANTISED},
    {"DynamicQuantizeLinear", .note = QUANTISED},
    {"QLinearConv", .note = QUANTISED},
    {"QLinearMatMul", .note = QUANTISED},
    {"ConvInteger", .note = QUANTISED},
    {"MatMulInteger", .note = QUANTISED},
    {"Bernoulli", .note = RANDOM},
    {"Multinomial", .note = RANDOM},
    {"RandomNormal", .note = RANDOM},
    {"RandomNormalLike", .note = RANDOM},
    {"RandomUniform", .note = RANDOM},
    {"RandomUniformLike", .note = RANDOM},
    {"TopK", .note = SORTS},
    {"GridSample", .note = SAMPLES},
    {"RoiAlign", .note = SAMPLES},
    {"DeformConv", .note = SAMPLES},
    {"NegativeLogLikelihoodLoss", .note = TRAINS},
    {"SoftmaxCrossEntropyLoss", .note = TRAINS},
    {0},
};

const struct onnx_operator *onnx_operator_at(size_t index)
{
    static const struct onnx_operator *const families[] = {
        onnx_elementwise, onnx_layout,  onnx_indexing, onnx_constants, onnx_reductions, onnx_norms,
        onnx_products,    onnx_windows, onnx_resizing, onnx_attention, onnx_recurrent,  refused};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct onnx_operator *row = families[i]; row->name; row++)
            if (index-- == 0)
                return row;
    return NULL;
}
