/* Products of matrices: linear and matmul. */
#include "ir/graph.h"
#include "ir/ops/define.h"

enum { ROW = MAX_RANK - 2, COLUMN = MAX_RANK - 1 }; /* axes of a widened shape */

/* PyTorch's linear also takes a vector for a weight, and a bias that only broadcasts. */
static struct node *adapt_linear(struct graph *graph, struct node *const *inputs,
                                 size_t input_count, const struct attrs *attrs)
{
    bool is_dot = inputs[1]->shape.rank == 1;
    struct shape row = {1, {is_dot ? 1 : inputs[1]->shape.dim[0]}};
    struct shape bias = input_count > 2 ? inputs[2]->shape : row;
    bool broadcasts =
        bias.rank <= inputs[0]->shape.rank &&
        (shape_elements(bias) == 1 || shape_equal(bias, shape_with_rank(row, bias.rank)));
    if (input_count > 3 || !broadcasts || (!is_dot && shape_equal(bias, row)))
        return graph_append(graph, OP_LINEAR, inputs, input_count, attrs);
    struct node *product = graph_append(graph, is_dot ? OP_MATMUL : OP_LINEAR, inputs, 2, NULL);
    if (!product || input_count == 2)
        return product;
    return graph_append(graph, OP_ADD, (struct node *[]){product, inputs[2]}, 2, NULL);
}

static bool infer_linear(const struct check *c, struct shape *shape)
{
    if (!expect_rank(c, 1, 2, 2, "a weight of shape [outputs, inputs]"))
        return false;
    struct shape weight = c->in[1]->shape;
    if (!expect_channels(c, weight.dim[1], shape_from_end(*shape, 1)))
        return false;
    shape->dim[shape->rank - 1] = weight.dim[0];
    return expect_vectors(c, 2, weight.dim[0]);
}

static void evaluate_linear(struct evaluation *e)
{
    const struct node *node = e->node;
    int64_t outputs = node->inputs[1]->shape.dim[0];
    int64_t inputs = node->inputs[1]->shape.dim[1];
    for (int64_t i = 0, end = shape_elements(node->shape); i < end; i++) {
        double sum =
            dot(e->in[0] + i / outputs * inputs, e->in[1] + i % outputs * inputs, 1, inputs);
        e->out[i] = apply_epilogue(node, node->input_count > 2 ? sum + e->in[2][i % outputs] : sum);
    }
}

static bool infer_matmul(const struct check *c, struct shape *shape)
{
    struct shape a = c->in[0]->shape;
    struct shape b = c->in[1]->shape;
    if (shape_from_end(a, 1) != shape_from_end(b, b.rank > 1 ? 2 : 1))
        return cannot_pair(c, "multiply", 1, ": the inner dimensions differ");
    struct shape batch_a = a;
    struct shape batch_b = b;
    batch_a.rank = a.rank > 2 ? a.rank - 2 : 0;
    batch_b.rank = b.rank > 2 ? b.rank - 2 : 0;
    if (!shape_broadcast(batch_a, batch_b, shape))
        return cannot_pair(c, "multiply", 1, ": the batches do not broadcast");
    if (a.rank > 1)
        shape->dim[shape->rank++] = shape_from_end(a, 2);
    if (b.rank > 1)
        shape->dim[shape->rank++] = shape_from_end(b, 1);
    return true;
}

static void evaluate_matmul(struct evaluation *e)
{
    const struct node *node = e->node;
    struct shape a = widened(node->inputs[0]);
    struct shape b = widened(node->inputs[1]);
    if (node->inputs[1]->shape.rank == 1) { /* a vector is one column */
        b.dim[ROW] = b.dim[COLUMN];
        b.dim[COLUMN] = 1;
    }
    struct shape result = a;
    for (int axis = 0; axis < ROW; axis++)
        result.dim[axis] = max64(a.dim[axis], b.dim[axis]);
    result.dim[COLUMN] = b.dim[COLUMN];
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index row = index_of(result, i);
        struct index column = row;
        row.at[COLUMN] = column.at[ROW] = 0;
        e->out[i] = apply_epilogue(node, dot(e->in[0] + element_at(a, row),
                                             e->in[1] + element_at(b, column), b.dim[COLUMN],
                                             a.dim[COLUMN]));
    }
}

static double product_steps(const struct node *node)
{
    return (double)shape_elements(node->shape) * (double)shape_from_end(node->inputs[0]->shape, 1);
}

/* clang-format off */
const struct op_def product_ops[OP_COUNT] = {
    [OP_LINEAR] = {"linear", TRAIT_PUBLIC | TRAIT_PRODUCT | TRAIT_WEIGHTED, STAGE_LEGAL,
                   INPUTS(2, 3, "x", "weight", "bias"), infer_linear, evaluate_linear,
                   .steps = product_steps, .adapt = adapt_linear},
    [OP_MATMUL] = {"matmul", TRAIT_PUBLIC | TRAIT_PRODUCT, STAGE_LEGAL,
                   INPUTS(2, 2, "a", "b"), infer_matmul, evaluate_matmul, .steps = product_steps},
};
/* clang-format on */
