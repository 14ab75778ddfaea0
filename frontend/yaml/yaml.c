/* From a YAML tree to the graph. Nodes may stand in any order: they are added depth first from
 * the outputs, each constant just before its first use. */
#include "frontend/yaml/yaml.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "frontend/checkpoint/checkpoint.h"
#include "frontend/nodes.h"
#include "frontend/weights/npy.h"
#include "frontend/weights/open.h"
#include "frontend/weights/store.h"
#include "frontend/yaml/tree.h"
#include "support/path.h"

enum definition_kind { DEFINES_INPUT, DEFINES_CONSTANT, DEFINES_NODE };
enum progress { WAITING, OPEN, DONE };

struct definition {
    enum definition_kind kind;
    const struct item *name, *body;
    struct item *const *operands;
    size_t operand_count;

    enum progress progress;
    size_t next_operand;     /* while open */
    struct definition *user; /* while open: the node that waits for this one */
    struct node *node;       /* once done; NULL after an error */
};

struct yaml_model {
    struct graph_reader *r;
    const char *path;
    struct names by_name;
    struct definition **definitions;
    size_t count;
};

static bool expect(struct graph_reader *r, const struct item *item, enum item_kind kind,
                   const char *what)
{
    static const char *const kinds[] = {"nothing", "a single value", "a list", "a mapping"};
    if (item->kind != kind)
        return diag_error(r->diag, &item->loc, "%s must be %s, not %s", what, kinds[kind],
                          kinds[item->kind]);
    return kind != ITEM_SCALAR || (*item->text && strlen(item->text) <= MAX_NAME_BYTES) ||
           diag_error(r->diag, &item->loc, "%s must have 1 to %d bytes", what, MAX_NAME_BYTES);
}

/* A list's items; a single value stands for a list of one. */
static struct item *const *as_list(struct graph_reader *r, const struct item *item, size_t *count)
{
    *count = item->kind == ITEM_LIST ? item->count : 1;
    return item->kind == ITEM_LIST ? item->items : arena_copy(r->arena, &item, sizeof(void *));
}

/* With `anchors_allowed`, any key may hold anchors for the rest of the file to use. */
static bool check_keys(struct graph_reader *r, const struct item *map, const char *const *known,
                       bool anchors_allowed)
{
    int errors = reader_errors(r);
    for (size_t i = 0; i < map->count && reader_errors(r) < MAX_ERRORS; i += 2) {
        const struct item *key = map->items[i];
        const char *const *name = known;
        while (*name && strcmp(*name, key->text))
            name++;
        if (*name)
            continue;
        struct suggestion suggestion = {.wanted = key->text};
        for (name = known; *name; name++)
            reader_offer(r, &suggestion, *name);
        if (suggestion.best || !anchors_allowed || !map->items[i + 1]->has_anchor)
            diag_error(r->diag, &key->loc, "unknown key '%s'%s", key->text,
                       suggestion_hint(&suggestion, r->arena));
    }
    return reader_errors(r) == errors;
}

static bool read_integer(struct graph_reader *r, const struct item *item, const char *what,
                         int64_t *integer)
{
    double number;
    return expect(r, item, ITEM_SCALAR, what) &&
           ((parse_number(item->text, &number) && number_to_integer(number, integer)) ||
            diag_error(r->diag, &item->loc, "%s must be an integer, not '%s'", what, item->text));
}

static bool read_shape(struct graph_reader *r, const char *name, const struct item *item,
                       struct shape *shape)
{
    int64_t dims[MAX_RANK] = {0};
    if (!expect(r, item, ITEM_LIST, "a shape"))
        return false;
    for (size_t i = 0; i < item->count && i < MAX_RANK; i++)
        if (!read_integer(r, item->items[i], "a size", &dims[i]))
            return false;
    return reader_shape(r, name, dims, item->count, shape, &item->loc);
}

/* Counts the element in `bools` if it is one. */
static bool read_element(struct graph_reader *r, const struct item *item, double *number,
                         size_t *bools)
{
    bool truth;
    if (!expect(r, item, ITEM_SCALAR, "an element"))
        return false;
    if (parse_bool(item->text, &truth)) {
        *number = truth;
        ++*bools;
        return true;
    }
    return (parse_number(item->text, number) && !isnan(*number)) ||
           diag_error(r->diag, &item->loc, "'%s' is not a number", item->text);
}

