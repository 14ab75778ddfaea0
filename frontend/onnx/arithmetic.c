/* Arithmetic on values. Folded integers are exact, and wrap round as ONNX's do. Integers that
 * depend on the inputs are fp16 numbers like any others, so what would show that is refused. */
#include "frontend/onnx/arithmetic.h"

#include <math.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "support/fp16.h"

enum {
    MOST_MASK_ELEMENTS = 1 << 24,
};

struct onnx_value *value_mapped(struct importer *m, struct onnx_value *x, double (*f)(double))
{
    if (!x)
        return NULL;
    if (!is_real(x->type))
        return onnx_refuse(m, "it is not defined for integers");
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, x->type, x->shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(x->shape) : 0; i < end; i++)
        y->cells[i] = narrow_cell(x->type, (union cell){.real = f(x->cells[i].real)});
    return y;
}

static struct onnx_value *of_integers(struct importer *m, enum op op, struct onnx_value *x)
{
    switch (op) {
    case OP_NEG:
        return value_with(m, OP_MUL, x, -1);
    case OP_ABS:
        return value_binary(m, OP_MAXIMUM, x, value_with(m, OP_MUL, x, -1));
    case OP_RELU:
        return value_with(m, OP_MAXIMUM, x, 0);
    case OP_SQUARE:
        return value_binary(m, OP_MUL, x, x);
    case OP_SIGN:
        return value_with(m, OP_MINIMUM, value_with(m, OP_MAXIMUM, x, -1), 1);
    default:
        return onnx_refuse(m, "it is not supported for integers");
    }
}

struct onnx_value *value_unary(struct importer *m, enum op op, struct onnx_value *x,
                               const struct attrs *attrs)
{
    if (!x)
        return NULL;
    if (!is_real(x->type))
        return of_integers(m, op, x);
    if (!op_def(op)->unary || !is_folded(&x, 1, x->shape))
        return value_reshape(m, value_apply(m, op, &x, 1, attrs), x->shape);
    struct attrs given = attrs ? *attrs : attrs_default(op);
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, x->type, x->shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(x->shape) : 0; i < end; i++) {
        double real = op_apply_unary(op, &given.activation, x->cells[i].real);
        y->cells[i] = narrow_cell(x->type, (union cell){.real = real});
    }
    return y;
}

static bool compares(enum op op)
{
    return op == OP_EQ || op == OP_GT || op == OP_GE || op == OP_LT || op == OP_LE || op == OP_NE;
}

static bool comparison(enum op op, bool less, bool equal, bool greater)
{
    return op == OP_NE ? !equal
                       : (less && (op == OP_LT || op == OP_LE)) ||
                             (greater && (op == OP_GT || op == OP_GE)) ||
                             (equal && op != OP_LT && op != OP_GT);
}

static int64_t integer_power(int64_t base, int64_t exponent)
{
    uint64_t power = 1, square = (uint64_t)base;
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        power *= bits & 1 ? square : 1;
    return (int64_t)power;
}

static int64_t on_integers(struct importer *m, enum op op, int64_t a, int64_t b)
{
    switch (op) {
    case OP_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case OP_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case OP_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case OP_DIV:
        if (b == 0)
            onnx_refuse(m, "it divides an integer by zero");
        return b == 0 || b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    case OP_POW:
        return integer_power(a, b);
    case OP_MAXIMUM:
    case OP_LOGICAL_OR:
        return max64(a, b);
    case OP_MINIMUM:
    case OP_LOGICAL_AND:
        return min64(a, b);
    case OP_LOGICAL_XOR:
        return a != b;
    default:
        return comparison(op, (a < b), a == b, (a > b));
    }
}

static union cell on_cells(struct importer *m, enum op op, bool real, union cell a, union cell b)
{
    if (!real)
        return (union cell){on_integers(m, op, a.integer, b.integer)};
    if (compares(op))
        return (union cell){comparison(op, (a.real < b.real), a.real == b.real, (a.real > b.real))};
    return (union cell){.real = op == OP_POW ? pow(a.real, b.real)
                                             : op_apply_binary(op, a.real, b.real)};
}

/* Whether integers may meet in fp16. */
static bool stays_exact(struct importer *m, enum op op, struct onnx_value *const in[2])
{
    if (op == OP_DIV || op == OP_POW)
        return onnx_refuse(m, "it is not supported for integers that depend on the inputs");
    if ((op == OP_ADD || op == OP_SUB || op == OP_MUL) && dtype_bytes(dtype_of(in[0]->type)) == 1)
        return onnx_refuse(m, "8-bit integers would not wrap round in fp16");
    for (int k = 0; k < 2; k++)
        for (int64_t i = 0, end = in[k]->cells ? shape_elements(in[k]->shape) : 0; i < end; i++)
            if (fabs(real_at(in[k], i)) > FP16_EXACT_INTEGERS)
                return onnx_refuse(m, "fp16 holds integers exactly up to %d, and one here is %.0f",
                                   FP16_EXACT_INTEGERS, real_at(in[k], i));
    return true;
}

