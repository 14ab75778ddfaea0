/* Products of matrices: MatMul, Gemm and Einsum. */
#include <string.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

static struct onnx_value *matmul(struct importer *m)
{
    struct onnx_value *y = value_apply(m, OP_MATMUL, m->call.in, 2, NULL);
    bool is_dot = operand(m, 0)->shape.rank == 1 && operand(m, 1)->shape.rank == 1;
    return is_dot ? value_reshape(m, y, (struct shape){0}) : y;
}

static struct onnx_value *gemm(struct importer *m)
{
    struct onnx_value *in[3] = {operand(m, 0), operand(m, 1)};
    double alpha = real_attribute(m, "alpha", 1), beta = real_attribute(m, "beta", 1);
    find_attribute(m, "broadcast"); /* opset 6 had to ask for it */
    if (in[0]->shape.rank != 2 || in[1]->shape.rank != 2)
        return onnx_refuse(m, "it needs two matrices");
    if (int_attribute(m, "transA", 0))
        in[0] = value_swap(m, in[0], 0, 1);
    if (!int_attribute(m, "transB", 0))
        in[1] = value_swap(m, in[1], 0, 1);
    in[1] = value_with(m, OP_MUL, in[1], alpha);
    if (!operand(m, 2) || beta == 0)
        return value_apply(m, OP_LINEAR, in, 2, NULL);
    in[2] = value_with(m, OP_MUL, operand(m, 2), beta);
    if (in[1] && in[2] && shape_equal(in[2]->shape, SHAPE(in[1]->shape.dim[0])))
        return value_apply(m, OP_LINEAR, in, 3, NULL);
    return value_binary(m, OP_ADD, value_apply(m, OP_LINEAR, in, 2, NULL), in[2]);
}

/* A value with a letter for each axis. The axes of an ellipsis get digits, which end at '9'. */
struct einsum_term {
    struct onnx_value *value;
    char letters[MAX_RANK + 1];
};

/* Reads one term's letters, and moves past them. `rank` counts the ellipsis's axes too. */
static bool read_letters(const char **at, int rank, char letters[MAX_RANK + 1])
{
    int length = (int)strcspn(*at, ",-"), count = 0;
    const char *text = *at;
    *at += length;
    for (int i = 0; i < length; i++) {
        bool is_ellipsis = strncmp(text + i, "...", 3) == 0;
        int added = is_ellipsis ? rank - (length - 3) : 1;
        if (added < 0 || count + added > MAX_RANK || (!is_ellipsis && text[i] < 'A'))
            return false;
        for (; added > 0 && count < MAX_RANK; added--)
            letters[count++] = (char)(is_ellipsis ? '9' + 1 - added : text[i]);
        i += is_ellipsis ? 2 : 0;
    }
    letters[count] = 0;
    for (int i = 0; i < count; i++)
        if (strchr(letters + i + 1, letters[i]))
            return false;
    return count == rank;
}

/* Sums over the axes that `wanted` lacks, and gives the rest its order, with 1 for absent ones. */
static struct onnx_value *line_up(struct importer *m, const struct einsum_term *term,
                                  const char *wanted)
{
    struct shape shape = {.rank = (int)strlen(wanted)};
    if (!term->value || !expect_sizes(m, shape))
        return NULL;
    int64_t order[MAX_RANK] = {0};
    int count = 0;
    unsigned summed = 0;
    for (int i = 0; wanted[i]; i++) {
        const char *found = strchr(term->letters, wanted[i]);
        shape.dim[i] = found ? term->value->shape.dim[found - term->letters] : 1;
        if (found)
            order[count++] = found - term->letters;
    }
    for (int axis = 0; term->letters[axis]; axis++) {
        if (!strchr(wanted, term->letters[axis])) {
            summed |= AXIS(axis);
            order[count++] = axis;
        }
    }
    struct onnx_value *sum = value_reduce(m, OP_SUM, term->value, summed, 0);
    return value_reshape(m, value_permute(m, sum, order), shape);
}

