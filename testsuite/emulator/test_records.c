/* Apple's words must compute Apple's graph. The records' own weights are nearly uniform and would
 * hide a channel in the wrong place, so they get random ones, at the offsets that the words give.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "codegen/select/activation_table.h"
#include "ir/evaluate.h"
#include "support/fp16.h"
#include "testsuite/common/record_graph.h"
#include "testsuite/common/rig.h"

/* Shares of the largest output. A 33-point SiLU table alone is off by up to 0.015. */
#define TOLERANCE 0.002
#define TABLE_TOLERANCE 0.008

/* Tasks take the graph's layers, and its tables, in the graph's order. */
struct filler {
    const struct record *record;
    const struct graph *graph;
    uint8_t *constants;
    size_t next_layer, next_table;
    int64_t channels_done; /* of a layer that takes several tasks */
};

static bool is_values(const struct node *node)
{
    return node->op == OP_CONSTANT && node->source->kind == SOURCE_VALUES;
}

static bool table_for(const struct node *node, uint16_t table[TABLE_HALVES])
{
    enum op op = node->op == OP_SOFTMAX ? OP_EXP : node->op == OP_DIV ? OP_RECIPROCAL : node->op;
    if (op == OP_LEAKY_RELU)
        activation_table(table, op, &node->attrs.activation, false);
    else if (op_needs_table(op))
        activation_table(table, op, &activation_defaults.activation, false);
    else if (node->op == OP_MAXIMUM && node->inputs[1]->constant)
        table_of_lines(table, 1, node->inputs[1]->source->fill, INFINITY);
    else if (node->op == OP_MINIMUM && node->inputs[1]->constant)
        table_of_lines(table, 1, -INFINITY, node->inputs[1]->source->fill);
    else
        return false;
    return true;
}

static void next_table(struct filler *filler, const struct task *task, uint16_t table[TABLE_HALVES])
{
    /* A softmax over channels has a second table, for the reciprocal of its sum. */
    if (task->ne.implicit_kernel && task->ne.operation == NE_MAC && filler->next_table > 0 &&
        filler->graph->nodes[filler->next_table - 1]->op == OP_SOFTMAX) {
        table_of_octaves(table, TABLE_RECIPROCAL);
        return;
    }
    do
        assert_true(filler->next_table < filler->graph->node_count);
    while (!table_for(filler->graph->nodes[filler->next_table++], table));
}

static bool is_fused_bias(const struct node *node)
{
    return node->op == OP_ADD && node->inputs[0]->op == OP_LINEAR && is_values(node->inputs[1]);
}

static const struct node *current_layer(struct filler *filler)
{
    for (;; filler->next_layer++) {
        assert_true(filler->next_layer < filler->graph->node_count);
        const struct node *node = filler->graph->nodes[filler->next_layer];
        if (node->input_count >= 2 && is_values(node->inputs[1]) && !is_fused_bias(node))
            return node;
    }
}

/* Its own, or that of an addition which Apple fused into it. */
static const struct node *bias_of(const struct graph *graph, const struct node *layer)
{
    if (layer->input_count > 2)
        return layer->inputs[2];
    for (size_t i = layer->id; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        if (is_fused_bias(node) && node->inputs[0] == layer)
            return node->inputs[1];
    }
    return NULL;
}

static void take_weights(struct filler *filler, const struct task *task, struct layer_weights *out)
{
    const struct node *layer = current_layer(filler);
    const struct node *weights = layer->inputs[1];
    const struct node *bias = bias_of(filler->graph, layer);
    int64_t outputs = weights->shape.dim[0];
    int64_t own = (int64_t)task->out_channels * task->groups;
    const struct port *result = &task->ports[PORT_RESULT];
    int64_t first = own == outputs ? 0
                                   : result->dma.offset /
                                         (result->transposed ? 2 : result->dma.strides.channel);
    out->weights = weights->source->values + first * (shape_elements(weights->shape) / outputs);
    out->biases = bias ? bias->source->values + first : NULL;

    /* Apple puts a bias whose values are all equal in a register, which we cannot make random. */
    if (bias && !task->ne.has_bias_rows) {
        float *values = NEW_ARRAY(filler->graph->arena, float, outputs);
        for (int64_t i = 0; i < outputs; i++)
            values[i] = fp16_to_float((uint16_t)task->ne.bias);
        struct source *source = arena_copy(filler->graph->arena, bias->source, sizeof *source);
        source->values = values;
        filler->graph->nodes[bias->id]->source = source;
    }
    if ((filler->channels_done += own) == outputs) {
        filler->channels_done = 0;
        filler->next_layer++;
    }
}