struct onnx_value *value_binary(struct importer *m, enum op op, struct onnx_value *a,
                                struct onnx_value *b)
{
    struct shape shape;
    if (!a || !b || !broadcast_shapes(m, a->shape, b->shape, &shape))
        return NULL;
    bool real = is_real(a->type);
    bool is_logic = op == OP_LOGICAL_AND || op == OP_LOGICAL_OR || op == OP_LOGICAL_XOR;
    if (real != is_real(b->type) || (real && is_logic))
        return onnx_refuse(m, "its inputs have the wrong types");
    enum element_type type = compares(op) ? ONNX_BOOL : a->type;
    struct onnx_value *in[] = {a, b};
    if (!is_folded(in, 2, shape)) {
        if (!real && !stays_exact(m, op, in))
            return NULL;
        for (int i = 0; op == OP_ADD && i < 2; i++)
            in[i] = in[1 - i] && in[1 - i]->varies ? value_as_mask(m, in[i]) : in[i];
        struct node *first = node_of(m, in[0]), *second = node_of(m, in[1]);
        return value_of(m, make_binary(m->graph, op, first, second), type, shape);
    }
    struct onnx_value *y = cells_of(m, a) && cells_of(m, b) ? new_zeros(m, type, shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(shape) : 0; i < end; i++)
        y->cells[i] =
            narrow_cell(type, on_cells(m, op, real, a->cells[broadcast_source(a->shape, shape, i)],
                                       b->cells[broadcast_source(b->shape, shape, i)]));
    return y;
}

struct onnx_value *value_with(struct importer *m, enum op op, struct onnx_value *a, double number)
{
    if (!a || (op == OP_MUL && number == 1))
        return a;
    if (!is_real(a->type) && (number != trunc(number) || fabs(number) > 0x1p53))
        return onnx_refuse(m, "it is not supported for integers");
    return value_binary(m, op, a, new_scalar(m, a->type, number));
}

struct onnx_value *value_where(struct importer *m, struct onnx_value *condition,
                               struct onnx_value *a, struct onnx_value *b)
{
    struct shape shape;
    if (!condition || !a || !b || !broadcast_shapes(m, a->shape, b->shape, &shape) ||
        !broadcast_shapes(m, condition->shape, shape, &shape))
        return NULL;
    if (is_real(a->type) != is_real(b->type) || is_real(condition->type))
        return onnx_refuse(m, "its inputs have the wrong types");
    struct onnx_value *in[] = {condition, a, b};
    if (!is_folded(in, 3, shape)) {
        if (!is_real(a->type) && !stays_exact(m, OP_WHERE, in + 1))
            return NULL;
        struct node *nodes[3];
        for (int i = 0; i < 3; i++)
            nodes[i] = node_of(m, value_as_mask(m, in[i]));
        return value_of(m, graph_add(m->graph, OP_WHERE, nodes, 3, NULL), a->type, shape);
    }
    bool known = cells_of(m, condition) && cells_of(m, a) && cells_of(m, b);
    struct onnx_value *y = known ? new_zeros(m, a->type, shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(shape) : 0; i < end; i++) {
        const struct onnx_value *chosen =
            condition->cells[broadcast_source(condition->shape, shape, i)].integer ? a : b;
        y->cells[i] = chosen->cells[broadcast_source(chosen->shape, shape, i)];
    }
    return y;
}

static struct onnx_value *cast_cells(struct importer *m, struct onnx_value *x,
                                     enum element_type type)
{
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, type, x->shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(x->shape) : 0; i < end; i++) {
        union cell cell = x->cells[i];
        if (is_real(type))
            cell.real = real_at(x, i);
        else if (type == ONNX_BOOL)
            cell.integer = real_at(x, i) != 0;
        /* ONNX leaves this open. T5 and MPNet cast log(0), and then select another value. */
        else if (is_real(x->type) && isinf(cell.real))
            cell.integer = cell.real < 0 ? INT32_MIN : INT32_MAX;
        else if (is_real(x->type) && !(fabs(cell.real) < 0x1p63))
            return onnx_refuse(m, "no integer stands for %g", cell.real);
        else if (is_real(x->type))
            cell.integer = (int64_t)cell.real;
        y->cells[i] = narrow_cell(type, cell);
    }
    return y;
}

