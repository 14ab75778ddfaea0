/* Writes the user's operations in fewer kinds, in forms that stay right in fp16. Core ML gets
 * these too; what only the chip needs is in legalize.c. */
#include <math.h>

#include "passes/forms.h"
#include "support/fp16.h"

struct decomposition {
    struct decoder_rows rows; /* first, for decoder.c */
    uint8_t *roles;           /* of each old node, through any rearranging */
};

enum { AS_MASK = 1, AS_VALUE = 2 };

/* Apple divides an image by a number with a gain for each channel. */
static struct node *divide_by_gains(struct graph *g, struct node *image, double divisor)
{
    struct shape shape = {MAX_RANK, {1, image->shape.dim[1], 1, 1}};
    return make_binary(g, OP_MUL, image, graph_fill(g, shape, 1 / divisor));
}

static struct node *decompose_division(struct rewriter *r, struct node *a, struct node *b)
{
    struct graph *g = r->graph;
    if (node_is_number(b) && r->options->table_activations && a->op == OP_INPUT &&
        a->shape.rank == MAX_RANK && fabs(log2(fabs(b->source->fill))) <= 14)
        return divide_by_gains(g, a, b->source->fill);
    if (node_is_number(b))
        return make_multiple(g, a, 1 / b->source->fill);
    return make_binary(g, OP_MUL, a->constant ? make_saturated(g, a, false) : a,
                       make_unary(g, OP_RECIPROCAL, b));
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
    if (op == OP_SUB && number_first)
        return make_binary(g, OP_ADD, make_multiple(g, x, -1), make_number(g, saturated));
    return make_binary(g, op, x, make_number(g, saturated));
}

static struct node *decompose_binary(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    struct node *result = node;
    if (node->op == OP_DIV && !(node_is_number(b) && isnan(b->source->fill)))
        result = decompose_division(r, a, b);
    else if (node_is_number(b))
        result = apply_number(g, node->op, a, b->source->fill, false);
    else if (node_is_number(a))
        result = apply_number(g, node->op, b, a->source->fill, true);
    else if (node->op != OP_MUL && (a->constant || b->constant))
        result = make_binary(g, node->op, a->constant ? make_saturated(g, a, false) : a,
                             b->constant ? make_saturated(g, b, node->op == OP_SUB) : b);
    return make_reshape(g, result, node->shape);
}

static struct node *decompose_reduction(struct graph *g, struct node *node)
{
    struct node *x = node->inputs[0];
    struct attrs attrs = attrs_default(OP_REDUCE);
    attrs.reduce.dims = node->attrs.reduce.dims;
    attrs.reduce.maximum = node->op == OP_AMAX;
    if (node->op == OP_MEAN)
        attrs.reduce.scale = (double)shape_elements(node->shape) / (double)shape_elements(x->shape);
    bool reduces = shape_elements(node->shape) < shape_elements(x->shape);
    return make_reshape(g, reduces ? make_reduce(g, x, &attrs) : x, node->shape);
}

/* One table is coarse beside these functions' small values. A gate that is flat at both ends,
 * times x, is not. */
static struct node *decompose_activation(struct graph *g, struct node *node)
{
    struct node *x = node->inputs[0];
    if (node->op == OP_SOFTPLUS)
        return make_binary(g, OP_ADD, make_unary(g, OP_RELU, x),
                           make_unary(g, OP_SOFTPLUS_TAIL, make_unary(g, OP_ABS, x)));
    enum op gate = node->op == OP_SILU ? OP_SIGMOID : OP_GELU_GATE;
    return make_binary(g, OP_MUL, x, graph_add(g, gate, &x, 1, &node->attrs));
}

static struct node *decompose_product(struct graph *g, struct node *node)
{
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    if (a->op == OP_SOFTMAX && a->attrs.dim == last_axis(a) && b->shape.rank > 1)
        return make_weighted_values(g, a->inputs[0], b);
    return decompose_matmul(g, a, b);
}

static struct node *mark_mask(struct graph *g, struct node *input, int roles)
{
    input->attrs.is_mask = roles == AS_MASK;
    if (roles == (AS_MASK | AS_VALUE))
        diag_warning(g->diag, g->layer->loc,
                     "'%s' is an attention mask and has other uses, so it is added to the scores "
                     "even if it is given as bool; for a bool mask, declare an input of its own",
                     g->layer->name);
    return input;
}

static struct node *decompose_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    const struct decomposition *state = r->state;
    switch (node->op) {
    case OP_INPUT:
        return mark_mask(g, node, state->roles[r->origin->id]);
    case OP_LINEAR:
        return decompose_linear(g, node);
    case OP_CONV1D:
    case OP_CONV2D:
        return decompose_convolution(g, node);
    case OP_MATMUL:
        return decompose_product(g, node);
    case OP_SILU:
    case OP_GELU:
    case OP_SOFTPLUS:
        return r->options->table_activations ? node : decompose_activation(g, node);
    case OP_SUM:
    case OP_MEAN:
    case OP_AMAX:
        return decompose_reduction(g, node);
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
        return decompose_norm(r, node);
    case OP_BATCH_NORM:
        return decompose_batch_norm(r, node);
    case OP_ATTENTION:
        return decompose_attention(r, node);
    case OP_EMBEDDING:
        return decompose_embedding(g, node);
    case OP_ROPE:
        return decompose_rope(r, node);
    default:
        return op_is_binary(node->op) ? decompose_binary(r, node) : node;
    }
}

static uint8_t *find_roles(struct arena *arena, const struct graph *graph)
{
    uint8_t *roles = NEW_ARRAY(arena, uint8_t, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++)
        roles[graph->outputs[i].node->id] = AS_VALUE;
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = graph->nodes[i];
        bool rearranges = node->op == OP_RESHAPE || node->op == OP_PERMUTE || node->op == OP_SLICE;
        for (size_t j = 0; j < node->input_count; j++) {
            uint8_t role = node->op == OP_ATTENTION && j == 3 ? AS_MASK : AS_VALUE;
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
