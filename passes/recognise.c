/* Finds the activations, norms and attention that an exporter has spelled out in arithmetic, and
 * gives them back their names. In pieces they would overflow fp16: a square does at 256, and a
 * cube at 41. By name they reach the safe forms of decompose.c. */
#include <math.h>

#include "ir/evaluate.h"
#include "passes/rewrite.h"

/* Activations are known by their values, not by their spelling: a short run of elementwise
 * operations on one tensor is computed at many points, and compared with each. */

enum { LONGEST_SPELLING = 24 }; /* nodes, numbers included */

struct spelling {
    const struct node *nodes[LONGEST_SPELLING]; /* by falling id, so users stand first */
    double values[LONGEST_SPELLING];
    size_t count;
};

static size_t place_in(const struct spelling *s, const struct node *node)
{
    size_t place = 0;
    while (place < s->count && s->nodes[place]->id > node->id)
        place++;
    return place;
}

/* False if there is no room, or the node is a constant that is not one number. */
static bool spelling_add(struct graph *g, struct spelling *s, const struct node *node)
{
    size_t place = place_in(s, node);
    double number = 0;
    if (place < s->count && s->nodes[place] == node)
        return true;
    if (s->count == LONGEST_SPELLING ||
        (node->constant && !constant_number(g->arena, node, &number)))
        return false;
    for (size_t i = s->count++; i > place; i--) {
        s->nodes[i] = s->nodes[i - 1];
        s->values[i] = s->values[i - 1];
    }
    s->nodes[place] = node;
    s->values[place] = number;
    return true;
}

/* The first node's value, when the node at `source` is x. */
static double spelled_value(struct spelling *s, size_t source, double x)
{
    s->values[source] = x;
    for (size_t i = source; i-- > 0;) {
        const struct node *node = s->nodes[i];
        if (node->constant)
            continue;
        double a = s->values[place_in(s, node->inputs[0])];
        s->values[i] = op_is_unary(node->op)
                           ? op_apply_unary(node->op, &node->attrs.activation, a)
                           : op_apply_binary(node->op, a, s->values[place_in(s, node->inputs[1])]);
    }
    return s->values[0];
}

static const struct activation {
    enum op op;
    bool approximate;
} activations[] = {
    {OP_GELU, false}, {OP_GELU, true}, {OP_SILU, false}, {OP_HARDSWISH, false}, {OP_MISH, false},
};

static double named_value(const struct activation *a, double x)
{
    const struct activation_attrs attrs = {.approximate = a->approximate};
    if (a->op == OP_HARDSWISH)
        return x * op_apply_unary(OP_RELU6, &attrs, x + 3) / 6;
    if (a->op == OP_MISH)
        return x * tanh(op_apply_unary(OP_SOFTPLUS, &attrs, x));
    return op_apply_unary(a->op, &attrs, x);
}

static bool spells(struct spelling *s, size_t source, const struct activation *a)
{
    /* Under half the gap between the two GELUs, and above the error of constants held in fp16. */
    const double tolerance = 2e-4;
    /* Eighths up to 8, then doubling to the end of fp16's range. */
    for (int step = 77; step >= 0; step--) {
        double size = step <= 64 ? step / 8.0 : ldexp(1, step - 61);
        for (int sign = -1; sign <= 1; sign += 2) {
            double wanted = named_value(a, sign * size);
            double error = fabs(spelled_value(s, source, sign * size) - wanted);
            if (!(error <= tolerance * fmax(2 * fabs(wanted), 1)))
                return false;
        }
    }
    return true;
}

static bool is_last_tensor(const struct spelling *s, size_t place)
{
    for (size_t i = place + 1; i < s->count; i++)
        if (!s->nodes[i]->constant)
            return false;
    return true;
}

static struct node *recognise_activation(struct graph *g, struct node *node)
{
    struct spelling s = {{node}, .count = 1};
    bool joins = false; /* a tensor is used twice, as x is by all of these */
    for (size_t i = 0; i < s.count; i++) {
        const struct node *x = s.nodes[i];
        if (x->constant)
            continue;
        bool is_source = joins && is_last_tensor(&s, i) && shape_equal(x->shape, node->shape);
        for (size_t j = 0; is_source && j < COUNT_OF(activations); j++) {
            struct attrs attrs = attrs_default(activations[j].op);
            attrs.activation.approximate = activations[j].approximate;
            if (spells(&s, i, &activations[j]))
                return graph_add(g, activations[j].op, &g->nodes[x->id], 1, &attrs);
        }
        if ((!op_is_unary(x->op) && !op_is_binary(x->op)) || x->attrs.epilogue.scale != 1)
            break;
        for (size_t j = 0; j < x->input_count; j++)
            if (!spelling_add(g, &s, x->inputs[j]))
                return node;
        joins |= x->input_count == 2 && !x->inputs[0]->constant && !x->inputs[1]->constant;
    }
    return node;
}

