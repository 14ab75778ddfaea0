/* Values: their types and shapes, and the way between cells and nodes. */
#include "frontend/onnx/value.h"

#include <inttypes.h>
#include <math.h>

#include "frontend/nodes.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "support/fp16.h"

enum {
    SMALL_ELEMENTS = 4096,
    MOST_CELLS = 1 << 25, /* of all constants together, which bounds memory and time */
};

bool expect_type(struct importer *m, int64_t type)
{
    static const char *const others[] = {[8] = "strings",       [14] = "complex numbers",
                                         "complex numbers",     [17] = "8-bit floats",
                                         [18] = "8-bit floats", [19] = "8-bit floats",
                                         "8-bit floats",        "4-bit integers",
                                         "4-bit integers",      "4-bit floats"};
    if (type < ONNX_FLOAT || type >= (int64_t)COUNT_OF(others))
        onnx_refuse(m, "element type %" PRId64 " is unknown", type);
    else if (others[type])
        onnx_refuse(m, "%s are not supported", others[type]);
    else
        return true;
    return false;
}

bool is_real(enum element_type type)
{
    return type == ONNX_FLOAT || type == ONNX_FLOAT16 || type == ONNX_DOUBLE ||
           type == ONNX_BFLOAT16;
}

bool is_wide_integer(enum element_type type)
{
    return !is_real(type) && dtype_bytes(dtype_of(type)) >= 4;
}

enum dtype dtype_of(enum element_type type)
{
    static const enum dtype dtypes[] = {
        [ONNX_FLOAT] = DTYPE_F32,    [ONNX_UINT8] = DTYPE_U8,   [ONNX_INT8] = DTYPE_I8,
        [ONNX_UINT16] = DTYPE_U16,   [ONNX_INT16] = DTYPE_I16,  [ONNX_INT32] = DTYPE_I32,
        [ONNX_INT64] = DTYPE_I64,    [ONNX_BOOL] = DTYPE_BOOL,  [ONNX_FLOAT16] = DTYPE_F16,
        [ONNX_DOUBLE] = DTYPE_F64,   [ONNX_UINT32] = DTYPE_U32, [ONNX_UINT64] = DTYPE_U64,
        [ONNX_BFLOAT16] = DTYPE_BF16};
    return dtypes[type];
}

union cell narrow_cell(enum element_type type, union cell cell)
{
    if (type == ONNX_FLOAT16)
        return (union cell){.real = fp16_round(cell.real)};
    if (is_real(type))
        return (union cell){.real = type == ONNX_DOUBLE ? cell.real : (float)cell.real};
    if (type == ONNX_BOOL)
        return (union cell){cell.integer != 0};
    int spare = 64 - 8 * (int)dtype_bytes(dtype_of(type));
    uint64_t high = (uint64_t)cell.integer << spare;
    bool has_sign = type == ONNX_INT8 || type == ONNX_INT16 || type == ONNX_INT32;
    return (union cell){has_sign ? (int64_t)high >> spare : (int64_t)(high >> spare)};
}

bool expect_sizes(struct importer *m, struct shape shape)
{
    if (shape.rank > MAX_RANK) {
        onnx_refuse(m, "a tensor has rank %d; the limit is %d", shape.rank, MAX_RANK);
        return false;
    }
    double elements = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        elements *= (double)max64(shape.dim[axis], 1);
        if (shape.dim[axis] < 0 || shape.dim[axis] > MAX_DIMENSION ||
            elements > (double)MAX_ELEMENTS) {
            onnx_refuse(m, "no tensor can have shape %s; the limit is %" PRId64 " elements",
                        shape_text(m->arena, shape), MAX_ELEMENTS);
            return false;
        }
    }
    return true;
}

bool shape_from(struct importer *m, struct integers dims, struct shape *shape)
{
    *shape = (struct shape){.rank = (int)dims.count};
    for (int axis = 0; axis < min64(dims.count, MAX_RANK); axis++)
        shape->dim[axis] = dims.at[axis];
    return expect_sizes(m, *shape) && !m->call.refusal;
}