static void fill_streams(struct filler *filler, const struct task *task)
{
    uint16_t table[TABLE_HALVES];
    struct layer_weights layer = {0};
    if (task->ne.nonlinearity == NONLINEAR_TABLE) {
        next_table(filler, task, table);
        layer.table = table;
        if (task->kernel.table_enabled)
            memcpy(filler->constants + task->kernel.table_offset, table, TABLE_BYTES);
    }
    if (!task->kernel.bound || task->kernel.slot != SLOT_CONSTANTS)
        return;
    if (!task->ne.implicit_kernel)
        take_weights(filler, task, &layer);
    for (int core = 0; core < CORE_COUNT; core++) {
        const struct core_stream *stream = &task->kernel.cores[core];
        if (stream->enabled)
            assert_int_equal(pack_core(filler->record->target, task, &layer, core,
                                       filler->constants + stream->offset),
                             stream->size);
    }
}

/* A constant is a row of offsets and a row of gains, or just itself, as its reader has it. */
static void fill_operand(struct filler *filler, const struct port *port, const struct task *reader)
{
    const struct node *node = current_layer(filler);
    const float *values = node->inputs[1]->source->values;
    int64_t count = shape_elements(node->inputs[1]->shape);
    int64_t gains = align_up(2 * count, DMA_ALIGNMENT);
    int64_t lines = port->dma.interleave, width = reader->in_width;
    for (int64_t i = 0; i < count; i++) {
        if (reader->type != TASK_PE_GAIN_OFFSET) {
            int64_t line = i / width;
            int64_t at = (line / lines * width + i % width) * lines + line % lines;
            put_half(filler->constants, 2 * at, values[i]);
            continue;
        }
        double offset = node->op == OP_SUB ? -values[i] : values[i];
        put_half(filler->constants, 2 * i, node->op == OP_MUL ? 0 : offset);
        put_half(filler->constants, gains + 2 * i, node->op == OP_MUL ? values[i] : 1);
    }
}

/* Apple leaves out the recorded weights that are zero, and random ones rarely are. So that streams
 * keep their size, those stay zero, and no others are. */
static void keep_zeros(struct graph *random, const struct graph *recorded)
{
    for (size_t i = 0; i < random->node_count; i++) {
        struct node *node = random->nodes[i];
        if (!is_values(node))
            continue;
        size_t count = (size_t)shape_elements(node->shape);
        struct source *source = arena_copy(random->arena, node->source, sizeof *source);
        float *values = arena_copy(random->arena, source->values, count * sizeof(float));
        for (size_t j = 0; j < count; j++)
            values[j] = recorded->nodes[i]->source->values[j] == 0 ? 0
                        : values[j] == 0                           ? 0.25F
                                                                   : values[j];
        source->values = values;
        node->source = source;
    }
}

static uint8_t *fill_constants(const struct record *record, const struct graph *graph,
                               const struct task *tasks, bool *has_table)
{
    struct filler filler = {.record = record, .graph = graph};
    filler.constants = NEW_ARRAY(graph->arena, uint8_t, record->constant_bytes);
    for (const struct task *task = tasks; task < tasks + record->stream.task_count; task++) {
        if (task->type == TASK_NE)
            fill_streams(&filler, task);
        while (task->pe.finish == PE_FINISH_SQRT && filler.next_table < graph->node_count &&
               graph->nodes[filler.next_table++]->op != OP_SQRT)
            continue; /* the reduction takes that root, so it has no table */
        for (enum port_index port = 0; port < PORT_RESULT; port++)
            if (task->ports[port].dma.enabled && task->ports[port].dma.slot == SLOT_CONSTANTS)
                fill_operand(&filler, &task->ports[port], task->type == TASK_NE ? task + 1 : task);
    }
    *has_table = filler.next_table > 0;
    return filler.constants;
}

static int64_t offset_of(const struct record_tensor *tensor, int64_t index)
{
    int64_t offset = 0;
    for (int axis = 3; axis >= 0; axis--) {
        offset += index % tensor->shape[axis] * tensor->strides[axis];
        index /= tensor->shape[axis];
    }
    return offset;
}

