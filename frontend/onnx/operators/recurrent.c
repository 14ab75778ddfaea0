/* RNN, GRU and LSTM, unrolled over their fixed length. */
#include <string.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

enum { MOST_STEPS = 1024 };
enum cell_kind { CELL_RNN = 1, CELL_GRU = 3, CELL_LSTM = 4 }; /* their counts of gates */
enum { IN_X, IN_WEIGHT, IN_RECURRENCE, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_MEMORY, IN_PEEPHOLES };

/* One direction. */
struct recurrence {
    enum cell_kind kind;
    enum op activation; /* an RNN's */
    bool resets_after;
    int64_t size;
    struct onnx_value *weight, *bias, *peepholes;
    struct onnx_value *hidden, *memory; /* [batch, size] */
};

/* An input's part for one direction, without that axis; zeros if it is left out. */
static struct onnx_value *own_part(struct importer *m, struct onnx_value *x, int axis,
                                   int64_t direction, struct shape shape)
{
    if (!x)
        return value_expand(m, new_scalar(m, ONNX_FLOAT, 0), shape);
    if (x->shape.rank <= axis || x->shape.dim[axis] <= direction)
        return onnx_refuse(m, "an input lacks a direction");
    return value_reshape(m, value_slice(m, x, axis, direction, 1, 1), shape);
}

static struct onnx_value *gates(struct importer *m, const struct recurrence *r,
                                struct onnx_value *x, int axis, int64_t first, int64_t count)
{
    return value_slice(m, x, axis, first * r->size, count * r->size, 1);
}

/* Some gates' share of the state. */
static struct onnx_value *from_state(struct importer *m, const struct recurrence *r,
                                     struct onnx_value *state, int64_t first, int64_t count)
{
    struct onnx_value *in[] = {state, gates(m, r, r->weight, 0, first, count),
                               gates(m, r, r->bias, 0, first, count)};
    return value_apply(m, OP_LINEAR, in, 3, NULL);
}

static void step_gru(struct importer *m, struct recurrence *r, struct onnx_value *x)
{
    struct onnx_value *both = from_state(m, r, r->hidden, 0, 2);
    both = value_unary(m, OP_SIGMOID, value_binary(m, OP_ADD, both, gates(m, r, x, 1, 0, 2)), NULL);
    struct onnx_value *update = gates(m, r, both, 1, 0, 1), *reset = gates(m, r, both, 1, 1, 1);
    struct onnx_value *next =
        r->resets_after ? value_binary(m, OP_MUL, reset, from_state(m, r, r->hidden, 2, 1))
                        : from_state(m, r, value_binary(m, OP_MUL, reset, r->hidden), 2, 1);
    next = value_unary(m, OP_TANH, value_binary(m, OP_ADD, next, gates(m, r, x, 1, 2, 1)), NULL);
    struct onnx_value *kept =
        value_binary(m, OP_MUL, update, value_binary(m, OP_SUB, r->hidden, next));
    r->hidden = value_binary(m, OP_ADD, next, kept);
}

static struct onnx_value *lstm_gate(struct importer *m, const struct recurrence *r,
                                    struct onnx_value *all, int64_t index)
{
    struct onnx_value *gate = gates(m, r, all, 1, index, 1);
    if (r->peepholes)
        gate = value_binary(
            m, OP_ADD, gate,
            value_binary(m, OP_MUL, r->memory, gates(m, r, r->peepholes, 0, index, 1)));
    return value_unary(m, OP_SIGMOID, gate, NULL);
}

static void step(struct importer *m, struct recurrence *r, struct onnx_value *x)
{
    enum { GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CELL };
    if (r->kind == CELL_GRU) {
        step_gru(m, r, x);
        return;
    }
    struct onnx_value *all = value_binary(m, OP_ADD, x, from_state(m, r, r->hidden, 0, r->kind));
    if (r->kind == CELL_RNN) {
        r->hidden = value_unary(m, r->activation, all, NULL);
        return;
    }
    struct onnx_value *added = value_unary(m, OP_TANH, gates(m, r, all, 1, GATE_CELL, 1), NULL);
    added = value_binary(m, OP_MUL, added, lstm_gate(m, r, all, GATE_INPUT));
    struct onnx_value *kept = value_binary(m, OP_MUL, r->memory, lstm_gate(m, r, all, GATE_FORGET));
    r->memory = value_binary(m, OP_ADD, kept, added);
    struct onnx_value *shown = value_unary(m, OP_TANH, r->memory, NULL);
    r->hidden = value_binary(m, OP_MUL, shown, lstm_gate(m, r, all, GATE_OUTPUT));
}

