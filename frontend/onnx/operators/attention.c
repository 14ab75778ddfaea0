/* Opset 23's operators for transformers. */
#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"
#include "support/fp16.h"

/* [batch, length, heads * d] -> [batch, heads, length, d], which rank 4 is already. */
static struct onnx_value *by_heads(struct importer *m, struct onnx_value *x, int64_t heads)
{
    if (x->shape.rank == 4)
        return x;
    if (x->shape.rank != 3 || heads < 1)
        return onnx_refuse(m, "it needs inputs of rank 4, or of rank 3 and a count of heads");
    const int64_t *size = x->shape.dim;
    return value_swap(m, value_reshape(m, x, SHAPE(size[0], size[1], heads, size[2] / heads)), 1,
                      2);
}

/* Back to the rank of the first input. */
static struct onnx_value *join_heads(struct importer *m, struct onnx_value *y)
{
    if (!y || operand(m, 0)->shape.rank == 4)
        return y;
    const int64_t *size = y->shape.dim;
    return value_reshape(m, value_swap(m, y, 1, 2), SHAPE(size[0], size[2], size[1] * size[3]));
}

static struct onnx_value *attention(struct importer *m)
{
    int64_t key_heads = int_attribute(m, "kv_num_heads", 0);
    struct onnx_value *in[4] = {by_heads(m, operand(m, 0), int_attribute(m, "q_num_heads", 0))};
    for (size_t i = 1; i < 3; i++) {
        struct onnx_value *parts[] = {operand(m, i + 3), by_heads(m, operand(m, i), key_heads)};
        in[i] = parts[0] ? value_cat(m, parts, 2, 2) : parts[1];
        set_result(m, i, in[i]);
    }
    find_attribute(m, "softmax_precision");
    find_attribute(m, "qk_matmul_output_mode");
    if (real_attribute(m, "softcap", 0) != 0 || operand(m, 6))
        return onnx_refuse(m, "'softcap' and lengths of keys are not supported");
    if (!in[0] || !in[1] || in[1]->shape.rank != 4)
        return NULL;
    struct attrs attrs = attrs_default(OP_ATTENTION);
    attrs.attention.scale = real_attribute(m, "scale", attrs.attention.scale);
    bool is_causal = int_attribute(m, "is_causal", 0);
    attrs.attention.is_causal = is_causal && !operand(m, 3) && !operand(m, 4);
    if (attrs.attention.is_causal || (!is_causal && !operand(m, 3)))
        return join_heads(m, value_apply(m, OP_ATTENTION, in, 3, &attrs));

    struct onnx_value *open = new_scalar(m, ONNX_FLOAT, 0);
    struct onnx_value *shut = new_scalar(m, ONNX_FLOAT, -FP16_MAX);
    in[3] = operand(m, 3) ? operand(m, 3) : open;
    if (in[3] && in[3]->type == ONNX_BOOL)
        in[3] = value_where(m, in[3], open, shut);
    if (is_causal) {
        int64_t past = operand(m, 4) ? operand(m, 4)->shape.dim[2] : 0;
        struct onnx_value *rows = value_count_up(m, in[0]->shape.dim[2], 1);
        struct onnx_value *columns = value_count_up(m, in[1]->shape.dim[2], 0);
        rows = value_with(m, OP_ADD, rows, (double)past);
        in[3] = value_where(m, value_binary(m, OP_LE, columns, rows), in[3], shut);
    }
    in[3] = value_as_mask(m, in[3]);
    return join_heads(m, value_apply(m, OP_ATTENTION, in, 4, &attrs));
}

/* A table of cosines or sines as [batch, 1, length, pairs]. */
static struct onnx_value *angles(struct importer *m, size_t input, int64_t pairs)
{
    struct onnx_value *table = operand(m, input);
    if (operand(m, 3) && table->shape.rank == 2)
        table = value_take(m, table, 0, operand(m, 3));
    if (!table || table->shape.rank != 3 || table->shape.dim[2] != pairs)
        return onnx_refuse(m, "its tables do not fit its input");
    return value_reshape(m, table, with_axis(table->shape, 1, 1));
}

static struct onnx_value *rotary_embedding(struct importer *m)
{
    struct onnx_value *x = by_heads(m, operand(m, 0), int_attribute(m, "num_heads", 0));
    int64_t step = int_attribute(m, "interleaved", 0) ? 2 : 1;
    int64_t turned = int_attribute(m, "rotary_embedding_dim", 0), size = x ? x->shape.dim[3] : 0;
    turned = turned ? turned : size;
    if (turned < 2 || turned > size || turned % 2)
        return onnx_refuse(m, "it needs an even number of elements to turn");
    int64_t pairs = turned / 2;
    struct onnx_value *cosines = angles(m, 1, pairs), *sines = angles(m, 2, pairs);
    struct onnx_value *halves[2], *parts[2];
    for (int i = 0; i < 2; i++)
        halves[i] = value_slice(m, x, 3, i * (step == 2 ? 1 : pairs), pairs, step);
    for (int i = 0; i < 2; i++) {
        struct onnx_value *own = value_binary(m, OP_MUL, halves[i], cosines);
        parts[i] = value_binary(m, i ? OP_ADD : OP_SUB, own,
                                value_binary(m, OP_MUL, halves[1 - i], sines));
        if (parts[i] && step == 2)
            parts[i] = value_reshape(m, parts[i], with_axis(parts[i]->shape, 4, 1));
    }
    struct shape shape = x->shape;
    shape.dim[3] = turned;
    parts[0] = value_reshape(m, value_cat(m, parts, 2, step == 2 ? 4 : 3), shape);
    parts[1] = value_slice(m, x, 3, turned, size - turned, 1);
    return join_heads(m, value_cat(m, parts, 2, 3));
}

const struct onnx_operator onnx_attention[] = {
    {"Attention", attention, 3, .note = "no `softcap`, and no output of scores"},
    {"RotaryEmbedding", rotary_embedding, 3, .constants = INPUT(3)},
    {0},
};