struct elements {
    float *values;
    size_t count, bools;
};

/* A list holds either the rows of `axis`, or all of their elements. */
static bool read_values(struct graph_reader *r, const struct item *list, struct shape shape,
                        int axis, struct elements *elements)
{
    size_t count;
    struct item *const *items = as_list(r, list, &count);
    bool nested = count && items[0]->kind == ITEM_LIST && axis + 1 < shape.rank;
    int64_t expected = shape_span(shape, axis, nested ? axis + 1 : shape.rank);
    if ((int64_t)count != expected)
        return diag_error(r->diag, &list->loc, "shape %s needs %" PRId64 " %s here, not %zu",
                          format_shape(r->arena, shape.dim, (size_t)shape.rank), expected,
                          nested ? "rows" : "values", count);
    for (size_t i = 0; i < count; i++) {
        double number = 0;
        if (nested ? !read_values(r, items[i], shape, axis + 1, elements)
                   : !read_element(r, items[i], &number, &elements->bools))
            return false;
        if (!nested)
            PUSH(r->arena, elements->values, elements->count, (float)number);
    }
    return true;
}

static bool read_source(struct graph_reader *r, const struct item *body, struct shape shape,
                        struct source *source)
{
    const struct item *values = item_get(body, "values"), *fill = item_get(body, "fill");
    struct elements elements = {0};
    int64_t seed = 0;
    bool done;
    if (values) {
        source->kind = SOURCE_VALUES;
        done = read_values(r, values, shape, 0, &elements);
        source->values = elements.values;
    } else if (fill) {
        source->kind = SOURCE_FILL;
        done = read_element(r, fill, &source->fill, &elements.bools);
    } else {
        source->kind = SOURCE_RANDOM;
        done = read_integer(r, item_get(body, "random"), "a seed", &seed);
        source->seed = (uint64_t)seed;
    }
    source->dtype = elements.bools && elements.bools >= elements.count ? DTYPE_BOOL : DTYPE_F32;
    return done;
}

static struct node *add_constant(struct yaml_model *m, const struct definition *d)
{
    static const char *const keys[] = {"shape", "values", "fill", "random", "file", NULL};
    struct graph_reader *r = m->r;
    const char *name = d->name->text;
    if (!expect(r, d->body, ITEM_MAP, "a constant") || !check_keys(r, d->body, keys, false))
        return NULL;
    const struct item *stated = item_get(d->body, "shape"), *file = item_get(d->body, "file");
    int sources = 0;
    for (size_t i = 1; keys[i]; i++)
        sources += item_get(d->body, keys[i]) != NULL;
    if (sources != 1 || (!stated && !file)) {
        diag_error(r->diag, &d->name->loc,
                   "constant '%s' needs a 'shape' and one of 'values', 'fill' and 'random'; or "
                   "only a 'file'",
                   name);
        return NULL;
    }
    struct shape shape = {0};
    if (stated && !read_shape(r, name, stated, &shape))
        return NULL;
    if (!file) {
        struct source source = {.name = name, .fd = -1};
        return read_source(r, d->body, shape, &source)
                   ? reader_constant(r, &source, shape, &d->name->loc)
                   : NULL;
    }
    if (!expect(r, file, ITEM_SCALAR, "'file'"))
        return NULL;
    struct node *node = reader_npy(r, name, path_beside(r->arena, m->path, file->text), &file->loc);
    if (!node || !stated || shape_equal(node->shape, shape))
        return node;
    diag_error(r->diag, &stated->loc, "'%s' has shape %s", file->text,
               format_shape(r->arena, node->shape.dim, (size_t)node->shape.rank));
    return NULL;
}

/* Where a node is called "2", in quotes, a bare 2 is still the number. */
static struct definition *find_definition(const struct yaml_model *m, const struct item *reference)
{
    struct definition *d = names_get(&m->by_name, reference->text);
    double number;
    if (d && d->name->quoted && !reference->quoted && parse_number(reference->text, &number))
        return NULL;
    return d;
}

