/* Takes the node of an output, and gives one that keeps small results precise.
 *
 * The cores round each product to a multiple of 2^-16, however small the sum is. A classifier with
 * small weights can have results of 0.01, of which that rounding is several percent. Larger weights
 * and a factor on the result cost no task. Only last layers are looked at, since judging a layer
 * means reading its weights. */
#include "frontend/onnx/last_layer.h"

#include "ir/evaluate.h"

enum { MOST_WEIGHTS_READ = 1 << 21 };

/* A layer is faint if each row of its weights, and each bias, is shorter than this. With the gain,
 * its sums then stay within about four times the size of its inputs. */
#define FAINT_LENGTH 0.5
#define GAIN 8

/* Of a constant seen as rows of `width`. */
static bool is_faint(struct graph *g, const struct node *weight, int64_t width)
{
    const struct node *stored = weight;
    while (stored->op == OP_PERMUTE || stored->op == OP_RESHAPE)
        stored = stored->inputs[0];
    if (stored->op != OP_CONSTANT || shape_elements(weight->shape) > MOST_WEIGHTS_READ ||
        (stored->source->kind == SOURCE_FILE && stored->source->fd < 0))
        return false;
    struct arena *scratch = arena_child(g->arena);
    const float *values = evaluate_constant(scratch, weight, g->diag);
    int64_t count = shape_elements(weight->shape);
    bool faint = values != NULL;
    for (int64_t row = 0; faint && row < count; row += width) {
        double squares = 0;
        for (int64_t i = row; i < row + width; i++)
            squares += (double)values[i] * values[i];
        faint = squares < FAINT_LENGTH * FAINT_LENGTH;
    }
    arena_destroy(scratch);
    return faint;
}

struct node *amplify_last_layer(struct graph *g, struct node *output)
{
    if (!output || output->op != OP_LINEAR || output->constant ||
        (output->input_count > 2 && !is_faint(g, output->inputs[2], 1)) ||
        !is_faint(g, output->inputs[1], shape_from_end(output->inputs[1]->shape, 1)))
        return output;
    g->layer = output->layer;
    struct node *in[3] = {output->inputs[0]};
    for (size_t i = 1; i < output->input_count; i++)
        in[i] = make_with(g, OP_MUL, output->inputs[i], GAIN);
    struct node *large = graph_add(g, OP_LINEAR, in, output->input_count, &output->attrs);
    return make_with(g, OP_MUL, large, 1.0 / GAIN);
}