/* x is [length, batch, n]. Gives every step's state, as [length, 1, batch, size]. */
static struct onnx_value *run_direction(struct importer *m, struct recurrence *r,
                                        struct onnx_value *x, int64_t direction, bool backwards)
{
    int64_t length = x->shape.dim[0], batch = x->shape.dim[1], rows = r->kind * r->size;
    int state_axis = int_attribute(m, "layout", 0) != 0;
    struct onnx_value *biases = own_part(m, operand(m, IN_BIAS), 0, direction, SHAPE(2 * rows));
    r->weight = own_part(m, operand(m, IN_RECURRENCE), 0, direction, SHAPE(rows, r->size));
    r->bias = value_slice(m, biases, 0, rows, rows, 1);
    r->hidden = own_part(m, operand(m, IN_HIDDEN), state_axis, direction, SHAPE(batch, r->size));
    r->memory = own_part(m, operand(m, IN_MEMORY), state_axis, direction, SHAPE(batch, r->size));
    if (operand(m, IN_PEEPHOLES))
        r->peepholes = own_part(m, operand(m, IN_PEEPHOLES), 0, direction, SHAPE(3 * r->size));
    struct onnx_value *in[] = {
        x, own_part(m, operand(m, IN_WEIGHT), 0, direction, SHAPE(rows, x->shape.dim[2])),
        value_slice(m, biases, 0, 0, rows, 1)};
    x = value_apply(m, OP_LINEAR, in, 3, NULL);

    struct onnx_value **states = NEW_ARRAY(m->arena, struct onnx_value *, length);
    for (int64_t i = 0; i < length; i++) {
        int64_t at = backwards ? length - 1 - i : i;
        step(m, r, value_reshape(m, value_slice(m, x, 0, at, 1, 1), SHAPE(batch, rows)));
        states[at] = r->hidden;
    }
    return value_reshape(m, value_cat(m, states, (size_t)length, 0),
                         SHAPE(length, 1, batch, r->size));
}

static void read_activations(struct importer *m, struct recurrence *r)
{
    const AneccOnnx__Attribute *given = find_attribute(m, "activations");
    size_t each = r->kind == CELL_RNN ? 1 : (size_t)r->kind - 1;
    bool is_relu = each == 1 && given && given->n_texts && strcmp(given->texts[0], "Relu") == 0;
    r->activation = is_relu ? OP_RELU : OP_TANH;
    for (size_t i = 0; given && i < given->n_texts; i++)
        if (strcmp(given->texts[i], is_relu                     ? "Relu"
                                    : each > 1 && i % each == 0 ? "Sigmoid"
                                                                : "Tanh") != 0)
            onnx_refuse(m, "the activation '%.64s' is not supported here", given->texts[i]);
}

static struct onnx_value *recurrent(struct importer *m)
{
    enum { FORWARD, REVERSE, BOTH };
    int way = choice_attribute(m, "direction", CHOICES("forward", "reverse", "bidirectional"));
    bool is_batch_first = int_attribute(m, "layout", 0);
    struct onnx_value *x = operand(m, IN_X);
    struct shape square = operand(m, IN_RECURRENCE)->shape;
    if (x->shape.rank != 3 || square.rank != 3 || int_attribute(m, "input_forget", 0) ||
        int_attribute(m, "hidden_size", square.dim[2]) != square.dim[2])
        return onnx_refuse(m, "its inputs have the wrong shapes, or 'input_forget' is set");
    int64_t length = x->shape.dim[is_batch_first], batch = x->shape.dim[!is_batch_first];
    if (length < 1 || length > MOST_STEPS)
        return onnx_refuse(m, "anecc unrolls 1 to %d steps", MOST_STEPS);
    struct integers lengths = integers_of(m, operand(m, IN_LENGTHS));
    for (int64_t i = 0; i < lengths.count; i++)
        if (lengths.at[i] != length)
            return onnx_refuse(m, "sequences of differing lengths are not supported");
    x = is_batch_first ? value_swap(m, x, 0, 1) : x;

    size_t count = way == BOTH ? 2 : 1;
    struct onnx_value *results[3][2] = {{0}};
    for (size_t i = 0; x && i < count; i++) {
        struct recurrence r = {(enum cell_kind)m->call.row->variant, .size = square.dim[2]};
        r.resets_after = int_attribute(m, "linear_before_reset", 0);
        read_activations(m, &r);
        results[0][i] = run_direction(m, &r, x, (int64_t)i, way == REVERSE || i == 1);
        results[1][i] = value_reshape(m, r.hidden, SHAPE(1, batch, r.size));
        results[2][i] = value_reshape(m, r.memory, SHAPE(1, batch, r.size));
    }
    for (size_t i = 1; i < (m->call.row->variant == CELL_LSTM ? 3 : 2); i++)
        set_result(m, i, value_swap(m, value_cat(m, results[i], count, 0), 0, is_batch_first));
    struct onnx_value *y = value_cat(m, results[0], count, 1);
    return is_batch_first ? value_permute(m, y, ORDER(2, 0, 1, 3)) : y;
}

#define UNROLLED "unrolled, up to 1024 steps of whole sequences; the usual activations"

const struct onnx_operator onnx_recurrent[] = {
    {"RNN", recurrent, 3, CELL_RNN, INPUT(IN_LENGTHS), UNROLLED},
    {"GRU", recurrent, 3, CELL_GRU, INPUT(IN_LENGTHS), UNROLLED},
    {"LSTM", recurrent, 3, CELL_LSTM, INPUT(IN_LENGTHS), UNROLLED},
    {0},
};