struct shape with_axis(struct shape shape, int axis, int64_t size)
{
    if (++shape.rank > MAX_RANK)
        return shape;
    for (int i = shape.rank - 1; i > axis; i--)
        shape.dim[i] = shape.dim[i - 1];
    shape.dim[axis] = size;
    return shape;
}

struct shape without_axis(struct shape shape, int axis)
{
    if (shape.rank > MAX_RANK)
        return shape;
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dim[i] = shape.dim[i + 1];
    shape.dim[shape.rank] = 0;
    return shape;
}

bool broadcast_shapes(struct importer *m, struct shape a, struct shape b, struct shape *both)
{
    *both = shape_with_rank(a, (int)max64(a.rank, b.rank));
    for (int axis = 0; axis < b.rank; axis++) {
        int64_t *size = &both->dim[both->rank - b.rank + axis];
        if (*size != 1 && b.dim[axis] != 1 && *size != b.dim[axis]) {
            onnx_refuse(m, "shapes %s and %s do not broadcast", shape_text(m->arena, a),
                        shape_text(m->arena, b));
            return false;
        }
        *size = *size == 1 ? b.dim[axis] : *size;
    }
    return expect_sizes(m, *both);
}

int64_t broadcast_source(struct shape from, struct shape to, int64_t element)
{
    int64_t source = 0, stride = 1;
    for (int place = 1; place <= from.rank; place++) {
        int64_t size = to.dim[to.rank - place];
        if (element < size) /* the first axis that counts, where no division is needed */
            return source + (from.dim[from.rank - place] > 1 ? element * stride : 0);
        if (from.dim[from.rank - place] > 1) {
            source += element % size * stride;
            stride *= size;
        }
        element /= size;
    }
    return source;
}

bool spend_cells(struct importer *m, int64_t count)
{
    if (count > MOST_CELLS - m->cells_spent)
        return onnx_refuse(m, "the constants to be folded pass the limit of %d elements",
                           MOST_CELLS);
    m->cells_spent += count;
    return true;
}

static union cell *new_cells(struct importer *m, struct shape shape)
{
    int64_t count = shape_elements(shape);
    return spend_cells(m, count) ? NEW_ARRAY(m->arena, union cell, count) : NULL;
}

struct onnx_value *new_zeros(struct importer *m, enum element_type type, struct shape shape)
{
    union cell *cells = expect_sizes(m, shape) ? new_cells(m, shape) : NULL;
    struct onnx_value value = {type, shape, .cells = cells};
    return cells ? arena_copy(m->arena, &value, sizeof value) : NULL;
}

struct onnx_value *new_scalar(struct importer *m, enum element_type type, double number)
{
    struct onnx_value *value = new_zeros(m, type, (struct shape){0});
    if (value)
        value->cells[0] =
            is_real(type) ? (union cell){.real = number} : (union cell){(int64_t)number};
    return value;
}

struct onnx_value *new_list(struct importer *m, struct integers list)
{
    struct onnx_value *value = new_zeros(m, ONNX_INT64, (struct shape){1, {list.count}});
    for (int64_t i = 0; value && i < list.count; i++)
        value->cells[i].integer = list.at[i];
    return value;
}

struct onnx_value *value_of(struct importer *m, struct node *node, enum element_type type,
                            struct shape shape)
{
    if (!expect_sizes(m, shape))
        return NULL;
    node = node ? make_reshape(m->graph, node, shape.rank ? shape : (struct shape){1, {1}}) : NULL;
    if (!node)
        return NULL;
    struct onnx_value value = {type, shape, .varies = !node->constant, .node = node};
    return arena_copy(m->arena, &value, sizeof value);
}

