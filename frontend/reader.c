/* Adds the user's operations and constants to the graph, for YAML and .ang alike. */
#include "frontend/reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "support/npy.h"
#include "support/text_file.h"

int reader_errors(const struct reader *r)
{
    return r->diag->errors - r->earlier_errors;
}

void reader_note_file(struct reader *r, const char *path)
{
    if (names_get(&r->files, path))
        return;
    char *copy = arena_strdup(r->arena, path);
    names_set(&r->files, copy, copy);
    PUSH(r->arena, r->result->files, r->result->file_count, copy);
}

char *reader_text(struct reader *r, struct arena *arena, const char *path, size_t limit,
                  const struct loc *loc)
{
    reader_note_file(r, path);
    return text_file_read(arena, path, limit, loc, r->diag);
}

void reader_offer(struct reader *r, struct suggestion *suggestion, const char *candidate)
{
    enum { MOST_LETTER_PAIRS = 40000000 };
    if (r->suggestion_cost > MOST_LETTER_PAIRS)
        return;
    r->suggestion_cost += (int64_t)((strlen(suggestion->wanted) + 1) * (strlen(candidate) + 1));
    suggestion_offer(suggestion, candidate);
}

bool reader_check_definitions(struct reader *r, const struct names *params)
{
    for (size_t i = 0; i < r->options->definition_count; i++) {
        const char *definition = r->options->definitions[i];
        char *name = arena_printf(r->arena, "%.*s", (int)strcspn(definition, "="), definition);
        if (!strchr(definition, '='))
            return diag_error(r->diag, NULL, "-D %s: expected NAME=VALUE", definition);
        if (names_get(params, name))
            continue;
        struct suggestion suggestion = {.wanted = name};
        for (size_t k = 0; k < params->capacity; k++)
            if (params->entries[k].name)
                reader_offer(r, &suggestion, params->entries[k].name);
        return diag_error(r->diag, NULL, "-D %s: the model has no param '%s'%s", definition, name,
                          suggestion_hint(&suggestion, r->arena));
    }
    return true;
}

bool parse_bool(const char *text, bool *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value || strcasecmp(text, "false") == 0;
}

char *format_shape(struct arena *arena, const int64_t *dims, size_t rank)
{
    struct text text = {.arena = arena};
    text_printf(&text, "[");
    for (size_t i = 0; i < rank; i++)
        text_printf(&text, "%s%" PRId64, i ? ", " : "", dims[i]);
    text_printf(&text, "]");
    return text.data;
}

bool reader_shape(struct reader *r, const char *name, const int64_t *dims, size_t rank,
                  struct shape *shape, const struct loc *loc)
{
    if (rank > MAX_RANK)
        return diag_error(r->diag, loc, "'%s' has rank %zu; the limit is %d", name, rank, MAX_RANK);
    *shape = (struct shape){.rank = rank ? (int)rank : 1, .dim = {1}};
    double elements = 1;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 1)
            return diag_error(r->diag, loc, "'%s' has shape %s; every size must be at least 1",
                              name, format_shape(r->arena, dims, rank));
        shape->dim[i] = dims[i];
        elements *= (double)dims[i];
    }
    if (elements > (double)MAX_ELEMENTS)
        return diag_error(r->diag, loc, "'%s' has shape %s; the limit is %" PRId64 " elements",
                          name, format_shape(r->arena, dims, rank), MAX_ELEMENTS);
    return true;
}

bool reader_set_context(struct reader *r, int64_t positions, const struct loc *loc)
{
    if (positions < 1 || positions > MAX_CONTEXT)
        return diag_error(r->diag, loc, "a context of %" PRId64 " is outside the limits of 1 to %d",
                          positions, MAX_CONTEXT);
    r->context = r->options->context ? r->options->context : positions;
    return true;
}

void reader_output(struct reader *r, const char *name, struct node *node, const struct loc *loc)
{
    if (!node)
        return;
    graph_begin_layer(r->graph, name, loc);
    graph_output(r->graph, name, node);
}