static const float **fill_inputs(struct rig *rig, const struct record *record,
                                 const struct graph *graph)
{
    const float **inputs = NULL;
    size_t count = 0;
    uint64_t seed = 7;
    bool takes_root = strstr(record->graph, "= rsqrt(") || strstr(record->graph, "= sqrt(");
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        if (node->op != OP_INPUT)
            continue;
        const struct record_tensor *tensor = record_tensor(record, node->layer->name);
        bool divides = count == 1 && strstr(record->graph, "real_div");
        float *values = NEW_ARRAY(rig->arena, float, shape_elements(node->shape));
        for (int64_t j = 0; j < shape_elements(node->shape); j++) {
            double value = random_half(&seed, 3);
            if (takes_root || divides)
                value = fp16_round(copysign(fabs(value) + 0.25, takes_root ? 1 : value));
            put_half(rig->slots[tensor->slot].memory, offset_of(tensor, j), value);
            values[j] = (float)value;
        }
        PUSH(rig->arena, inputs, count, values);
    }
    return inputs;
}

/* The worst error as a share of the largest value. */
static double compare(const struct rig *rig, const struct record *record, const struct graph *graph,
                      const float *const *inputs)
{
    struct evaluator *evaluator = evaluator_create(rig->arena, graph);
    assert_true(evaluator_run(evaluator, inputs, 0));
    const float *expected = evaluator_value(evaluator, graph->outputs[0].node);
    const struct record_tensor *y = record_tensor(record, "y");
    int64_t count = shape_elements(graph->outputs[0].node->shape);
    double largest = 0;
    double worst = 0;
    for (int64_t i = 0; i < count; i += y->shape[3]) {
        const uint8_t *row = rig->slots[y->slot].memory + offset_of(y, i);
        for (int64_t x = 0; x < y->shape[3]; x++) {
            double error = fabs(get_half(row, 2 * x) - expected[i + x]);
            largest = fabsf(expected[i + x]) > largest ? fabsf(expected[i + x]) : largest;
            worst = error <= worst ? worst : error;
        }
    }
    return worst / largest;
}

enum outcome { LEFT_OUT, WRONG, RIGHT };

static enum outcome check_record(struct rig *rig, const struct record *record, int *hashes)
{
    struct fixture *f = rig->f;
    struct graph *recorded = record_graph(rig->arena, record, RECORDED_CONSTANTS, &f->diag);
    if (!recorded) {
        assert_true(strstr(record->graph, "select("));
        return LEFT_OUT;
    }
    /* Apple's power multiplies on the cores, which anecc never emits and the emulator lacks. */
    if (strstr(record->graph, "pow("))
        return LEFT_OUT;
    struct task *tasks = tasks_decode(rig->arena, record->target, &record->stream, &f->diag);
    assert_non_null(tasks);

    /* The packer is itself held to Apple's bytes, wherever they have no table of Apple's. */
    bool has_table;
    uint8_t *constants = fill_constants(record, recorded, tasks, &has_table);
    if (!has_table && record->constant_sha256) {
        assert_string_equal(sha256_hex(rig->arena, constants, (size_t)record->constant_bytes),
                            record->constant_sha256);
        ++*hashes;
    }

    struct graph *graph = record_graph(rig->arena, record, 1, &f->diag);
    if (tasks[0].ne.sparse)
        keep_zeros(graph, recorded);
    constants = fill_constants(record, graph, tasks, &has_table);
    rig_bind_record(rig, record);
    rig_load(rig, &record->stream, constants, record->constant_bytes);
    const float **inputs = fill_inputs(rig, record, graph);
    if (rig_submit(rig) != 0) {
        print_error("%s: %s\n", record->name, f->messages);
        return WRONG;
    }
    double error = compare(rig, record, graph, inputs);
    if (error <= (has_table ? TABLE_TOLERANCE : TOLERANCE))
        return RIGHT;
    print_error("%s: off by %g of the largest output\n", record->name, error);
    return WRONG;
}

/* Returns how many were wrong. */
static int check_records(struct fixture *f, const struct chip *target)
{
    size_t count;
    struct record **records = record_list(f->arena, target, &count);
    int outcomes[RIGHT + 1] = {0};
    int hashes = 0;
    for (size_t i = 0; i < count; i++) {
        struct rig *rig = rig_open(f, (struct emulator_options){.target = records[i]->target});
        outcomes[check_record(rig, records[i], &hashes)]++;
        arena_destroy(rig->arena);
    }
    printf("%s: %d of %zu records computed, %d with an operation that we lack; the test's packer "
           "gives %d of Apple's hashes\n",
           target->chip_name, outcomes[RIGHT], count, outcomes[LEFT_OUT], hashes);
    assert_true(outcomes[RIGHT] > 0);
    return outcomes[WRONG];
}

static void records_compute_their_graphs(void **state)
{
    int wrong = 0;
    for (size_t i = 0; i < chip_count(); i++)
        wrong += check_records(*state, chip_at(i));
    assert_int_equal(wrong, 0);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(records_compute_their_graphs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
