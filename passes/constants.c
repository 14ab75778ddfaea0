#include "passes/constants.h"

#include <math.h>

#include "ir/evaluate.h"
#include "support/fp16.h"

/* Bounds on the work of finding one constant's sizes. */
enum { MOST_KNOWN_NODES = 64, MOST_KNOWN_ELEMENTS = 1 << 18 };
/* A longer list of values is taken for trained weights. */
enum { MOST_WRITTEN_VALUES = 16 };

/* A bias starts the sum, and so takes from its range: at most 1 part in 32. */
#define MOST_FUSED_BIAS 1024

static bool can_compute(const struct node *node, bool *written, int *visits)
{
    if (++*visits > MOST_KNOWN_NODES || shape_elements(node->shape) > MOST_KNOWN_ELEMENTS)
        return false;
    if (node->op == OP_CONSTANT) {
        enum source_kind kind = node->source->kind;
        int64_t count = shape_elements(node->shape);
        *written &= kind == SOURCE_FILL || (kind == SOURCE_VALUES && count <= MOST_WRITTEN_VALUES);
        bool is_vector = false;
        for (int axis = 0; axis < node->shape.rank; axis++)
            is_vector |= node->shape.dim[axis] == count;
        return kind != SOURCE_FILE || (node->source->fd >= 0 && is_vector);
    }
    bool can = op_is_unary(node->op) || op_is_binary(node->op) || node->op == OP_CAT ||
               op_has(node->op, TRAIT_REARRANGES);
    for (size_t i = 0; can && i < node->input_count; i++)
        can = can_compute(node->inputs[i], written, visits);
    return can;
}

static void take_size(struct sizes *sizes, double value)
{
    sizes->least = value != 0 ? fmin(sizes->least, fabs(value)) : sizes->least;
    sizes->largest = fmax(sizes->largest, fabs(value));
}

bool find_sizes(struct graph *g, const struct node *constant, struct sizes *sizes)
{
    *sizes = (struct sizes){INFINITY, 0, true};
    if (constant && constant->op == OP_CONSTANT && constant->source->kind == SOURCE_FILL) {
        take_size(sizes, constant->source->fill);
        return true;
    }
    int visits = 0;
    if (!constant || !can_compute(constant, &sizes->written, &visits))
        return false;
    struct arena *scratch = arena_child(g->arena);
    const float *values = evaluate_constant(scratch, constant, g->diag);
    for (int64_t i = 0, end = values ? shape_elements(constant->shape) : 0; i < end; i++)
        take_size(sizes, values[i]);
    arena_destroy(scratch);
    return values != NULL;
}

bool can_start_sums(struct graph *g, const struct node *bias)
{
    struct sizes sizes;
    return !find_sizes(g, bias, &sizes) || sizes.largest <= MOST_FUSED_BIAS;
}

static bool are_normal(struct sizes sizes)
{
    return sizes.least >= FP16_MIN_NORMAL && sizes.largest <= FP16_MAX;
}

/* Both parts of a factor move x the same way, so the first overflows only if the whole does. The
 * second is 1 or -1 for an ordinary factor. */
static struct node *times_in_two_steps(struct graph *g, struct node *x, struct node *factors)
{
    struct node *first = make_clamp(g, make_unary(g, OP_ABS, factors), FP16_MIN_NORMAL, 0x1p15);
    struct node *rest = make_binary(g, OP_DIV, factors, first);
    return make_binary(g, OP_MUL, make_binary(g, OP_MUL, x, first), rest);
}

struct node *make_times_constant(struct graph *g, struct node *x, struct node *factors)
{
    struct sizes sizes;
    bool found = find_sizes(g, factors, &sizes);
    /* Trained weights often have a few tiny values, which are lost in the rounding of the rest. */
    if (!sizes.written && sizes.largest >= 0x1p-10)
        sizes.least = sizes.largest;
    return !found || are_normal(sizes) ? make_binary(g, OP_MUL, x, factors)
                                       : times_in_two_steps(g, x, factors);
}

struct node *make_over_constant(struct graph *g, struct node *x, struct node *divisors)
{
    struct sizes sizes;
    struct node *factors = make_unary(g, OP_RECIPROCAL, divisors);
    return !find_sizes(g, factors, &sizes) || are_normal(sizes) ? make_binary(g, OP_MUL, x, factors)
                                                                : times_in_two_steps(g, x, factors);
}

struct node *make_sum_with_constant(struct graph *g, enum op op, struct node *a, struct node *b)
{
    struct sizes sizes;
    struct node *constant = !a || !b ? NULL : b->constant ? b : a;
    if (!find_sizes(g, constant, &sizes) || sizes.largest <= FP16_MAX)
        return make_binary(g, op, a, b);
    if (sizes.largest > 2 * FP16_MAX) { /* then no sum with a finite value fits */
        if (!sizes.written)
            return make_binary(g, op, a, b); /* packing refuses it, with its place in the file */
        warn_of_saturation(g);
    }
    struct node *half = make_clamp(g, make_multiple(g, constant, 0.5), -FP16_MAX, FP16_MAX);
    if (constant == b)
        return make_binary(g, op, make_binary(g, op, a, half), half);
    return make_binary(g, OP_ADD, make_binary(g, op, half, b), half);
}

/* A large value that raises the result is no mask, and is left as it is. */
struct node *make_saturated(struct graph *g, struct node *mask, bool subtracted)
{
    struct sizes sizes;
    if (find_sizes(g, mask, &sizes) && sizes.largest <= FP16_MAX)
        return mask;
    return subtracted ? make_clamp(g, mask, -INFINITY, FP16_MAX)
                      : make_clamp(g, mask, -FP16_MAX, INFINITY);
}

void warn_of_saturation(struct graph *g)
{
    diag_warning(g->diag, g->layer->loc,
                 "'%s' has a constant that is beyond the range of fp16 (65504) and is no mask, so "
                 "its result will be wrong or infinite there",
                 g->layer->name);
}