struct onnx_value *value_apply(struct importer *m, enum op op, struct onnx_value *const *inputs,
                               size_t count, const struct attrs *attrs)
{
    struct node **nodes = NEW_ARRAY(m->arena, struct node *, count);
    for (size_t i = 0; i < count; i++)
        nodes[i] = node_of(m, inputs[i]);
    struct node *node = m->call.refusal ? NULL : graph_add(m->graph, op, nodes, count, attrs);
    return node ? value_of(m, node, inputs[0]->type, node->shape) : NULL;
}

double real_at(const struct onnx_value *value, int64_t element)
{
    union cell cell = value->cells[element];
    return is_real(value->type) ? cell.real : (double)cell.integer;
}

struct node *node_of(struct importer *m, struct onnx_value *value)
{
    if (!value || value->node)
        return value ? value->node : NULL;
    int64_t count = shape_elements(value->shape);
    if (count == 0)
        return onnx_refuse(m, "the engine has no empty tensors, and one has shape %s",
                           shape_text(m->arena, value->shape));
    struct source source = {.kind = count == 1 ? SOURCE_FILL : SOURCE_VALUES,
                            .dtype = value->type == ONNX_BOOL ? DTYPE_BOOL : DTYPE_F32,
                            .fd = -1};
    if (count == 1) {
        source.fill = real_at(value, 0);
        if (isnan(source.fill))
            return onnx_refuse(m, "NaN cannot be an operand");
    } else {
        float *values = NEW_ARRAY(m->arena, float, count);
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)real_at(value, i);
        source.values = values;
        source.name = m->call.name;
    }
    struct shape shape = value->shape.rank ? value->shape : (struct shape){1, {1}};
    value->node = graph_constant(m->graph, shape, &source);
    return value->node;
}

const union cell *cells_of(struct importer *m, struct onnx_value *value)
{
    if (!value || value->cells)
        return value ? value->cells : NULL;
    if (value->varies)
        return onnx_refuse(m, "anecc can compute this only from constants");
    union cell *cells = new_cells(m, value->shape);
    struct arena *scratch = arena_child(m->arena);
    const float *reals = cells ? evaluate_constant(scratch, value->node, m->graph->diag) : NULL;
    for (int64_t i = 0, end = shape_elements(value->shape); reals && i < end; i++) {
        if (is_real(value->type))
            cells[i].real = reals[i];
        else if (fabsf(reals[i]) <= 0x1p24F)
            cells[i].integer = (int64_t)reals[i];
        else
            reals = onnx_refuse(m, "anecc cannot compute integers this large exactly here");
    }
    arena_destroy(scratch);
    value->cells = reals ? cells : NULL;
    if (reals && value->node->op != OP_CONSTANT)
        value->node = NULL; /* so that what follows from it does not compute it again */
    return value->cells;
}

struct integers integers_of(struct importer *m, struct onnx_value *value)
{
    if (value && is_real(value->type))
        value = onnx_refuse(m, "an input has floats where integers belong");
    const union cell *cells = cells_of(m, value);
    return (struct integers){(const int64_t *)cells, cells ? shape_elements(value->shape) : 0};
}

double number_of(struct importer *m, struct onnx_value *value, double fallback)
{
    if (value && shape_elements(value->shape) != 1)
        value = onnx_refuse(m, "an input has shape %s where one number belongs",
                            shape_text(m->arena, value->shape));
    return value && cells_of(m, value) ? real_at(value, 0) : fallback;
}

struct integers moved_list(struct importer *m, const char *name, int64_t since, size_t input)
{
    return m->call.opset < since ? ints_attribute(m, name) : integers_of(m, operand(m, input));
}

bool is_folded(struct onnx_value *const *values, size_t count, struct shape result)
{
    bool small = shape_elements(result) <= SMALL_ELEMENTS, wide = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i]->varies)
            return false;
        small = small && (values[i]->cells || shape_elements(values[i]->shape) <= SMALL_ELEMENTS);
        wide = wide || is_wide_integer(values[i]->type);
    }
    return small || wide;
}
