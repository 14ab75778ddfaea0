/* Writes the user's operations in fewer kinds, in ways that stay right in fp16. Every back end
 * gets these; what only the chip needs is in legalize.c. */
#include "passes/expand/arithmetic.h"
#include "passes/expand/attention.h"
#include "passes/expand/decoder.h"
#include "passes/expand/norms.h"
#include "passes/expand/products.h"

struct decomposition {
    struct decoder_rows rows;
    uint8_t *roles; /* of each old node */
};

static struct node *decompose_reduction(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *x = node->inputs[0];
    struct attrs attrs = attrs_default(OP_REDUCE);
    attrs.reduce.dims = node->attrs.reduce.dims;
    attrs.reduce.maximum = node->op == OP_AMAX;
    if (node->op == OP_MEAN)
        attrs.reduce.scale = (double)shape_elements(node->shape) / (double)shape_elements(x->shape);
    bool reduces = shape_elements(node->shape) < shape_elements(x->shape);
    return make_reshape(g, reduces ? make_reduce(g, x, &attrs) : x, node->shape);
}

static struct node *decompose_product(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    if (a->op == OP_SOFTMAX && a->attrs.dim == last_axis(a) && b->shape.rank > 1)
        return make_weighted_values(g, a->inputs[0], b);
    return make_product(g, a, b);
}

static struct node *mark_mask(struct rewriter *r, struct node *input)
{
    struct graph *g = r->graph;
    const struct decomposition *state = r->state;
    int roles = state->roles[r->origin->id] & (AS_MASK | AS_VALUE);
    input->attrs.is_mask = roles == AS_MASK;
    if (roles == (AS_MASK | AS_VALUE))
        diag_warning(g->diag, g->layer->loc,
                     "'%s' is an attention mask and has other uses, so it is added to the scores "
                     "even if it is given as bool; for a bool mask, declare an input of its own",
                     g->layer->name);
    return input;
}

static struct node *decompose_shared_rope(struct rewriter *r, struct node *node)
{
    struct decomposition *state = r->state;
    return decompose_rope(r, &state->rows, node);
}

/* An operation with no rule stays. The verifier refuses one that should not have. */
static rewrite_rule *const rules[OP_COUNT] = {
    [OP_INPUT] = mark_mask,
    [OP_LINEAR] = decompose_linear,
    [OP_CONV1D] = decompose_convolution,
    [OP_CONV2D] = decompose_convolution,
    [OP_MATMUL] = decompose_product,
    [OP_SUM] = decompose_reduction,
    [OP_MEAN] = decompose_reduction,
    [OP_AMAX] = decompose_reduction,
    [OP_LAYER_NORM] = decompose_norm,
    [OP_RMS_NORM] = decompose_norm,
    [OP_BATCH_NORM] = decompose_batch_norm,
    [OP_ATTENTION] = decompose_attention,
    [OP_EMBEDDING] = decompose_embedding,
    [OP_ROPE] = decompose_shared_rope,
    [OP_ROPE_WITH] = decompose_shared_rope,
};

static struct node *decompose_node(struct rewriter *r, struct node *node)
{
    int roles = ((const struct decomposition *)r->state)->roles[r->origin->id];
    if (op_def(node->op)->lower && op_def(node->op)->last_stage == STAGE_SOURCE)
        return op_def(node->op)->lower(r->graph, node);
    if (op_is_unary(node->op))
        return r->options->table_activations ? node : make_accurate(r->graph, node);
    if (op_is_binary(node->op))
        return decompose_binary(r, node, roles);
    check_fills(r->graph, node, roles);
    return rules[node->op] ? rules[node->op](r, node) : node;
}

bool decompose(struct rewriter *r)
{
    struct decomposition state = {.roles = find_roles(r->graph->arena, r->old)};
    r->state = &state;
    bool done = rewrite_graph(r, decompose_node, false);
    r->state = NULL;
    return done;
}