static bool begin_layer(struct reader *r, const char *name, const struct loc *loc)
{
    if (r->graph->node_count >= MAX_MODEL_NODES)
        return diag_error(r->diag, loc, "the model has more than the limit of %d nodes",
                          MAX_MODEL_NODES);
    graph_begin_layer(r->graph, name, loc);
    return true;
}

struct node *reader_number(struct reader *r, double value, const struct loc *loc)
{
    if (isnan(value)) {
        diag_error(r->diag, loc, "NaN cannot be an operand");
        return NULL;
    }
    struct shape one = {.rank = 1, .dim = {1}};
    return begin_layer(r, "number", loc) ? graph_fill(r->graph, one, value) : NULL;
}

struct node *reader_constant(struct reader *r, const struct source *source, struct shape shape,
                             const struct loc *loc)
{
    if (!begin_layer(r, source->name, loc))
        return NULL;
    return graph_constant(r->graph, shape, source);
}

static enum dtype npy_dtype(const struct npy *npy)
{
    /* For 1, 2, 4, 8 and 16 bytes; npy_open takes only those that are listed. */
    static const enum dtype floats[] = {[1] = DTYPE_F16, DTYPE_F32, DTYPE_F64, DTYPE_LONG_DOUBLE};
    static const enum dtype integers[] = {DTYPE_I8, DTYPE_I16, DTYPE_I32, DTYPE_I64};
    static const enum dtype naturals[] = {DTYPE_U8, DTYPE_U16, DTYPE_U32, DTYPE_U64};
    int size = __builtin_ctz((unsigned)npy->item_bytes);
    return npy->kind == NPY_FLOAT      ? floats[size]
           : npy->kind == NPY_SIGNED   ? integers[size]
           : npy->kind == NPY_UNSIGNED ? naturals[size]
                                       : DTYPE_BOOL;
}

struct node *reader_npy(struct reader *r, const char *name, const char *path, const struct loc *loc)
{
    int64_t size;
    struct source source = {.kind = SOURCE_FILE, .name = name, .path = path};
    source.fd = file_open(r->arena, path, &size, loc, r->diag);
    const struct npy *npy = source.fd < 0 ? NULL : npy_open(r->arena, path, loc, r->diag);
    struct shape shape = {0};
    if (!npy || !reader_shape(r, name, npy->shape, (size_t)npy->rank, &shape, loc))
        return NULL;
    reader_note_file(r, path);
    source.offset = npy->data_offset;
    source.dtype = npy_dtype(npy);
    source.big_endian = npy->big_endian;
    source.column_major = npy->fortran_order;
    return reader_constant(r, &source, shape, loc);
}

/* A norm with a bias and no weight has a weight of ones. */
static struct node *stand_in(struct reader *r, enum op op, struct node *const *inputs, size_t index)
{
    bool over_last_axis = (op == OP_LAYER_NORM || op == OP_RMS_NORM) && index == 1;
    if (over_last_axis || (op == OP_BATCH_NORM && index == 3)) {
        struct shape like = inputs[over_last_axis ? 0 : 1]->shape;
        return graph_fill(r->graph, (struct shape){1, {like.dim[like.rank - 1]}}, 1);
    }
    diag_error(r->diag, r->graph->layer->loc, "input %zu of '%s' cannot be left out", index + 1,
               op_name(op));
    return NULL;
}

struct node *reader_operation(struct reader *r, const char *name, const struct loc *loc,
                              struct attrs_builder *builder, struct node **inputs, size_t count)
{
    if (!attrs_finish(builder, loc) || !begin_layer(r, name, loc))
        return NULL;
    if (op_spec(builder->op)->decoder_only)
        r->graph->context = r->context;
    while (count && !inputs[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = inputs[i] ? inputs[i] : stand_in(r, builder->op, inputs, i);
        if (!inputs[i])
            return NULL;
    }
    return graph_add(r->graph, builder->op, inputs, count, &builder->attrs);
}
