#include "passes/expand/arithmetic.h"

#include <math.h>

#include "passes/apple.h"
#include "passes/constants.h"
#include "support/fp16.h"

/* Which extremes of an input matter to a node, given those of its own result that do. */
static int sides_that_matter(const struct node *node, size_t input, int own)
{
    own &= LOW_MATTERS | HIGH_MATTERS;
    if (node->op == OP_SUB && input == 1)
        return (own & LOW_MATTERS ? HIGH_MATTERS : 0) | (own & HIGH_MATTERS ? LOW_MATTERS : 0);
    if (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_CAT ||
        (node->op == OP_WHERE && input > 0))
        return own;
    bool hides_low = node->op == OP_SOFTMAX || node->op == OP_AMAX || node->op == OP_MAX_POOL2D ||
                     node->op == OP_EXP || node->op == OP_SIGMOID || node->op == OP_RELU ||
                     (node->op == OP_ATTENTION && input == MASK_INPUT);
    return hides_low ? HIGH_MATTERS : LOW_MATTERS | HIGH_MATTERS;
}

/* What `expand` is made of: a product with bools that are all set. */
static bool is_expansion(const struct node *node)
{
    const struct source *ones = node->op == OP_MUL ? node->inputs[1]->source : NULL;
    return ones && ones->kind == SOURCE_FILL && ones->dtype == DTYPE_BOOL && ones->fill == 1;
}

uint8_t *find_roles(struct arena *arena, const struct graph *graph)
{
    uint8_t *roles = NEW_ARRAY(arena, uint8_t, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++)
        roles[graph->outputs[i].node->id] = AS_VALUE | LOW_MATTERS | HIGH_MATTERS;
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = graph->nodes[i];
        bool rearranges = op_has(node->op, TRAIT_REARRANGES) || is_expansion(node);
        for (size_t j = 0; j < node->input_count; j++) {
            int role = node->op == OP_ATTENTION && j == MASK_INPUT ? AS_MASK : AS_VALUE;
            role |= node->op == OP_ADD || node->op == OP_SUB ? AS_TERM : 0;
            role |= sides_that_matter(node, j, roles[i]);
            roles[node->inputs[j]->id] |= rearranges ? roles[i] : (uint8_t)role;
        }
    }
    return roles;
}

/* The value of a constant that has only one, and does not widen the node's other operand. */
static const double *uniform_operand(const struct node *node, size_t input)
{
    const struct node *constant = node->inputs[input];
    bool repeats = constant->op == OP_CONSTANT && constant->source->kind == SOURCE_FILL &&
                   (node->op == OP_MUL || node->op == OP_DIV) &&
                   shape_elements(node->inputs[1 - input]->shape) == shape_elements(node->shape);
    /* An ordinary one is left as the tensor that it is. */
    repeats = repeats && !(fabs(log2(fabs(constant->source->fill))) <= 14);
    return node_is_number(constant) || repeats ? &constant->source->fill : NULL;
}

/* Whether a product by this factor is a mask, as in scores + hidden * -1e9. With (kept - 1) * 1e9
 * the sign is the other, but the factor is larger than any that is meant as a number. */
static bool makes_mask(int roles, double factor)
{
    bool added = !(roles & LOW_MATTERS);
    return (roles & (AS_TERM | AS_MASK)) && (added || !(roles & HIGH_MATTERS)) &&
           (fabs(factor) >= 0x1p24 || (factor < 0) == added);
}

/* `x` is the other operand than `input`, or its reciprocal. */
static struct node *multiply(struct graph *g, const struct node *node, struct node *x, size_t input,
                             int roles)
{
    const double *number = uniform_operand(node, input);
    if (number)
        return make_multiple(g, x, makes_mask(roles, *number) ? fp16_saturate(*number) : *number);
    return make_times_constant(g, x, node->inputs[input]);
}

static struct node *decompose_division(struct rewriter *r, struct node *node, int roles)
{
    struct graph *g = r->graph;
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    struct node *imitation = apple_divide_by_gains(r, node);
    if (imitation != node)
        return imitation;
    if (uniform_operand(node, 1))
        return make_multiple(g, a, 1 / b->source->fill);
    if (b->constant)
        return make_over_constant(g, a, b);
    struct node *inverse = make_unary(g, OP_RECIPROCAL, b);
    return a->constant ? multiply(g, node, inverse, 0, roles) : make_binary(g, OP_MUL, a, inverse);
}