/* Norms. */

/* The other operand, if the node is `op` of it and a number; else NULL. */
static struct node *beside_number(struct graph *g, const struct node *node, enum op op,
                                  double *number)
{
    for (size_t i = 0; node->op == op && i < (op == OP_DIV ? 1 : 2); i++)
        if (!node->inputs[i]->constant && shape_equal(node->inputs[i]->shape, node->shape) &&
            constant_number(g->arena, node->inputs[1 - i], number))
            return node->inputs[i];
    return NULL;
}

/* Looks through products and quotients by numbers, which it multiplies into `factor`. */
static struct node *unscaled(struct graph *g, struct node *node, double *factor)
{
    for (;;) {
        double number = 1;
        struct node *x = beside_number(g, node, node->op == OP_DIV ? OP_DIV : OP_MUL, &number);
        number = node->op == OP_DIV ? 1 / number : number;
        if (!x || !isnormal(number * *factor))
            return node;
        *factor *= number;
        node = x;
    }
}

/* What the node is one over the square root of, or NULL. */
static struct node *under_inverse_root(struct graph *g, const struct node *node)
{
    double number;
    if (node->op == OP_RSQRT)
        return node->inputs[0];
    bool inverts =
        node->op == OP_RECIPROCAL ||
        (node->op == OP_DIV && constant_number(g->arena, node->inputs[0], &number) && number == 1);
    const struct node *root = inverts ? node->inputs[node->input_count - 1] : NULL;
    return root && root->op == OP_SQRT ? root->inputs[0] : NULL;
}

static bool reduces_alike(const struct node *a, const struct node *b)
{
    const struct int_list *dims = &a->attrs.reduce.dims;
    bool alike = shape_equal(a->shape, b->shape) && dims->count == b->attrs.reduce.dims.count;
    for (int i = 0; alike && i < dims->count; i++)
        alike = dims->at[i] == b->attrs.reduce.dims.at[i];
    return alike;
}

/* The x of x - mean(x), with the mean over the axes of `like`; or NULL. */
static struct node *uncentred(const struct node *node, const struct node *like)
{
    if (node->op != OP_SUB)
        return NULL;
    const struct node *mean = node->inputs[1];
    return mean->op == OP_MEAN && mean->inputs[0] == node->inputs[0] && reduces_alike(mean, like)
               ? node->inputs[0]
               : NULL;
}

/* A norm takes the last axes, so the others are moved ahead of them and back. */
static struct node *make_norm(struct graph *g, enum op op, struct node *x, struct int_list dims,
                              double eps)
{
    struct attrs attrs = attrs_default(op);
    attrs.norm.eps = eps;
    attrs.norm.normalized_shape.count = dims.count;
    struct int_list order = {.count = x->shape.rank};
    struct int_list back = order;
    bool moves = false;
    for (int axis = 0, reduced = 0; axis < order.count; axis++) {
        bool is_reduced = reduced < dims.count && dims.at[reduced] == axis;
        if (is_reduced)
            attrs.norm.normalized_shape.at[reduced] = x->shape.dim[axis];
        back.at[axis] = is_reduced ? order.count - dims.count + reduced++ : axis - reduced;
        order.at[back.at[axis]] = axis;
        moves |= back.at[axis] != axis;
    }
    x = moves ? make_permute(g, x, order) : x;
    x = graph_add(g, op, &x, 1, &attrs);
    return moves ? make_permute(g, x, back) : x;
}

/* x / sqrt(radicand), where the radicand is a multiple of the mean of x squared, plus eps. */
static struct node *recognise_quotient(struct graph *g, struct node *node, struct node *x,
                                       struct node *radicand)
{
    double eps = 0;
    double factor = 1;
    struct node *total = beside_number(g, radicand, OP_ADD, &eps);
    total = unscaled(g, total ? total : radicand, &factor);
    if ((total->op != OP_MEAN && total->op != OP_SUM) || !total->attrs.reduce.keepdim ||
        total->constant || factor < 0 || !(eps >= 0 && isfinite(eps)))
        return node;
    const struct node *square = total->inputs[0];
    if (square->op != OP_MUL || square->inputs[0] != square->inputs[1] ||
        !shape_equal(square->shape, node->shape))
        return node;
    struct node *plain = uncentred(x, total);
    if (square->inputs[0] != x && (!plain || uncentred(square->inputs[0], total) != plain))
        return node;
    if (total->op == OP_SUM)
        factor *= (double)shape_elements(x->shape) / (double)shape_elements(total->shape);
    struct node *y = make_norm(g, plain ? OP_LAYER_NORM : OP_RMS_NORM, plain ? plain : x,
                               total->attrs.reduce.dims, eps / factor);
    return fabs(factor - 1) < 1e-6 ? y : make_with(g, OP_MUL, y, 1 / sqrt(factor));
}