static struct node *unknown_name(struct yaml_model *m, const struct item *reference)
{
    struct graph_reader *r = m->r;
    struct suggestion suggestion = {.wanted = reference->text};
    for (size_t i = 0; i < m->count; i++)
        reader_offer(r, &suggestion, m->definitions[i]->name->text);
    store_offer(r, &suggestion, false);
    diag_error(r->diag, &reference->loc, "'%s' is not an input, a constant, a node or %s%s",
               reference->text,
               r->store ? arena_printf(r->arena, "a tensor of '%s'", r->store->path)
                        : "a tensor (the model names no 'weights')",
               suggestion_hint(&suggestion, r->arena));
    return NULL;
}

/* A node that the reference names must be done already. */
static struct node *resolve(struct yaml_model *m, const struct item *reference)
{
    struct graph_reader *r = m->r;
    if (reader_errors(r) >= MAX_ERRORS || !expect(r, reference, ITEM_SCALAR, "a tensor's name"))
        return NULL;
    struct definition *d = find_definition(m, reference);
    if (d && d->kind == DEFINES_CONSTANT && d->progress == WAITING) {
        d->progress = DONE;
        d->node = add_constant(m, d);
    }
    if (d)
        return d->node;
    struct stored_tensor *tensor = store_find(r, reference->text);
    double number;
    bool is_word = isalpha((unsigned char)*reference->text); /* YAML's own are .inf and .nan */
    if (parse_number(reference->text, &number) && !(tensor && (reference->quoted || is_word)))
        return reader_number(r, number, &reference->loc);
    return tensor ? store_node(r, tensor, &reference->loc) : unknown_name(m, reference);
}

/* YAML's null, or Python's None where nothing has that name. */
static bool is_left_out(const struct yaml_model *m, const struct item *reference)
{
    return reference->kind == ITEM_NULL ||
           (strcasecmp(reference->text, "none") == 0 && !find_definition(m, reference) &&
            !store_find(m->r, reference->text));
}

static bool set_attribute(struct graph_reader *r, struct attrs_builder *builder,
                          const struct item *key, const struct item *item)
{
    static const char *const common[] = {"name", "op", "inputs"};
    struct suggestion suggestion = {.wanted = key->text};
    for (size_t i = 0; i < COUNT_OF(common); i++) {
        if (strcmp(key->text, common[i]) == 0)
            return true;
        suggestion_offer(&suggestion, common[i]);
    }
    if (suggestion.best && !op_find_attr(builder->op, key->text))
        return diag_error(r->diag, &key->loc, "unknown key '%s'%s", key->text,
                          suggestion_hint(&suggestion, r->arena));
    struct attr_value value = {.kind = ATTR_VALUE_NONE};
    if (item->kind == ITEM_LIST) {
        struct attr_value *items = NEW_ARRAY(r->arena, struct attr_value, item->count);
        for (size_t i = 0; i < item->count; i++) {
            if (!expect(r, item->items[i], ITEM_SCALAR, "an attribute's element"))
                return false;
            items[i] = (struct attr_value){ATTR_VALUE_STRING, .string = item->items[i]->text};
        }
        value = (struct attr_value){ATTR_VALUE_LIST, .items = items, .count = item->count};
    } else if (item->kind != ITEM_NULL) {
        if (!expect(r, item, ITEM_SCALAR, "an attribute"))
            return false;
        value = (struct attr_value){ATTR_VALUE_STRING, .string = item->text};
    }
    return attrs_set(builder, key->text, &value, &key->loc);
}

static struct node *add_node(struct yaml_model *m, const struct definition *d)
{
    struct graph_reader *r = m->r;
    const struct item *spelling = item_get(d->body, "op");
    enum op op = op_require(r->arena, spelling->text, &spelling->loc, r->diag);
    if (op == OP_NONE)
        return NULL;
    bool sound = true;
    struct attrs_builder builder = attrs_begin(r->arena, op, r->diag);
    for (size_t i = 0; i < d->body->count && reader_errors(r) < MAX_ERRORS; i += 2)
        sound &= set_attribute(r, &builder, d->body->items[i], d->body->items[i + 1]);
    struct node **inputs = NEW_ARRAY(r->arena, struct node *, d->operand_count);
    for (size_t i = 0; i < d->operand_count; i++) {
        if (is_left_out(m, d->operands[i]))
            continue;
        inputs[i] = resolve(m, d->operands[i]);
        sound &= inputs[i] != NULL;
    }
    if (!sound)
        return NULL;
    return reader_operation(r, d->name->text, &d->body->loc, &builder, inputs, d->operand_count);
}

