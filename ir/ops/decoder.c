/* The operations that depend on a decoder's token or position. Its attention is in attention.c. */
#include <string.h>

#include "ir/evaluate.h"
#include "ir/ops/define.h"

static void copy_floats(float *to, const float *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof *to);
}

static bool expect_table(const struct check *c)
{
    return c->in[0]->constant ||
           REFUSE(c, "expects a constant table, but '%s' is not constant", node_name(c->in[0]));
}

static bool infer_lookup(const struct check *c, struct shape *shape)
{
    const struct lookup_attrs *attrs = &c->attrs->lookup;
    int64_t table = shape_elements(c->in[0]->shape);
    if (!expect_table(c) || !expect_shape_list(c, &attrs->shape, shape) ||
        !expect_within_limits(c, *shape) ||
        (attrs->rows && !expect_between(c, "rows", attrs->rows, shape->dim[0], shape->dim[0])) ||
        !expect_between(c, "count", attrs->count, 1,
                        min64(shape_elements(*shape) / max64(attrs->rows, 1), table)) ||
        !expect_between(c, "start", attrs->start, 0, table - attrs->count))
        return false;
    int64_t moves = attrs->by_position ? c->context - 1 : 0;
    if (moves == 0)
        return expect_between(c, "step", attrs->step, -MAX_ELEMENTS, MAX_ELEMENTS);
    return expect_between(c, "step", attrs->step, -(attrs->start / moves),
                          (table - attrs->count - attrs->start) / moves);
}

static void look_up(struct evaluation *e, const struct lookup_attrs *attrs)
{
    const struct node *node = e->node;
    int64_t index = attrs->by_position ? e->position : e->token;
    int64_t moved;
    e->failed = index < 0 || __builtin_mul_overflow(index, attrs->step, &moved) ||
                moved < -attrs->start ||
                moved > shape_elements(node->inputs[0]->shape) - attrs->count - attrs->start;
    if (e->failed)
        diag_error(e->diag, node->layer->loc, "'%s' has no row %lld", node_name(node),
                   (long long)index);
    else
        copy_floats(e->out, e->in[0] + attrs->start + moved, attrs->count);
}

static void evaluate_lookup(struct evaluation *e)
{
    if (takes_one_token(e, e->node->attrs.lookup.rows))
        look_up(e, &e->node->attrs.lookup);
}

static bool infer_embedding(const struct check *c, struct shape *shape)
{
    shape->dim[0] = 1;
    if (!expect_table(c) || !expect_rank(c, 0, 2, 2, "a table of shape [vocabulary, n]"))
        return false;
    return !c->attrs->lookup.by_position || c->in[0]->shape.dim[0] >= c->context ||
           wrong_shape(c, 0, "a row for each position of the context");
}

static void evaluate_embedding(struct evaluation *e)
{
    int64_t width = e->node->shape.dim[1];
    look_up(e, &(struct lookup_attrs){.step = width,
                                      .count = width,
                                      .by_position = e->node->attrs.lookup.by_position});
}

static bool infer_rope(const struct check *c, struct shape *shape)
{
    const struct rope_attrs *attrs = &c->attrs->rope;
    if (shape->rank != 2 || shape->dim[1] % 2 != 0)
        return wrong_shape(c, 0, "[heads, d] with an even d");
    if (!(attrs->theta > 0 && attrs->factor > 0) || isinf(attrs->theta + attrs->factor))
        return REFUSE(c, "expects 'theta' and 'factor' to be finite and positive");
    if (attrs->scaling != ROPE_LLAMA3)
        return true;
    if (!(attrs->low_freq_factor > 0 && attrs->high_freq_factor >= attrs->low_freq_factor))
        return REFUSE(c, "expects 0 < 'low_freq_factor' <= 'high_freq_factor'");
    return expect_between(c, "original_context", attrs->original_context, 1, MAX_DIMENSION);
}

static bool infer_rope_with(const struct check *c, struct shape *shape)
{
    if (!expect_rank(c, 0, 2, 2, "[heads, d]"))
        return false;
    if (!c->in[1]->constant || c->in[1]->shape.rank != 1 ||
        2 * c->in[1]->shape.dim[0] > shape->dim[1])
        return wrong_shape(c, 1, "a constant with at most d / 2 frequencies");
    return expect_finite(c, "gain", c->attrs->rope.gain);
}

/* The scalings are those of Hugging Face transformers (modeling_rope_utils.py). Llama 3 slows the
 * long waves by `factor`, keeps the short ones, and blends those between. */
static double rope_frequency(const struct rope_attrs *attrs, int64_t head_dim, int64_t pair)
{
    double frequency = pow(attrs->theta, -2 * (double)pair / (double)head_dim);
    if (attrs->scaling == ROPE_PLAIN)
        return frequency;
    double slowed = frequency / attrs->factor;
    double turns = (double)attrs->original_context * frequency / (2 * M_PI);
    if (attrs->scaling == ROPE_LINEAR || turns < attrs->low_freq_factor)
        return slowed;
    if (turns >= attrs->high_freq_factor)
        return frequency;
    double kept =
        (turns - attrs->low_freq_factor) / (attrs->high_freq_factor - attrs->low_freq_factor);
    return (1 - kept) * slowed + kept * frequency;
}

