/* Rules whose only reason is that Apple's compiler does the same, so that our tasks are ones on
 * record. Any of them can be deleted with its call: results stay right, and only the match with
 * its records is lost.
 *
 * Records have their names in github.com/joshuaswarren/mil-hwx-compiler, research/oracles. The
 * conformance tests compare with those marked *, and pin the shape of the tasks for the others. */
#include "passes/apple.h"

#include <math.h>

/* binary_real_div_c64_constant_scalar: an image that is an input is divided by a number with a gain
 * for each channel. The gain must be a normal fp16 number, and so within 2^14 of 1. */
struct node *apple_divide_by_gains(struct rewriter *r, struct node *node)
{
    struct node *image = node->inputs[0];
    const struct node *divisor = node->inputs[1];
    bool applies = r->options->table_activations && image->op == OP_INPUT &&
                   image->shape.rank == IMAGE_RANK && node_is_number(divisor) &&
                   fabs(log2(fabs(divisor->source->fill))) <= 14;
    if (!applies)
        return node;
    struct shape shape = {IMAGE_RANK, {1, image->shape.dim[1], 1, 1}};
    return make_binary(r->graph, OP_MUL, image,
                       graph_fill(r->graph, shape, 1 / divisor->source->fill));
}

/* unary_rsqrt_c512*: rsqrt(x + number) is one task, with the number as the cores' bias. */
struct node *apple_fuse_epsilon(struct rewriter *r, struct node *node)
{
    if (node->op != OP_RSQRT || !r->options->table_activations)
        return node;
    struct node *sum = node->inputs[0];
    if (sum->op != OP_ADD || sum->attrs.epilogue.scale != 1 || !node_is_number(sum->inputs[1]) ||
        !shape_equal(sum->inputs[0]->shape, node->shape))
        return node;
    struct attrs attrs = node->attrs;
    attrs.activation.eps = sum->inputs[1]->source->fill;
    return graph_add(r->graph, OP_RSQRT, sum->inputs, 1, &attrs);
}

/* env_mm_r2rb_m16_k2048_n2048_tx0_ty1, and the same with m32: 16 or 32 rows run as an image too.
 * The records go from an input to an output; anywhere else it would cost two copies. */
bool apple_folds_few_rows(const struct rewriter *r, const struct node *first)
{
    int64_t rows = shape_span(first->shape, 0, last_axis(first));
    return (rows == 16 || rows == 32) && first->inputs[0]->op == OP_INPUT && origin_is_output(r);
}

/* encoder_conv_c1024_n2048_k1x1_s1_g1_bias0_valid*: a convolution's pieces run from its last
 * channels back. */
bool apple_runs_last_piece_first(const struct node *node)
{
    return node->op == OP_CONV2D;
}

/* binary_real_div_1x512x1x1*: the reciprocal in a division. env_chain_residual_gelu_1x768x1x1: the
 * activation in x + f(x). */
static bool has_table_as_second_operand(const struct node *node)
{
    if (node->op == OP_MUL)
        return node->inputs[1]->op == OP_RECIPROCAL;
    if (node->op != OP_ADD)
        return false;
    const struct node *z = node->inputs[1];
    return op_needs_table(z->op) && z->inputs[0] == node->inputs[0];
}

/* In those records a vector of one value to a line is packed into a row as the table is applied. */
void apple_pack_into_rows(struct graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        if (!has_table_as_second_operand(graph->nodes[i]))
            continue;
        struct node *z = graph->nodes[i]->inputs[1];
        if (!z->attrs.layout.chosen || z->attrs.layout.inner != NO_AXIS)
            continue;
        for (int axis = 0; axis < z->shape.rank; axis++)
            if (z->shape.dim[axis] == shape_elements(z->shape) && z->shape.dim[axis] > 1)
                z->attrs.layout.inner = axis;
    }
}