static void report_cycle(struct graph_reader *r, const struct definition *last,
                         const struct definition *first, const struct loc *loc)
{
    enum { MOST_SHOWN = 8 };
    struct text text = {.arena = r->arena};
    text_printf(&text, "'%s'", first->name->text);
    for (int shown = 0; last != first && shown < MOST_SHOWN; last = last->user, shown++)
        text_printf(&text, " -> '%s'", last->name->text);
    diag_error(r->diag, loc, "a cycle: %s%s -> '%s'", text.data, last == first ? "" : " -> ...",
               first->name->text);
}

/* Adds a node after those that it needs. The open nodes form a stack through `user`. */
static void visit(struct yaml_model *m, struct definition *d)
{
    if (!d || d->kind != DEFINES_NODE || d->progress != WAITING)
        return;
    d->progress = OPEN;
    while (d && reader_errors(m->r) < MAX_ERRORS) {
        if (d->next_operand == d->operand_count) {
            d->node = add_node(m, d);
            d->progress = DONE;
            d = d->user;
            continue;
        }
        const struct item *reference = d->operands[d->next_operand++];
        struct definition *needed = find_definition(m, reference);
        if (needed && needed->progress == OPEN) {
            report_cycle(m->r, d, needed, &reference->loc);
        } else if (needed && needed->kind == DEFINES_NODE && needed->progress == WAITING) {
            needed->progress = OPEN;
            needed->user = d;
            d = needed;
        }
    }
}

static struct definition *define(struct yaml_model *m, enum definition_kind kind,
                                 const struct item *name, const struct item *body)
{
    struct graph_reader *r = m->r;
    if (!expect(r, name, ITEM_SCALAR, "a name"))
        return NULL;
    const struct definition *first = names_get(&m->by_name, name->text);
    if (first) {
        diag_error(r->diag, &name->loc, "'%s' is defined twice; it is also on line %d", name->text,
                   first->name->loc.line);
        return NULL;
    }
    struct definition *d = NEW(r->arena, struct definition);
    *d = (struct definition){.kind = kind, .name = name, .body = body};
    names_set(&m->by_name, name->text, d);
    PUSH(r->arena, m->definitions, m->count, d);
    return d;
}

static bool require_key(struct graph_reader *r, const struct item *map, const char *what,
                        const char *key)
{
    if (item_get(map, key))
        return true;
    for (size_t i = 0; i < map->count; i += 2) {
        const struct item *other = map->items[i];
        struct suggestion suggestion = {.wanted = other->text};
        reader_offer(r, &suggestion, key);
        if (suggestion.best && strcmp(other->text, key) && strcmp(other->text, "inputs"))
            return diag_error(r->diag, &other->loc, "unknown key '%s'%s", other->text,
                              suggestion_hint(&suggestion, r->arena));
    }
    return diag_error(r->diag, &map->loc, "%s has no '%s'", what, key);
}

static void define_node(struct yaml_model *m, const struct item *body)
{
    struct graph_reader *r = m->r;
    if (!expect(r, body, ITEM_MAP, "a node") || !require_key(r, body, "the node", "name") ||
        !require_key(r, body, "the node", "op") || !require_key(r, body, "the node", "inputs") ||
        !expect(r, item_get(body, "op"), ITEM_SCALAR, "'op'"))
        return;
    struct definition *d = define(m, DEFINES_NODE, item_get(body, "name"), body);
    if (d)
        d->operands = as_list(r, item_get(body, "inputs"), &d->operand_count);
}

static void define_section(struct yaml_model *m, const struct item *root, const char *key,
                           enum definition_kind kind)
{
    struct graph_reader *r = m->r;
    const struct item *section = item_get(root, key);
    bool nodes = kind == DEFINES_NODE;
    if (!section ||
        !expect(r, section, nodes ? ITEM_LIST : ITEM_MAP, arena_printf(r->arena, "'%s'", key)))
        return;
    if (section->count > MAX_MODEL_NODES) {
        diag_error(r->diag, &section->loc, "the model has more than the limit of %d nodes",
                   MAX_MODEL_NODES);
        return;
    }
    for (size_t i = 0; i < section->count && reader_errors(r) < MAX_ERRORS; i += nodes ? 1 : 2) {
        if (nodes)
            define_node(m, section->items[i]);
        else
            define(m, kind, section->items[i], section->items[i + 1]);
    }
}