/* A limit may lie beyond fp16 on the side where it has no effect. */
static struct node *decompose_limit(struct graph *g, enum op op, struct node *x, struct node *limit)
{
    bool upper = op == OP_MINIMUM;
    if (!node_is_number(limit))
        return make_binary(g, op, x, make_saturated(g, limit, upper));
    if ((upper ? -limit->source->fill : limit->source->fill) > FP16_MAX)
        warn_of_saturation(g);
    double value = fp16_saturate(limit->source->fill);
    return upper ? make_clamp(g, x, -INFINITY, value) : make_clamp(g, x, value, INFINITY);
}

/* Scores plus a mask may fall below the range of fp16, which hides them all the same. */
static bool applies_mask(const struct node *sum, int roles)
{
    bool has_mask = false;
    for (size_t i = sum->op == OP_SUB; i < 2; i++) {
        const struct node *term = sum->inputs[i];
        while (op_has(term->op, TRAIT_REARRANGES))
            term = term->inputs[0];
        has_mask |= term->constant || (term->op == OP_INPUT && sum->inputs[1 - i]->op != OP_INPUT);
        for (size_t j = 0; term->op == OP_MUL && j < 2; j++)
            has_mask |= node_is_number(term->inputs[j]) &&
                        fabs(term->inputs[j]->source->fill) > FP16_MAX / 8;
    }
    return has_mask && !(roles & LOW_MATTERS);
}

static struct node *decompose_sum(struct rewriter *r, struct node *node, int roles)
{
    struct graph *g = r->graph;
    enum op op = node->op;
    size_t place = node->inputs[1]->constant;
    struct node *x = node->inputs[1 - place];
    struct node *term = node->inputs[place];
    bool subtracted = op == OP_SUB && place == 1;
    bool masks = applies_mask(r->origin, roles) && (op == OP_ADD || subtracted || !term->constant);
    struct node *sum = node;
    if (node_is_number(term)) {
        double value = term->source->fill;
        term = make_number(g, masks && (value > 0) == subtracted ? fp16_saturate(value) : value);
        bool negates = op == OP_SUB && !subtracted;
        sum = make_sum_with_constant(g, negates ? OP_ADD : op,
                                     negates ? make_multiple(g, x, -1) : x, term);
    } else if (term->constant) {
        term = masks ? make_saturated(g, term, subtracted) : term;
        sum = make_sum_with_constant(g, op, place ? x : term, place ? term : x);
    }
    if (sum && masks)
        sum->attrs.may_overflow = true;
    return sum;
}

struct node *decompose_binary(struct rewriter *r, struct node *node, int roles)
{
    struct graph *g = r->graph;
    size_t place = node->inputs[1]->constant;
    struct node *x = node->inputs[1 - place];
    struct node *other = node->inputs[place];
    if (uniform_operand(node, place) && isnan(other->source->fill)) {
        diag_error(g->diag, g->layer->loc, "'%s' has an operand that is not a number (NaN)",
                   g->layer->name);
        return NULL;
    }
    struct node *result = node;
    if (node->op == OP_DIV)
        result = decompose_division(r, node, roles);
    else if (node->op == OP_ADD || node->op == OP_SUB)
        result = decompose_sum(r, node, roles);
    else if (other->constant && node->op == OP_MUL)
        result = multiply(g, node, x, place, roles);
    else if (other->constant)
        result = decompose_limit(g, node->op, x, other);
    return make_reshape(g, result, node->shape);
}

void check_fills(struct graph *g, const struct node *node, int roles)
{
    size_t checked = node->op == OP_ATTENTION ? MASK_INPUT : node->input_count;
    checked = op_has(node->op, TRAIT_WEIGHTED) ? 2 : checked;
    if (node->op == OP_BATCH_NORM || node->op == OP_LAYER_NORM || node->op == OP_RMS_NORM)
        return; /* their constants are worked around, as a bias is */
    for (size_t i = 0; i < checked && i < node->input_count; i++) {
        const struct node *input = node->inputs[i];
        while (input->op == OP_RESHAPE)
            input = input->inputs[0];
        if (input->op != OP_CONSTANT || input->source->kind != SOURCE_FILL)
            continue;
        double fill = input->source->fill;
        if (fabs(fill) > FP16_MAX && !(node->op == OP_CAT && fill < 0 && !(roles & LOW_MATTERS)))
            warn_of_saturation(g);
    }
}
