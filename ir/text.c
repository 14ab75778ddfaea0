/* The IR as text, and back:
 *
 *     %0 = input() -> [1, 8] in "x"
 *     %1 = constant() random=1 name="w" -> [4, 8] in "up"
 *     %2 = linear(%0, %1) activation=relu -> [1, 4] in "up"
 *     output "y" %2
 *
 * Attributes appear where they differ from the operation's defaults. Text written by hand may
 * name its nodes (%x), leave out layers and inferred shapes, and have # comments. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/graph.h"
#include "ir/number.h"
#include "ir/schema.h"
#include "support/character.h"
#include "support/file.h"
#include "support/map.h"
#include "support/text.h"

static const char *const dtype_names[] = {
    [DTYPE_F16] = "f16",   [DTYPE_BF16] = "bf16",
    [DTYPE_F32] = "f32",   [DTYPE_F64] = "f64",
    [DTYPE_I8] = "i8",     [DTYPE_I16] = "i16",
    [DTYPE_I32] = "i32",   [DTYPE_I64] = "i64",
    [DTYPE_U8] = "u8",     [DTYPE_U16] = "u16",
    [DTYPE_I4] = "i4",     [DTYPE_U4] = "u4",
    [DTYPE_U32] = "u32",   [DTYPE_U64] = "u64",
    [DTYPE_BOOL] = "bool", [DTYPE_LONG_DOUBLE] = "long_double",
};

static void print_string(struct text *out, const char *prefix, const char *string)
{
    text_printf(out, "%s\"", prefix);
    for (const char *c = string; *c;) {
        uint32_t code = 0;
        size_t length = utf8_decode(c, &code);
        bool plain = length > 0 && code != '"' && code != '\\' && !is_control_character(code) &&
                     !sets_direction(code);
        for (const char *end = c + (length ? length : 1); c < end; c++)
            text_printf(out, plain ? "%c" : "\\%02x", (unsigned char)*c);
    }
    text_printf(out, "\"");
}

/* With no more digits than it takes to read back the same double, or float. */
static void print_number(struct text *out, const char *prefix, double number, bool single)
{
    char digits[32];
    for (int precision = 6; precision <= 17; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, number);
        double back = strtod(digits, NULL);
        if ((single ? (float)back : back) == number)
            break;
    }
    text_printf(out, "%s%s", prefix, digits);
}

static void print_integers(struct text *out, const int64_t *integers, size_t count)
{
    text_printf(out, "[");
    for (size_t i = 0; i < count; i++)
        text_printf(out, "%s%lld", i ? ", " : "", (long long)integers[i]);
    text_printf(out, "]");
}

static void print_attr(struct text *out, const struct attr_spec *field, const struct attrs *attrs)
{
    const void *member = (const char *)attrs + field->offset;
    const struct int_list *list;
    int choice;
    text_printf(out, " %s=", field->name);
    switch (field->type) {
    case ATTR_INT:
        text_printf(out, "%lld", (long long)*(const int64_t *)member);
        break;
    case ATTR_FLOAT:
        print_number(out, "", *(const double *)member, false);
        break;
    case ATTR_BOOL:
    case ATTR_APPROXIMATE:
        text_printf(out, "%s", *(const bool *)member ? "true" : "false");
        break;
    case ATTR_LIST:
    case ATTR_PADDING:
        list = member;
        print_integers(out, list->at, (size_t)list->count);
        break;
    case ATTR_FLOATS: /* only compositions have one, and no node is one */
        break;
    case ATTR_CHOICE:
    case ATTR_OP:
        memcpy(&choice, member, sizeof choice);
        text_printf(out, "%s", field->choices ? field->choices[choice] : op_name((enum op)choice));
        break;
    }
}

static void print_source(struct text *out, const struct source *source, int64_t elements)
{
    switch (source->kind) {
    case SOURCE_FILE:
        print_string(out, " file=", source->path ? source->path : "");
        text_printf(out, " offset=%lld%s%s", (long long)source->offset,
                    source->big_endian ? " endian=big" : "",
                    source->column_major ? " order=fortran" : "");
        break;
    case SOURCE_VALUES:
        for (int64_t i = 0; i < elements; i++)
            print_number(out, i ? ", " : " values=[", source->values[i], true);
        text_printf(out, "]");
        break;
    case SOURCE_FILL:
        print_number(out, " fill=", source->fill, false);
        break;
    case SOURCE_RANDOM:
        text_printf(out, " random=%lld", (long long)source->seed);
        break;
    }
    if (source->kind == SOURCE_FILE || source->dtype == DTYPE_BOOL)
        text_printf(out, " dtype=%s", dtype_names[source->dtype]);
    if (source->name)
        print_string(out, " name=", source->name);
}

