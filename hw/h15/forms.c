/* The aspects of form that Apple's compiler was seen to emit for this chip, each with a record
 * that shows it. Written by the target `bless`: do not edit. */
#include "hw/evidence.h"
#include "hw/h15/h15.h"

/* clang-format off */
static const struct recorded_aspect rows[] = {
    {"epilogue linear", "matmul_m1_k256_n256_ty1"},
    {"kernel constant 1x1 transposed", "matmul_m1_k256_n256_ty1"},
    {"ne copy", "binary_pow_1x64x8x8"},
    {"ne copy relu", "unary_relu_c512"},
    {"ne copy table", "binary_maximum_c512_constant_scalar"},
    {"ne copy table transposed", "binary_real_div_1x512x1x1"},
    {"ne copy transposed", "matmul_m1_k256_n256_ty1"},
    {"ne multiply table", "binary_pow_1x64x8x8"},
    {"ne sum table", "unary_rsqrt_c512"},
    {"ne-registers", "binary_maximum_c512_constant_scalar"},
    {"ne-registers bias", "unary_rsqrt_c512"},
    {"ne-registers scale", "unary_exp_c512"},
    {"pe binary add", "binary_add_1x64x8x8"},
    {"pe binary max", "binary_maximum_1x3x224x224"},
    {"pe binary min", "binary_minimum_c64_constant_blob"},
    {"pe binary multiply", "binary_real_div_1x512x1x1"},
    {"pe gain-offset add", "binary_mul_c512_constant_blob"},
    {"pe unary", "binary_add_c512_constant_scalar"},
    {"pe-stages", "binary_add_1x64x8x8"},
    {"pe-stages absolute", "unary_abs_c128"},
    {"pe-stages bias", "binary_add_c512_constant_scalar"},
    {"result ne resident", "binary_pow_1x64x8x8"},
    {"result ne streamed", "binary_maximum_c512_constant_scalar"},
    {"result pe streamed", "binary_add_1x64x8x8"},
    {"source-1 ne resident", "binary_pow_1x64x8x8"},
    {"source-1 ne streamed", "binary_maximum_c512_constant_scalar"},
    {"source-1 pe streamed", "binary_add_1x64x8x8"},
    {"source-2 broadcast-c", "env_bcast_mul_1x768x16x16_runtime_1x1x16x16"},
    {"source-2 broadcast-c broadcast-h broadcast-w", "env_bcast_add_1x96x16x16_runtime_1x1x1x1"},
    {"source-2 broadcast-h broadcast-w", "env_bcast_mul_2x64x8x8_runtime_1x64x1x1"},
    {"source-2 pe resident", "binary_real_div_1x512x1x1"},
    {"source-2 pe streamed", "binary_add_1x64x8x8"},
    {"source-2 transposed", "binary_minimum_c64_constant_blob"},
    {"weights constant fp16", "matmul_m1_k256_n256_ty1"},
};
/* clang-format on */

const struct recorded_forms h15_forms = {rows, COUNT_OF(rows)};
