/* The aspects of form that Apple's compiler was seen to emit for this chip, each with a record
 * that shows it. Written by the target `bless`: do not edit. */
#include "hw/evidence.h"
#include "hw/h16/h16.h"

/* clang-format off */
static const struct recorded_aspect rows[] = {
    {"epilogue linear", "h16g_conv_k3_c64_n64_s64"},
    {"kernel constant 1x1 transposed", "matmul_m1_k512_n1024_ty1"},
    {"kernel constant 3x3", "h16g_conv_k3_c64_n64_s64"},
    {"kernel run-time 1x1", "h16g_matmul_runtime_256"},
    {"ne copy relu", "unary_relu_c512"},
    {"ne copy table", "binary_real_div_1x64x8x8"},
    {"ne copy transposed", "h16g_reduce_mean_1x64x16x16_axis1"},
    {"ne sum table", "unary_rsqrt_c512"},
    {"ne-registers", "binary_real_div_1x64x8x8"},
    {"ne-registers bias", "unary_rsqrt_c512"},
    {"pe binary add", "binary_add_1x64x8x8"},
    {"pe binary max", "binary_maximum_1x3x224x224"},
    {"pe binary multiply", "binary_real_div_1x64x8x8"},
    {"pe gain-offset add", "binary_mul_c512_constant_blob"},
    {"pe reduce", "h16g_reduce_max_1x1x64x64_axis3"},
    {"pe unary", "binary_sub_c512_constant_scalar"},
    {"pe-stages", "binary_add_1x64x8x8"},
    {"pe-stages absolute", "unary_abs_c128"},
    {"pe-stages bias", "binary_sub_c512_constant_scalar"},
    {"reduction max", "h16g_reduce_max_1x1x64x64_axis3"},
    {"reduction sum", "h16g_reduce_mean_1x1x64x64_axis3"},
    {"result ne resident", "binary_real_div_1x64x8x8"},
    {"result ne streamed", "env_act_silu_1x256x32x32"},
    {"result pe streamed", "binary_add_1x64x8x8"},
    {"result pe streamed buffered", "h16g_reduce_mean_1x64x16x16_axis1"},
    {"result pe streamed interleaved", "h16g_matmul_runtime_256"},
    {"result transposed", "h16g_reduce_mean_1x64x16x16_axis1"},
    {"scratch written", "h16g_matmul_runtime_256"},
    {"source-1 ne resident", "matmul_m1_k512_n1024_ty1"},
    {"source-1 ne streamed", "binary_real_div_1x64x8x8"},
    {"source-1 pe resident", "h16g_reduce_mean_1x64x16x16_axis1"},
    {"source-1 pe streamed", "binary_add_1x64x8x8"},
    {"source-2 broadcast-h broadcast-w", "env_bcast_mul_2x64x8x8_runtime_1x64x1x1"},
    {"source-2 pe resident", "binary_real_div_1x64x8x8"},
    {"source-2 pe streamed", "binary_add_1x64x8x8"},
    {"source-2 transposed", "binary_mul_c512_constant_blob"},
    {"weights constant fp16", "h16g_conv_k3_c64_n64_s64"},
    {"weights run-time fp16", "h16g_matmul_runtime_256"},
};
/* clang-format on */

const struct recorded_forms h16_forms = {rows, COUNT_OF(rows)};
