/* Attention: over whole sequences, and a decoder's over its cache. */
#include <string.h>

#include "ir/graph.h"
#include "ir/ops/define.h"

enum { HEADS_RANK = 4 }; /* [batch, heads, length, d] */

static struct shape by_heads(const struct node *node)
{
    return shape_with_rank(node->shape, HEADS_RANK);
}

static struct node *with_rank(struct graph *graph, struct node *x, int rank)
{
    if (x->shape.rank == 1 || x->shape.rank >= rank)
        return x;
    struct shape shape = shape_with_rank(x->shape, rank);
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape.count = rank;
    memcpy(attrs.shape.at, shape.dim, sizeof shape.dim);
    return graph_append(graph, OP_RESHAPE, &x, 1, &attrs);
}

/* The leading axes of queries and keys broadcast. The operation itself shares only keys. */
static struct node *adapt_attention(struct graph *graph, struct node *const *inputs,
                                    size_t input_count, const struct attrs *attrs)
{
    struct node **in = arena_copy(graph->arena, inputs, input_count * sizeof(struct node *));
    int rank = (int)max64(in[0]->shape.rank, in[1]->shape.rank);
    for (size_t i = 0; i < 3; i++) {
        in[i] = with_rank(graph, in[i], rank);
        if (!in[i])
            return NULL;
    }
    struct shape copies = shape_with_rank((struct shape){0}, rank);
    for (int axis = 0; axis < min64(in[0]->shape.rank, in[1]->shape.rank) - 2; axis++)
        copies.dim[axis] = in[0]->shape.dim[axis] == 1 ? in[1]->shape.dim[axis] : 1;
    if (shape_elements(copies) > 1)
        in[0] = graph_add(graph, OP_MUL, (struct node *[]){in[0], graph_fill(graph, copies, 1)}, 2,
                          NULL);
    return in[0] ? graph_append(graph, OP_ATTENTION, in, input_count, attrs) : NULL;
}

static bool expect_shared_heads(const struct check *c, int64_t heads, int64_t key_heads)
{
    return heads % key_heads == 0 ||
           REFUSE(c, "cannot share the %lld heads of '%s' among the %lld of '%s'", (long long)heads,
                  node_name(c->in[0]), (long long)key_heads, node_name(c->in[1]));
}

/* The default is NaN until the size of a head is known. */
static bool settle_scale(const struct check *c)
{
    double *scale = &c->attrs->attention.scale;
    if (isnan(*scale))
        *scale = 1 / sqrt((double)shape_from_end(c->in[0]->shape, 1));
    return expect_finite(c, "scale", *scale);
}

static bool infer_attention(const struct check *c, struct shape *shape)
{
    if (!expect_rank(c, 0, 2, HEADS_RANK, "queries of shape [..., length, d]"))
        return false;
    int rank = shape->rank;
    struct shape q = shape_with_rank(*shape, HEADS_RANK);
    struct shape k = shape_with_rank(c->in[1]->shape, HEADS_RANK);
    if (c->in[1]->shape.rank != rank || k.dim[3] != q.dim[3] ||
        (k.dim[0] != q.dim[0] && k.dim[0] != 1))
        return cannot_pair(c, "match the queries", 1, "");
    struct shape v = c->in[1]->shape;
    v.dim[rank - 1] = shape_from_end(c->in[2]->shape, 1);
    struct shape scores = *shape;
    scores.dim[rank - 1] = k.dim[2];
    if (!expect_shared_heads(c, q.dim[1], k.dim[1]) || !expect_shape(c, 2, v))
        return false;
    if (c->node->input_count > 3 && c->attrs->attention.is_causal)
        return REFUSE(c, "takes a mask or 'is_causal', not both");
    shape->dim[rank - 1] = v.dim[rank - 1];
    return (c->node->input_count == 3 || expect_broadcast_to(c, 3, scores)) && settle_scale(c);
}

static bool infer_cached_attention(const struct check *c, struct shape *shape)
{
    int heads = c->attrs->attention.rows > 0; /* their axis */
    if (!expect_rank(c, 0, heads + 2, heads + 2, "queries of shape [heads, d]") ||
        !expect_rank(c, 1, heads + 2, heads + 2, "keys of shape [key heads, d]") ||
        (heads &&
         !expect_between(c, "rows", c->attrs->attention.rows, shape->dim[0], shape->dim[0])))
        return false;
    if (c->attrs->attention.softcap != 0 && !(fabs(log2(c->attrs->attention.softcap)) <= 14))
        return REFUSE(c, "expects a 'softcap' from 2 ** -14 to 2 ** 14");
    struct shape k = *shape;
    k.dim[heads] = c->in[1]->shape.dim[heads];
    return expect_shape(c, 1, k) && expect_shape(c, 2, k) &&
           expect_shared_heads(c, shape->dim[heads], k.dim[heads]) &&
           expect_between(c, "window", c->attrs->attention.window, 0, MAX_DIMENSION) &&
           settle_scale(c);
}

/* One query against `count` keys and values, each `stride` elements after the last. */
struct attention_row {
    const float *query, *keys, *values;
    int64_t count, key_size, value_size, key_stride, value_stride;
    double scale, softcap;
    double *scores; /* on entry, the mask to add */
};