/* a becomes its product with b, with only the letters that `later` still needs. */
static void contract(struct importer *m, struct einsum_term *a, const struct einsum_term *b,
                     const char *later)
{
    enum { BATCH, LEFT, RIGHT, INNER };
    char groups[4][MAX_RANK + 1] = {{0}};
    for (const char *at = a->letters; *at; at++) {
        bool is_shared = strchr(b->letters, *at), is_needed = strchr(later, *at);
        if (is_shared || is_needed)
            *strchr(groups[!is_shared ? LEFT : is_needed ? BATCH : INNER], '\0') = *at;
    }
    for (const char *at = b->letters; *at; at++)
        if (!strchr(a->letters, *at) && strchr(later, *at))
            strncat(groups[RIGHT], at, 1);
    const char *batch = groups[BATCH], *inner = groups[INNER];
    struct onnx_value *in[] = {
        line_up(m, a, arena_printf(m->arena, "%s%s%s", batch, groups[LEFT], inner)),
        line_up(m, b, arena_printf(m->arena, "%s%s%s", batch, inner, groups[RIGHT]))};
    const char *letters = arena_printf(m->arena, "%s%s%s", batch, groups[LEFT], groups[RIGHT]);
    struct shape shape = {.rank = (int)strlen(letters)};
    a->value = NULL;
    if (!in[0] || !in[1] || !expect_sizes(m, shape))
        return;

    struct shape left = in[0]->shape, right = in[1]->shape;
    int batches = (int)strlen(batch), rows = batches + (int)strlen(groups[LEFT]);
    int depth = batches + (int)strlen(inner);
    for (int i = 0; i < depth; i++) { /* shared axes broadcast */
        int64_t *size = &left.dim[i < batches ? i : i - batches + rows];
        *size = right.dim[i] = max64(*size, right.dim[i]);
    }
    for (int i = 0; i < shape.rank; i++)
        shape.dim[i] = i < rows ? left.dim[i] : right.dim[i - rows + depth];
    if (!expect_sizes(m, left) || !expect_sizes(m, right))
        return;
    int64_t count = shape_span(left, 0, batches), length = shape_span(right, batches, depth);
    in[0] = value_reshape(m, value_expand(m, in[0], left),
                          SHAPE(count, shape_span(left, batches, rows), length));
    in[1] = value_reshape(m, value_expand(m, in[1], right),
                          SHAPE(count, length, shape_span(right, depth, right.rank)));
    a->value = value_reshape(m, value_apply(m, OP_MATMUL, in, 2, NULL), shape);
    memcpy(a->letters, letters, (size_t)shape.rank + 1);
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once, in order. */
static bool result_letters(const char *rest, const char *all, char letters[MAX_RANK + 1])
{
    int dots = 0, count = 0;
    while (dots < MAX_RANK && strchr(all, '9' - dots))
        dots++;
    if (strncmp(rest, "->", 2) == 0) {
        rest += 2;
        int rank = (int)strlen(rest) + (strstr(rest, "...") ? dots - 3 : 0);
        return read_letters(&rest, rank, letters) && strspn(letters, all) == strlen(letters);
    }
    for (int c = '0'; c <= 'z'; c++) {
        if (!strchr(all, c) || (c > '9' && strchr(all, c) != strrchr(all, c)))
            continue;
        if (count == MAX_RANK)
            return false;
        letters[count++] = (char)c;
    }
    return !*rest;
}

static struct onnx_value *einsum(struct importer *m)
{
    enum { MOST_TERMS = 16, LONGEST_EQUATION = 256 };
    const char *equation = text_attribute(m, "equation", "");
    char bare[LONGEST_EQUATION + 1] = "", result[MAX_RANK + 1] = "";
    for (size_t i = 0; equation[i] && i < LONGEST_EQUATION; i++)
        if (equation[i] != ' ')
            strncat(bare, equation + i, 1);
    struct einsum_term terms[MOST_TERMS] = {{0}};
    struct text all = {.arena = m->arena};
    text_append(&all, "", 0);
    const char *at = bare;
    size_t count = m->call.in_count;
    bool is_read = count <= MOST_TERMS && strlen(equation) <= LONGEST_EQUATION;
    for (size_t i = 0; is_read && i < count; i++) {
        terms[i].value = operand(m, i);
        is_read = terms[i].value && (i == 0 || *at++ == ',') &&
                  read_letters(&at, terms[i].value->shape.rank, terms[i].letters);
        text_printf(&all, "%s", terms[i].letters);
    }
    if (!is_read || !result_letters(at, all.data, result))
        return onnx_refuse(m, "'%.256s' takes a diagonal, or does not fit the inputs", equation);
    const char *unread = all.data + strlen(terms[0].letters);
    for (size_t i = 1; i < count; i++) {
        unread += strlen(terms[i].letters);
        contract(m, &terms[0], &terms[i], arena_printf(m->arena, "%s%s", unread, result));
    }
    return line_up(m, &terms[0], result);
}

const struct onnx_operator onnx_products[] = {
    {"MatMul", matmul, .required = 2},
    {"Gemm", gemm, .required = 2},
    {"Einsum", einsum, 1, .note = "no diagonals"},
    {0},
};