struct turning rope_turning(struct arena *arena, const struct node *rope, struct diag *diag)
{
    bool given = rope->op == OP_ROPE_WITH;
    int64_t pairs = given ? rope->inputs[1]->shape.dim[0] : rope->shape.dim[1] / 2;
    const float *values = given ? evaluate_constant(arena, rope->inputs[1], diag) : NULL;
    if (given && !values)
        return (struct turning){0};
    double *frequencies = NEW_ARRAY(arena, double, pairs);
    for (int64_t pair = 0; pair < pairs; pair++)
        frequencies[pair] =
            given ? values[pair] : rope_frequency(&rope->attrs.rope, 2 * pairs, pair);
    return (struct turning){pairs, frequencies, given ? rope->attrs.rope.gain : 1};
}

bool turn_alike(struct turning a, struct turning b)
{
    return a.pairs == b.pairs && a.gain == b.gain &&
           memcmp(a.frequencies, b.frequencies, (size_t)a.pairs * sizeof *a.frequencies) == 0;
}

static void evaluate_rope(struct evaluation *e)
{
    const struct node *node = e->node;
    const float *x = e->in[0];
    struct turning turning = rope_turning(e->scratch, node, e->diag);
    e->failed = !turning.frequencies;
    copy_floats(e->out, x, shape_elements(node->shape));
    for (int64_t pair = 0; !e->failed && pair < turning.pairs; pair++) {
        double angle = (double)e->position * turning.frequencies[pair];
        for (int64_t i = pair; i < shape_elements(node->shape); i += node->shape.dim[1]) {
            int64_t j = i + turning.pairs;
            e->out[i] = (float)(turning.gain * (x[i] * cos(angle) - x[j] * sin(angle)));
            e->out[j] = (float)(turning.gain * (x[j] * cos(angle) + x[i] * sin(angle)));
        }
    }
}

static bool infer_cache(const struct check *c, struct shape *shape)
{
    if (!expect_between(c, "count", c->attrs->slots, 0, MAX_DIMENSION))
        return false;
    shape->dim[0] += c->attrs->slots;
    return shape->rank == 2 || wrong_shape(c, 0, "[rows, n]");
}

/* The node's own value is its cache: the last row still holds the position before. */
static void evaluate_cache(struct evaluation *e)
{
    int64_t width = e->node->shape.dim[1];
    int64_t slots = e->node->attrs.slots;
    float *last = e->out + slots * width;
    if (!takes_one_token(e, e->node->inputs[0]->shape.dim[0]))
        return;
    if (e->position > 0 && slots > 0)
        copy_floats(e->out + (e->position - 1) % slots * width, last, width);
    copy_floats(last, e->in[0], width);
}

static const char *const scalings[] = {"default", "linear", "llama3", NULL};

/* clang-format off */
const struct op_def decoder_ops[OP_COUNT] = {
    [OP_EMBEDDING] = {
        "embedding", TRAIT_PUBLIC | TRAIT_DECODER, STAGE_SOURCE, INPUTS(1, 1, "table"),
        infer_embedding, evaluate_embedding, ATTRS(ATTR(lookup, by_position, BOOL, "false"))},
    [OP_ROPE] = {
        "rope", TRAIT_PUBLIC | TRAIT_DECODER, STAGE_SOURCE, INPUTS(1, 1, "x"),
        infer_rope, evaluate_rope,
        ATTRS(ATTR(rope, theta, FLOAT, "10000"), CHOICE(rope, scaling, scalings),
              ATTR(rope, factor, FLOAT, "1"), ATTR(rope, low_freq_factor, FLOAT, "1"),
              ATTR(rope, high_freq_factor, FLOAT, "4"), ATTR(rope, original_context, INT, "8192")),
        DEFAULTS(.rope = {.theta = 10000, .factor = 1, .low_freq_factor = 1,
                          .high_freq_factor = 4, .original_context = 8192})},
    [OP_ROPE_WITH] = {
        "rope_with", TRAIT_PUBLIC | TRAIT_DECODER, STAGE_SOURCE, INPUTS(2, 2, "x", "frequencies"),
        infer_rope_with, evaluate_rope, ATTRS(ATTR(rope, gain, FLOAT, "1")),
        DEFAULTS(.rope.gain = 1)},
    [OP_LOOKUP] = {
        "lookup", TRAIT_DECODER, STAGE_LEGAL, INPUTS(1, 1, "table"), infer_lookup, evaluate_lookup,
        TEXT_ATTRS(ATTR(lookup, shape, LIST, ""), ATTR(lookup, start, INT, ""),
               ATTR(lookup, step, INT, ""), ATTR(lookup, count, INT, ""),
               ATTR(lookup, by_position, BOOL, ""), ATTR(lookup, rows, INT, "")),
        DEFAULTS(.lookup.step = 1)},
    [OP_CACHE] = {
        "cache", TRAIT_DECODER, STAGE_LEGAL, INPUTS(1, 1, "x"), infer_cache, evaluate_cache,
        TEXT_ATTRS(NAMED_ATTR("count", slots, INT, ""))},
};
/* clang-format on */