static struct node *recognise_norm(struct graph *g, struct node *node)
{
    if (node->op == OP_DIV && node->inputs[1]->op == OP_SQRT)
        return recognise_quotient(g, node, node->inputs[0], node->inputs[1]->inputs[0]);
    for (size_t i = 0; node->op == OP_MUL && i < 2; i++) {
        struct node *radicand = under_inverse_root(g, node->inputs[1 - i]);
        if (radicand)
            return recognise_quotient(g, node, node->inputs[i], radicand);
    }
    return node;
}

/* Attention. */

/* The same scores with their factor on the queries, since a sum overflows before any factor on
 * its result. Biases, masks and reshapes may follow the factor. */
static struct node *scaled_first(struct graph *g, struct node *scores, int depth)
{
    enum { MOST_STEPS = 6 };
    double factor = 1;
    struct node *product = unscaled(g, scores, &factor);
    if (product->op == OP_MATMUL && !product->constant && fabs(factor) < 1)
        return make_binary(g, OP_MATMUL, make_with(g, OP_MUL, product->inputs[0], factor),
                           product->inputs[1]);
    bool follows = scores->op == OP_ADD || scores->op == OP_WHERE || scores->op == OP_RESHAPE;
    for (size_t i = 0; follows && depth < MOST_STEPS && i < scores->input_count; i++) {
        struct node **in =
            arena_copy(g->arena, scores->inputs, scores->input_count * sizeof(struct node *));
        in[i] = scaled_first(g, in[i], depth + 1);
        if (in[i] != scores->inputs[i])
            return graph_add(g, scores->op, in, scores->input_count, &scores->attrs);
    }
    return scores;
}

static bool has_same_heads(struct shape a, struct shape b)
{
    bool same = a.rank == b.rank && a.rank >= 2 && a.rank <= DEVICE_RANK;
    for (int axis = 0; same && axis < a.rank - 2; axis++)
        same = a.dim[axis] == b.dim[axis];
    return same;
}

/* softmax(scores + mask) @ values, if `scores` is a product; else NULL. */
static struct node *make_attention(struct graph *g, const struct node *node, struct node *scores,
                                   struct node *mask)
{
    struct attrs attrs = attrs_default(OP_ATTENTION);
    double *scale = &attrs.attention.scale;
    *scale = 1;
    const struct node *product = unscaled(g, scores, scale);
    if (product->op != OP_MATMUL || product->constant || (mask && node_is_bool(mask)) ||
        !shape_equal(scores->shape, node->inputs[0]->shape))
        return NULL;
    struct node *in[] = {product->inputs[0], product->inputs[1], node->inputs[1], mask};
    if (!has_same_heads(in[0]->shape, in[1]->shape) || !has_same_heads(in[0]->shape, in[2]->shape))
        return NULL;
    in[0] = unscaled(g, in[0], scale);
    in[1] = make_transpose(g, unscaled(g, in[1], scale));
    return fabs(*scale) <= 1 ? graph_add(g, OP_ATTENTION, in, mask ? 4 : 3, &attrs) : NULL;
}

static struct node *recognise_attention(struct graph *g, struct node *node)
{
    const struct node *softmax = node->inputs[0];
    if (softmax->op != OP_SOFTMAX || softmax->attrs.dim != last_axis(softmax))
        return node;
    struct node *scores = softmax->inputs[0];
    struct node *y = make_attention(g, node, scores, NULL);
    for (size_t i = 0; !y && scores->op == OP_ADD && i < 2; i++)
        y = make_attention(g, node, scores->inputs[i], scores->inputs[1 - i]);
    return y ? y : node;
}

static struct node *recognise_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (node->op == OP_SOFTMAX) {
        struct node *scores = scaled_first(g, node->inputs[0], 0);
        return scores == node->inputs[0] ? node
                                         : graph_add(g, OP_SOFTMAX, &scores, 1, &node->attrs);
    }
    if (node->op == OP_MATMUL)
        return r->uses[r->origin->inputs[0]->id] == 1 ? recognise_attention(g, node) : node;
    if (!op_is_binary(node->op))
        return node;
    struct node *norm = recognise_norm(g, node);
    return norm != node ? norm : recognise_activation(g, node);
}

bool recognise(struct rewriter *r)
{
    return rewrite_graph(r, recognise_node, false);
}