static void print_node(struct text *out, const struct node *node)
{
    text_printf(out, "%%%zu = %s(", node->id, op_name(node->op));
    for (size_t i = 0; i < node->input_count; i++)
        text_printf(out, "%s%%%zu", i ? ", " : "", node->inputs[i]->id);
    text_printf(out, ")");
    if (node->source)
        print_source(out, node->source, shape_elements(node->shape));
    struct attrs defaults = attrs_default(node->op);
    struct attr_fields fields = attr_fields(node->op);
    for (const struct attr_spec *field = fields.at; field->name; field++)
        if (!attr_equal(field, &node->attrs, &defaults))
            print_attr(out, field, &node->attrs);
    text_printf(out, " -> ");
    print_integers(out, node->shape.dim, (size_t)node->shape.rank);
    print_string(out, " in ", node->layer->name ? node->layer->name : "");
    text_printf(out, "\n");
}

char *graph_print(const struct graph *graph)
{
    struct text out = {.arena = graph->arena};
    text_append(&out, "", 0);
    if (graph->name) {
        print_string(&out, "graph ", graph->name);
        text_printf(&out, "\n");
    }
    if (graph->context)
        text_printf(&out, "context %lld\n", (long long)graph->context);
    for (size_t i = 0; i < graph->end_token_count; i++)
        text_printf(&out, "end_token %lld\n", (long long)graph->end_tokens[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        print_node(&out, graph->nodes[i]);
    for (size_t i = 0; i < graph->output_count; i++) {
        print_string(&out, "output ", graph->outputs[i].name);
        text_printf(&out, " %%%zu\n", graph->outputs[i].node->id);
    }
    return out.data;
}

struct parser {
    struct arena *arena;
    struct graph *graph;
    const char *at;
    struct loc line; /* the current line; `column` is that of the last token */
    struct names nodes, layers, files;
};

static bool fail(const struct parser *p, const char *problem)
{
    diag_error(p->graph->diag, &p->line, "%s", problem);
    return false;
}

static char peek(struct parser *p)
{
    p->at += strspn(p->at, " \t\r");
    if (*p->at == '#')
        p->at += strcspn(p->at, "\n");
    p->line.column = (int)(p->at - p->line.line_text) + 1;
    return *p->at;
}

static bool take(struct parser *p, const char *token)
{
    peek(p);
    size_t length = strlen(token);
    if (strncmp(p->at, token, length) != 0)
        return false;
    p->at += length;
    return true;
}

static bool expect(struct parser *p, const char *token)
{
    return take(p, token) || fail(p, arena_printf(p->arena, "expected '%s'", token));
}

static bool parse_string(struct parser *p, const char **string)
{
    if (!expect(p, "\""))
        return false;
    struct text text = {.arena = p->arena};
    text_append(&text, "", 0);
    for (; *p->at != '"'; p->at++) {
        char byte = *p->at;
        if (byte == '\\' && isxdigit((unsigned char)p->at[1]) &&
            isxdigit((unsigned char)p->at[2])) {
            byte = (char)strtol((char[]){p->at[1], p->at[2], 0}, NULL, 16);
            p->at += 2;
        } else if (!byte || byte == '\n' || byte == '\\') {
            return fail(p, "the string does not end, or has a bad escape");
        }
        text_append(&text, &byte, 1);
    }
    p->at++;
    *string = text.data;
    return true;
}

/* A name, a number or a quoted string. */
static bool parse_word(struct parser *p, const char **word)
{
    if (peek(p) == '"')
        return parse_string(p, word);
    size_t length = strcspn(p->at, " \t\r\n#\"%=,()[]");
    if (length == 0)
        return fail(p, "expected a name or a number");
    *word = memcpy(NEW_ARRAY(p->arena, char, length + 1), p->at, length);
    p->at += length;
    return true;
}

/* A word, or a list of words. */
static bool parse_value(struct parser *p, struct attr_value *value)
{
    *value = (struct attr_value){.kind = ATTR_VALUE_STRING};
    if (!take(p, "["))
        return parse_word(p, &value->string);
    struct attr_value *items = NULL;
    while (!take(p, "]")) {
        struct attr_value item = {.kind = ATTR_VALUE_STRING};
        if ((value->count && !expect(p, ",")) || !parse_word(p, &item.string))
            return false;
        PUSH(p->arena, items, value->count, item);
    }
    value->kind = ATTR_VALUE_LIST;
    value->items = items;
    return true;
}

static bool to_integer(const struct parser *p, const char *word, int64_t *integer)
{
    char *end;
    errno = 0;
    *integer = strtoll(word, &end, 10);
    return (end != word && !*end && !errno) || fail(p, "expected an integer");
}

static bool to_number(const struct parser *p, const char *word, double *number)
{
    return parse_number(word, number) || fail(p, "expected a number");
}

static bool parse_integer(struct parser *p, int64_t *integer)
{
    const char *word;
    return parse_word(p, &word) && to_integer(p, word, integer);
}

static bool parse_shape(struct parser *p, struct shape *shape)
{
    if (!expect(p, "["))
        return false;
    do {
        if (shape->rank == MAX_RANK)
            return fail(p, "the shape has too many axes");
        if (!parse_integer(p, &shape->dim[shape->rank++]))
            return false;
    } while (take(p, ","));
    return expect(p, "]");
}

static bool parse_reference(struct parser *p, struct node **node)
{
    const char *name;
    if (!expect(p, "%") || !parse_word(p, &name))
        return false;
    *node = names_get(&p->nodes, name);
    return *node || fail(p, arena_printf(p->arena, "%%%s is not defined", name));
}

/* One line's worth of node. */
struct statement {
    enum op op;
    struct node **inputs;
    size_t input_count;
    struct attrs_builder builder;
    struct attr_fields fields;
    struct source source;
    size_t value_count;
    struct shape shape;
    const char *layer;
};

/* A file that is not at hand is no error until it is read. */
static int open_file(struct parser *p, const char *path)
{
    int *fd = names_get(&p->files, path);
    if (!fd) {
        int64_t size;
        fd = NEW(p->arena, int);
        *fd = file_open(p->arena, path, &size, NULL, &(struct diag){0});
        names_set(&p->files, path, fd);
    }
    return *fd;
}

static bool set_values(const struct parser *p, struct statement *s, const struct attr_value *list)
{
    float *values = NEW_ARRAY(p->arena, float, list->count);
    for (size_t i = 0; i < list->count; i++) {
        double number;
        if (!to_number(p, list->items[i].string, &number))
            return false;
        values[i] = (float)number;
    }
    s->source.kind = SOURCE_VALUES;
    s->source.values = values;
    s->value_count = list->count;
    return true;
}

static bool set_source(struct parser *p, struct source *source, const char *key, const char *word)
{
    if (strcmp(key, "name") == 0) {
        source->name = word;
        return true;
    }
    if (strcmp(key, "file") == 0) {
        source->kind = SOURCE_FILE;
        source->path = word;
        source->fd = open_file(p, word);
        return true;
    }
    if (strcmp(key, "offset") == 0)
        return to_integer(p, word, &source->offset) &&
               ((source->offset >= 0 && source->offset < INT64_MAX / 2) ||
                fail(p, "the offset is out of range"));
    if (strcmp(key, "endian") == 0 && strcmp(word, "big") == 0)
        return source->big_endian = true;
    if (strcmp(key, "order") == 0 && strcmp(word, "fortran") == 0)
        return source->column_major = true;
    if (strcmp(key, "fill") == 0)
        return to_number(p, word, &source->fill);
    if (strcmp(key, "random") == 0) {
        int64_t seed;
        bool valid = to_integer(p, word, &seed);
        source->kind = SOURCE_RANDOM;
        source->seed = (uint64_t)seed;
        return valid;
    }
    for (size_t i = 0; strcmp(key, "dtype") == 0 && i < COUNT_OF(dtype_names); i++) {
        if (strcmp(word, dtype_names[i]) == 0) {
            source->dtype = (enum dtype)i;
            return true;
        }
    }
    return fail(p, arena_printf(p->arena, "a constant cannot have %s=%s", key, word));
}

static bool is_field(const char *key)
{
    struct attr_fields fields = attr_fields(OP_CONSTANT);
    const struct attr_spec *field = fields.at;
    while (field->name && strcmp(field->name, key) != 0)
        field++;
    return field->name != NULL;
}

static bool parse_clause(struct parser *p, struct statement *s)
{
    if (take(p, "->"))
        return parse_shape(p, &s->shape);
    const char *key;
    struct attr_value value;
    if (!parse_word(p, &key))
        return false;
    if (strcmp(key, "in") == 0)
        return parse_word(p, &s->layer);
    if (!expect(p, "=") || !parse_value(p, &value))
        return false;
    if (s->op == OP_CONSTANT && value.kind == ATTR_VALUE_LIST && strcmp(key, "values") == 0)
        return set_values(p, s, &value);
    if (s->op == OP_CONSTANT && value.kind == ATTR_VALUE_STRING && !is_field(key))
        return set_source(p, &s->source, key, value.string);
    return attrs_set(&s->builder, key, &value, &p->line);
}

static bool parse_call(struct parser *p, struct statement *s)
{
    const char *name;
    if (!parse_word(p, &name))
        return false;
    for (s->op = OP_INPUT; strcmp(op_name(s->op), name) != 0; s->op++)
        if (s->op + 1 == OP_COUNT)
            return fail(p, arena_printf(p->arena, "unknown operation '%s'", name));
    if (!expect(p, "("))
        return false;
    while (!take(p, ")")) {
        struct node *input;
        if ((s->input_count && !expect(p, ",")) || !parse_reference(p, &input))
            return false;
        PUSH(p->arena, s->inputs, s->input_count, input);
    }
    s->builder = attrs_begin(p->arena, s->op, p->graph->diag);
    s->fields = attr_fields(s->op);
    s->builder.specs = s->fields.at;
    while (peek(p) && *p->at != '\n')
        if (!parse_clause(p, s))
            return false;
    return true;
}

static struct node *build_node(struct parser *p, const struct statement *s)
{
    struct layer *layer = names_get(&p->layers, s->layer);
    if (!layer) {
        layer = NEW(p->arena, struct layer);
        names_set(&p->layers, s->layer, layer);
        *layer = (struct layer){s->layer, arena_copy(p->arena, &p->line, sizeof p->line)};
    }
    p->graph->layer = layer;
    if (op_def(s->op)->min_inputs || s->input_count)
        return graph_add(p->graph, s->op, s->inputs, s->input_count, &s->builder.attrs);
    struct node *node = s->op == OP_INPUT ? graph_input(p->graph, s->shape)
                                          : graph_constant(p->graph, s->shape, &s->source);
    if (node)
        node->attrs = s->builder.attrs;
    return node;
}

static bool parse_node(struct parser *p)
{
    const char *name;
    struct statement s = {.source = {.kind = SOURCE_FILL, .dtype = DTYPE_F32, .fd = -1}};
    if (!parse_word(p, &name))
        return false;
    if (names_get(&p->nodes, name))
        return fail(p, arena_printf(p->arena, "%%%s is defined twice", name));
    s.layer = name;
    if (!expect(p, "=") || !parse_call(p, &s))
        return false;
    p->line.column = 1;
    struct node *node = build_node(p, &s);
    if (!node)
        return false;
    names_set(&p->nodes, name, node);
    if (s.source.kind == SOURCE_VALUES && (int64_t)s.value_count != shape_elements(node->shape))
        return fail(p, "the number of values does not match the shape");
    return s.shape.rank == 0 || shape_equal(s.shape, node->shape) ||
           fail(p, arena_printf(p->arena, "the shape is %s", shape_text(p->arena, node->shape)));
}

static bool parse_line(struct parser *p)
{
    struct graph *graph = p->graph;
    if (take(p, "%"))
        return parse_node(p);
    if (take(p, "graph"))
        return parse_word(p, &graph->name);
    if (take(p, "context"))
        return parse_integer(p, &graph->context) &&
               ((graph->context > 0 && graph->context <= MAX_DIMENSION) ||
                fail(p, "the context is out of range"));
    if (take(p, "end_token")) {
        PUSH(p->arena, graph->end_tokens, graph->end_token_count, 0);
        return parse_integer(p, &graph->end_tokens[graph->end_token_count - 1]);
    }
    const char *name;
    struct node *node;
    return !take(p, "output") ||
           (parse_word(p, &name) && parse_reference(p, &node) && graph_output(graph, name, node));
}

struct graph *graph_parse(struct arena *arena, const char *text, const char *file,
                          struct diag *diag)
{
    struct parser p = {
        .arena = arena,
        .graph = graph_create(arena, diag),
        .at = arena_strdup(arena, text), /* places point into it */
        .line = {.file = file},
        .nodes = {.arena = arena},
        .layers = {.arena = arena},
        .files = {.arena = arena},
    };
    do {
        p.line.line++;
        p.line.line_text = p.at;
        if (!parse_line(&p))
            return NULL;
    } while (take(&p, "\n"));
    bool ended = !*p.at || fail(&p, "expected a node, an output or the end of the line");
    return ended && graph_verify(p.graph) ? p.graph : NULL;
}
