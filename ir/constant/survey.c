/* A matrix is cut into runs of rows that follow from its shape. Threads sum a run each, and the
 * runs are added in order, so the number of threads does not show in the result. */
#include "ir/constant/survey.h"

#include <string.h>

#include "ir/constant/rotate.h"
#include "ir/constant/weights.h"

enum {
    MOST_RUNS = 32,
    READ_VALUES = 64 * 1024,              /* stay in the cache */
    TRANSPOSED_READ_VALUES = 1024 * 1024, /* make long reads of a file that has them by column */
};

struct survey {
    const struct weights *weights;
    int64_t rows, columns, rows_per_run, rows_per_read;
    uint16_t *buffers; /* a read for each thread */
    float *sums;       /* for each run */
    bool failed[MOST_RUNS];
    struct weights_fault faults[MOST_RUNS];
};

static void survey_run(void *context, int64_t run, int thread)
{
    struct survey *s = context;
    uint16_t *buffer = s->buffers + thread * s->rows_per_read * s->columns;
    int64_t end = min64((run + 1) * s->rows_per_run, s->rows);
    for (int64_t row = run * s->rows_per_run; row < end; row += s->rows_per_read) {
        int64_t count = min64(s->rows_per_read, end - row);
        s->failed[run] = !weights_read(s->weights, row * s->columns, count * s->columns, buffer,
                                       &s->faults[run]);
        if (s->failed[run])
            return;
        for (int64_t i = 0; i < count; i++)
            survey_row(buffer + i * s->columns, s->columns, s->sums + run * s->columns);
    }
}

static bool add_matrix(struct arena *arena, struct pool *pool, const struct node *matrix,
                       float *sums, struct diag *diag)
{
    struct survey s = {weights_open(arena, matrix, diag), matrix->shape.dim[0],
                       .columns = matrix->shape.dim[1]};
    if (!s.weights)
        return false;
    int64_t values =
        weights_lie_transposed(arena, s.weights) ? TRANSPOSED_READ_VALUES : READ_VALUES;
    s.rows_per_run = max64(ceil_div(s.rows, MOST_RUNS), READ_VALUES / s.columns);
    s.rows_per_read = min64(max64(values / s.columns, 1), s.rows_per_run);
    int64_t runs = ceil_div(s.rows, s.rows_per_run);
    s.buffers = NEW_ARRAY(arena, uint16_t, pool_threads(pool) * s.rows_per_read * s.columns);
    s.sums = NEW_ARRAY(arena, float, runs *s.columns);
    pool_run(pool, runs, survey_run, &s);
    for (int64_t run = 0; run < runs; run++) {
        if (s.failed[run])
            return weights_report(s.weights, &s.faults[run], diag);
        for (int64_t i = 0; i < s.columns; i++)
            sums[i] += s.sums[run * s.columns + i];
    }
    return true;
}

const float *survey_columns(struct arena *arena, struct pool *pool, const struct node *node,
                            struct diag *diag)
{
    struct constant_memo *memo = node->attrs.memo;
    if (memo && memo->filled)
        return memo->values;
    int64_t columns = node->shape.dim[0], rows = 0;
    float *gains = memo ? memo->values : NEW_ARRAY(arena, float, columns);
    memset(gains, 0, sizeof *gains * (size_t)columns);
    for (size_t i = 0; i < node->input_count; i++) {
        struct arena *work = arena_child(arena);
        bool added =
            add_matrix(work, pool ? pool : pool_create(work, 1), node->inputs[i], gains, diag);
        arena_destroy(work);
        if (!added)
            return NULL;
        rows += node->inputs[i]->shape.dim[0];
    }
    gains_from_sums(gains, columns, rows);
    if (memo)
        memo->filled = true;
    return gains;
}
