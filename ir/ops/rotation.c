/* The two constants that the pass "quantize" makes of a matrix. ir/constant/ streams both. */
#include "ir/constant/rotate.h"
#include "ir/ops/define.h"
#include "support/fp16.h"

static bool expect_blocks(const struct check *c, size_t input)
{
    return expect_rank(c, input, 2, 2, "a matrix") &&
           expect_channels(c, align_up(c->in[0]->shape.dim[1], ROTATION_BLOCK),
                           c->in[input]->shape.dim[1]);
}

static bool infer_gains(const struct check *c, struct shape *shape)
{
    for (size_t i = 0; i < c->node->input_count; i++)
        if (!expect_blocks(c, i))
            return false;
    *shape = (struct shape){1, {shape->dim[1]}};
    return true;
}

static void evaluate_gains(struct evaluation *e)
{
    int64_t columns = e->node->shape.dim[0], rows = 0;
    uint16_t *row = NEW_ARRAY(e->scratch, uint16_t, columns);
    memset(e->out, 0, sizeof *e->out * (size_t)columns);
    for (size_t m = 0; m < e->node->input_count; m++) {
        for (int64_t r = 0; r < e->node->inputs[m]->shape.dim[0]; r++, rows++) {
            for (int64_t i = 0; i < columns; i++)
                row[i] = fp16_from_float(e->in[m][r * columns + i]);
            survey_row_plain(row, columns, e->out);
        }
    }
    gains_from_sums(e->out, columns, rows);
}

static bool infer_rotate(const struct check *c, struct shape *shape)
{
    return expect_blocks(c, 0) && expect_vectors(c, 1, shape->dim[1]);
}

static void evaluate_rotate(struct evaluation *e)
{
    int64_t columns = e->node->shape.dim[1], count = shape_elements(e->node->shape);
    for (int64_t i = 0; i < count; i++)
        e->out[i] = e->in[0][i] / (ROTATION_NORM * e->in[1][i % columns]);
    for (int64_t i = 0; i < count; i += ROTATION_BLOCK)
        rotate_floats(e->out + i);
}

/* clang-format off */
const struct op_def rotation_ops[OP_COUNT] = {
    [OP_COLUMN_GAINS] = {"column_gains", 0, STAGE_SOURCE, INPUTS(1, MAX_CAT_INPUTS, "matrices"),
                         infer_gains, .evaluate = evaluate_gains},
    [OP_ROTATE] = {"rotate_columns", 0, STAGE_SOURCE, INPUTS(2, 2, "matrix", "gains"),
                   infer_rotate, .evaluate = evaluate_rotate},
};
/* clang-format on */