struct onnx_value *value_cast(struct importer *m, struct onnx_value *x, enum element_type type)
{
    if (!x || x->type == type)
        return x;
    if (is_folded(&x, 1, x->shape) || (!x->varies && is_wide_integer(type)))
        return cast_cells(m, x, type);
    bool to_integer = !is_real(type) && type != ONNX_BOOL && x->type != ONNX_BOOL;
    if (to_integer && !is_wide_integer(type))
        return onnx_refuse(m, "narrow integers would not wrap round in fp16");
    struct node *node = node_of(m, x);
    if (type == ONNX_BOOL || x->type == ONNX_BOOL || (to_integer && is_real(x->type))) {
        struct attrs attrs = attrs_default(OP_TO);
        attrs.dtype = type == ONNX_BOOL ? CAST_BOOL : to_integer ? CAST_INT : CAST_FLOAT;
        node = graph_add(m->graph, OP_TO, &node, 1, &attrs);
    }
    return value_of(m, node, type, x->shape);
}

struct onnx_value *value_one_hot(struct importer *m, struct onnx_value *x, int axis, int64_t depth,
                                 bool wraps)
{
    if (x->varies && depth > FP16_EXACT_INTEGERS)
        return onnx_refuse(m,
                           "its indices are computed from the model's inputs, so they are fp16 "
                           "and can pick among at most %d places",
                           FP16_EXACT_INTEGERS);
    struct onnx_value *places = value_count_up(m, depth, x->shape.rank - axis);
    x = value_reshape(m, x, with_axis(x->shape, axis, 1));
    struct onnx_value *hot = value_binary(m, OP_EQ, x, places);
    if (!wraps)
        return hot;
    struct onnx_value *from_end = value_with(m, OP_SUB, places, (double)depth);
    return value_binary(m, OP_LOGICAL_OR, hot, value_binary(m, OP_EQ, x, from_end));
}

struct onnx_value *value_as_mask(struct importer *m, struct onnx_value *x)
{
    int64_t count = x ? shape_elements(x->shape) : 0;
    if (count < 2 || count > MOST_MASK_ELEMENTS || x->varies || !is_real(x->type) ||
        x->shape.rank < 2)
        return x;
    struct node *node = spend_cells(m, count / 16) ? node_of(m, x) : NULL;
    struct arena *scratch = arena_child(m->arena);
    const float *values = node ? evaluate_constant(scratch, node, m->graph->diag) : NULL;
    bool is_mask = false, is_read = values;
    for (int64_t i = 0; values && i < count; i++)
        is_mask |= values[i] < -FP16_MAX;
    arena_destroy(scratch);
    if (!is_mask)
        return is_read ? x : NULL;
    return value_of(m, make_clamp(m->graph, node, -FP16_MAX, INFINITY), x->type, x->shape);
}

bool settle_axes(struct importer *m, struct integers given, int rank, unsigned *axes)
{
    *axes = given.count ? 0 : AXIS(rank) - 1;
    for (int64_t i = 0; i < given.count; i++) {
        int axis;
        if (!settle_axis(m, given.at[i], rank, &axis))
            return false;
        *axes |= AXIS(axis);
    }
    return !m->call.refusal;
}

static struct onnx_value *reduce_cells(struct importer *m, enum op op, struct onnx_value *x,
                                       struct shape shape)
{
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, x->type, shape) : NULL;
    int64_t start = op == OP_MAXIMUM ? INT64_MIN : op == OP_MINIMUM ? INT64_MAX : op == OP_MUL;
    int64_t count = y ? shape_elements(shape) : 0;
    for (int64_t i = 0; i < count; i++)
        y->cells[i].integer = start;
    for (int64_t i = 0, end = y ? shape_elements(x->shape) : 0; i < end; i++) {
        union cell *total = &y->cells[broadcast_source(shape, x->shape, i)];
        *total = narrow_cell(x->type, on_cells(m, op, false, *total, x->cells[i]));
    }
    return y;
}

struct onnx_value *value_reduce(struct importer *m, enum op op, struct onnx_value *x, unsigned axes,
                                double ord)
{
    if (!x)
        return NULL;
    struct shape shape = x->shape;
    struct attrs attrs = attrs_default(op);
    attrs.reduce.keepdim = true;
    attrs.reduce.ord = op == OP_VECTOR_NORM ? ord : attrs.reduce.ord;
    attrs.reduce.dims.count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axes & AXIS(axis)) {
            shape.dim[axis] = 1;
            attrs.reduce.dims.at[attrs.reduce.dims.count++] = axis;
        }
    }
    if (!is_real(x->type)) {
        enum op step = op == OP_SUM    ? OP_ADD
                       : op == OP_PROD ? OP_MUL
                       : op == OP_AMAX ? OP_MAXIMUM
                       : op == OP_AMIN ? OP_MINIMUM
                                       : OP_NONE;
        if (step == OP_NONE)
            return onnx_refuse(m, "it is not supported for integers");
        if (!x->varies)
            return reduce_cells(m, step, x, shape);
    }
    if (!attrs.reduce.dims.count)
        return op == OP_VECTOR_NORM ? value_unary(m, OP_ABS, x, NULL) : x;
    return value_reshape(m, value_apply(m, op, &x, 1, &attrs), shape);
}
