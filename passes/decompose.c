/* Writes the user's operations in fewer kinds, in ways that stay right in fp16. Every back end
 * gets these; what only the chip needs is in legalize.c. */
#include <math.h>

#include "passes/apple.h"
#include "passes/expand/attention.h"
#include "passes/expand/decoder.h"
#include "passes/expand/norms.h"
#include "passes/expand/products.h"
#include "support/fp16.h"

struct decomposition {
    struct decoder_rows rows;
    uint8_t *roles; /* of each old node, through any rearranging */
};

enum { AS_MASK = 1, AS_VALUE = 2 };
enum { MASK_INPUT = 3 }; /* of attention, after the queries, keys and values */

static struct node *decompose_division(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    struct node *imitation = apple_divide_by_gains(r, node);
    if (imitation != node)
        return imitation;
    if (node_is_number(b))
        return make_multiple(g, a, 1 / b->source->fill);
    struct node *inverse = make_unary(g, OP_RECIPROCAL, b);
    return make_binary(g, OP_MUL, a->constant ? make_saturated(g, a, false) : a, inverse);
}

static struct node *apply_number(struct graph *g, enum op op, struct node *x, double value,
                                 bool number_first)
{
    if (isnan(value)) {
        diag_error(g->diag, g->layer->loc, "'%s' has an operand that is not a number (NaN)",
                   g->layer->name);
        return NULL;
    }
    double saturated = fp16_saturate(value);
    if (op == OP_MAXIMUM)
        return make_clamp(g, x, saturated, INFINITY);
    if (op == OP_MINIMUM)
        return make_clamp(g, x, -INFINITY, saturated);
    if (op == OP_MUL)
        return make_multiple(g, x, saturated);
    struct node *number = make_number(g, saturated);
    if (op == OP_SUB && number_first)
        return make_binary(g, OP_ADD, make_multiple(g, x, -1), number);
    return make_binary(g, op, x, number);
}

static struct node *decompose_binary(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    struct node *result = node;
    if (node->op == OP_DIV && !(node_is_number(b) && isnan(b->source->fill)))
        result = decompose_division(r, node);
    else if (node_is_number(b))
        result = apply_number(g, node->op, a, b->source->fill, false);
    else if (node_is_number(a))
        result = apply_number(g, node->op, b, a->source->fill, true);
    else if (node->op != OP_MUL && (a->constant || b->constant))
        result = make_binary(g, node->op, a->constant ? make_saturated(g, a, false) : a,
                             b->constant ? make_saturated(g, b, node->op == OP_SUB) : b);
    return make_reshape(g, result, node->shape);
}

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
    int roles = state->roles[r->origin->id];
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
};

static struct node *decompose_node(struct rewriter *r, struct node *node)
{
    if (op_def(node->op)->lower && op_def(node->op)->last_stage == STAGE_SOURCE)
        return op_def(node->op)->lower(r->graph, node);
    if (op_is_unary(node->op))
        return r->options->table_activations ? node : make_accurate(r->graph, node);
    if (op_is_binary(node->op))
        return decompose_binary(r, node);
    return rules[node->op] ? rules[node->op](r, node) : node;
}

static uint8_t *find_roles(struct arena *arena, const struct graph *graph)
{
    uint8_t *roles = NEW_ARRAY(arena, uint8_t, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++)
        roles[graph->outputs[i].node->id] = AS_VALUE;
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = graph->nodes[i];
        bool rearranges = op_has(node->op, TRAIT_REARRANGES);
        for (size_t j = 0; j < node->input_count; j++) {
            uint8_t role = node->op == OP_ATTENTION && j == MASK_INPUT ? AS_MASK : AS_VALUE;
            roles[node->inputs[j]->id] |= rearranges ? roles[i] : role;
        }
    }
    return roles;
}

bool decompose(struct rewriter *r)
{
    struct decomposition state = {.roles = find_roles(r->graph->arena, r->old)};
    r->state = &state;
    bool done = rewrite_graph(r, decompose_node, false);
    r->state = NULL;
    return done;
}