static void attend(const struct attention_row *row, float *out)
{
    double largest = -INFINITY;
    for (int64_t j = 0; j < row->count; j++) {
        double score =
            row->scale * dot(row->query, row->keys + j * row->key_stride, 1, row->key_size);
        row->scores[j] += row->softcap > 0 ? row->softcap * tanh(score / row->softcap) : score;
        largest = op_apply_binary(OP_MAXIMUM, largest, row->scores[j]);
    }
    double total = 0;
    for (int64_t j = 0; j < row->count; j++) {
        row->scores[j] = exp(row->scores[j] - largest);
        total += row->scores[j];
    }
    for (int64_t i = 0; i < row->value_size; i++) {
        double sum = 0;
        for (int64_t j = 0; j < row->count; j++)
            sum += row->scores[j] * row->values[j * row->value_stride + i];
        out[i] = largest == -INFINITY ? 0 : (float)(sum / total); /* PyTorch's, if all is masked */
    }
}

static void evaluate_attention(struct evaluation *e)
{
    const struct node *node = e->node;
    struct shape q = by_heads(node->inputs[0]);
    struct shape k = by_heads(node->inputs[1]);
    struct shape v = by_heads(node->inputs[2]);
    const struct node *mask = node->input_count > 3 ? node->inputs[3] : NULL;
    bool keeps = mask && node_is_bool(mask);
    struct attention_row row = {
        .key_size = k.dim[3],
        .key_stride = k.dim[3],
        .value_size = v.dim[3],
        .value_stride = v.dim[3],
        .scale = node->attrs.attention.scale,
        .scores = NEW_ARRAY(e->scratch, double, k.dim[2]),
    };
    for (int64_t i = 0; i < shape_span(q, 0, 3); i++) {
        struct index index = index_of(q, i * q.dim[3]);
        struct index head = {{index.at[0], index.at[1] / (q.dim[1] / k.dim[1]), 0, 0}};
        row.query = e->in[0] + i * q.dim[3];
        row.keys = e->in[1] + element_at(k, head);
        row.values = e->in[2] + element_at(v, head);
        row.count = node->attrs.attention.is_causal ? min64(index.at[2] + 1, k.dim[2]) : k.dim[2];
        for (; index.at[3] < row.count; index.at[3]++) {
            double value = mask ? e->in[3][element_at(by_heads(mask), index)] : 0;
            row.scores[index.at[3]] = !keeps ? value : value != 0 ? 0 : -INFINITY;
        }
        attend(&row, e->out + i * v.dim[3]);
    }
}

static double attention_steps(const struct node *node)
{
    return ((double)shape_elements(node->shape) + (double)shape_elements(node->inputs[0]->shape)) *
           (double)by_heads(node->inputs[1]).dim[2];
}

/* The node's memory holds, for each position, its keys and then its values. */
static void evaluate_cached_attention(struct evaluation *e)
{
    const struct node *node = e->node;
    if (!takes_one_token(e, node->attrs.attention.rows))
        return;
    int64_t size = node->shape.dim[1];
    int64_t width = shape_elements(node->inputs[1]->shape);
    int64_t heads = node->shape.dim[0];
    size_t bytes = (size_t)width * sizeof(float);
    if (!*e->memory)
        *e->memory = arena_array(e->lasting, 2 * bytes, (size_t)e->context);
    float *cache = *e->memory;
    memcpy(cache + 2 * width * e->position, e->in[1], bytes);
    memcpy(cache + 2 * width * e->position + width, e->in[2], bytes);

    int64_t first =
        node->attrs.attention.window ? max64(e->position + 1 - node->attrs.attention.window, 0) : 0;
    int64_t count = e->position + 1 - first;
    for (int64_t head = 0; head < heads; head++) {
        const float *keys = cache + 2 * width * first + head / (heads / (width / size)) * size;
        struct attention_row row = {
            .query = e->in[0] + head * size,
            .keys = keys,
            .values = keys + width,
            .count = count,
            .key_size = size,
            .value_size = size,
            .key_stride = 2 * width,
            .value_stride = 2 * width,
            .scale = node->attrs.attention.scale,
            .softcap = node->attrs.attention.softcap,
            .scores = NEW_ARRAY(e->scratch, double, count),
        };
        attend(&row, e->out + head * size);
    }
}

/* clang-format off */
const struct op_def attention_ops[OP_COUNT] = {
    [OP_ATTENTION] = {
        "scaled_dot_product_attention", TRAIT_PUBLIC, STAGE_SOURCE,
        INPUTS(3, 4, "q", "k", "v", "mask"), infer_attention, evaluate_attention,
        ATTRS(ATTR(attention, is_causal, BOOL, "false"),
              ATTR(attention, scale, FLOAT, "1 / sqrt(d)")),
        IDLE({"dropout_p", "0"}, {"enable_gqa", NULL}), DEFAULTS(.attention.scale = NAN),
        .steps = attention_steps, .adapt = adapt_attention},
    [OP_CACHED_ATTENTION] = {
        "cached_attention", TRAIT_PUBLIC | TRAIT_DECODER, STAGE_LEGAL,
        INPUTS(3, 3, "q", "k", "v"), infer_cached_attention, evaluate_cached_attention,
        ATTRS(ATTR(attention, window, INT, "all"), ATTR(attention, scale, FLOAT, "1 / sqrt(d)"),
              ATTR(attention, softcap, FLOAT, "none")),
        TEXT_ATTRS(ATTR(attention, scale, FLOAT, ""), ATTR(attention, window, INT, ""),
                   ATTR(attention, softcap, FLOAT, ""), ATTR(attention, rows, INT, "")),
        DEFAULTS(.attention.scale = NAN)},
};
/* clang-format on */