static void add_input(struct graph_reader *r, struct definition *d)
{
    struct shape shape = {0};
    d->progress = DONE;
    if (!read_shape(r, d->name->text, d->body, &shape))
        return;
    graph_begin_layer(r->graph, d->name->text, &d->name->loc);
    d->node = graph_input(r->graph, shape);
}

static bool read_graph(struct yaml_model *m, const struct item *root)
{
    struct graph_reader *r = m->r;
    define_section(m, root, "inputs", DEFINES_INPUT);
    define_section(m, root, "constants", DEFINES_CONSTANT);
    define_section(m, root, "nodes", DEFINES_NODE);
    if (reader_errors(r) || !require_key(r, root, "the model", "outputs"))
        return false;
    for (size_t i = 0; i < m->count && reader_errors(r) < MAX_ERRORS; i++)
        if (m->definitions[i]->kind == DEFINES_INPUT)
            add_input(r, m->definitions[i]);

    size_t count;
    struct item *const *outputs = as_list(r, item_get(root, "outputs"), &count);
    for (size_t i = 0; i < count && reader_errors(r) < MAX_ERRORS; i++) {
        visit(m, find_definition(m, outputs[i]));
        reader_output(r, outputs[i]->text, resolve(m, outputs[i]), &outputs[i]->loc);
    }
    /* What no output needs is checked all the same, and pruned later. */
    for (size_t i = 0; i < m->count; i++) {
        visit(m, m->definitions[i]);
        resolve(m, m->definitions[i]->name);
    }
    return !reader_errors(r);
}

static bool read_decoder(struct graph_reader *r, const char *path, const struct item *root)
{
    static const char *const graph_keys[] = {"inputs", "constants", "nodes", "outputs"};
    const struct item *checkpoint = item_get(root, "checkpoint");
    for (size_t i = 0; i < COUNT_OF(graph_keys); i++)
        if (item_get(root, graph_keys[i]))
            return diag_error(r->diag, &checkpoint->loc,
                              "'checkpoint' stands in place of a graph, but the file has '%s' too",
                              graph_keys[i]);
    return read_checkpoint(r, path_beside(r->arena, path, checkpoint->text), &checkpoint->loc);
}

static bool read_settings(struct graph_reader *r, const struct item *root)
{
    static const char *const keys[] = {"name",   "target",    "weights", "checkpoint", "context",
                                       "inputs", "constants", "nodes",   "outputs",    NULL};
    enum { STRING_KEYS = 4 };
    if (!expect(r, root, ITEM_MAP, "the model") || !check_keys(r, root, keys, true))
        return false;
    for (size_t i = 0; i < STRING_KEYS; i++) {
        const struct item *item = item_get(root, keys[i]);
        if (item && !expect(r, item, ITEM_SCALAR, arena_printf(r->arena, "'%s'", keys[i])))
            return false;
    }
    const struct item *name = item_get(root, "name"), *target = item_get(root, "target");
    if (name)
        r->graph->name = name->text;
    if (target) {
        r->result->target = target->text;
        r->result->target_loc = &target->loc;
    }
    const struct item *context = item_get(root, "context");
    int64_t positions = 0;
    return !context || (read_integer(r, context, "'context'", &positions) &&
                        reader_set_context(r, positions, &context->loc));
}

bool read_yaml_graph(struct graph_reader *r, const char *path)
{
    const struct item *root = yaml_tree_read(r, path);
    if (!root || !read_settings(r, root))
        return false;
    const struct item *weights = item_get(root, "weights");
    bool decoder = item_get(root, "checkpoint");
    if (r->options->weights || weights) {
        const char *own = weights ? path_beside(r->arena, path, weights->text) : NULL;
        if (!store_open(r, r->options->weights ? r->options->weights : own,
                        decoder && r->options->dry_run, r->options->weights ? NULL : &weights->loc))
            return false;
    }
    if (decoder)
        return read_decoder(r, path, root);
    struct yaml_model model = {.r = r, .path = path, .by_name.arena = r->arena};
    if (!reader_check_definitions(r, &(struct names){.arena = r->arena}) ||
        !read_graph(&model, root))
        return false;
    const struct item *context = item_get(root, "context");
    return !context || r->graph->context ||
           diag_error(r->diag, &context->loc,
                      "'context' is for decoders, and this model is not one");
}
