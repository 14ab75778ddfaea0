/* From a call in .ang to a node of the graph, in a layer whose name people will recognise. */
#include "frontend/ang/interpreter.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontend/nodes.h"
#include "frontend/weights/store.h"

struct value make_tensor(struct node *node, const char *weight)
{
    return node ? (struct value){VALUE_TENSOR, .node = node, .text = weight} : FAILED;
}

static struct stored_tensor *find_tensor(struct interpreter *in, const struct syntax *s,
                                         const char *name)
{
    struct graph_reader *r = in->r;
    struct stored_tensor *tensor = store_find(r, name);
    if (tensor)
        return tensor;
    if (!r->store) {
        fail(in, s, "'%s' would be a tensor, but the program names no weights", name);
    } else if (r->store->absent) {
        fail(in, s, "without the weights the shape of '%s' is unknown; state it with 'tensor'",
             name);
    } else {
        struct suggestion suggestion = {.wanted = name};
        bool is_group = store_knows(r, name);
        if (is_group)
            suggestion.best =
                ((struct stored_tensor *)names_get(&r->store->groups, name))->source.name;
        else if (!is_built_in_path(s->loc.file)) /* whose spelling is not in doubt */
            store_offer(r, &suggestion, false);
        /* A wrapper may also stand in place of the name's first part. */
        const char *rest = strchr(name, '.'), *hint = NULL;
        if (in->config && !suggestion.best)
            hint = store_prefix_hint(r, name);
        if (in->config && !suggestion.best && !hint && rest && strchr(rest + 1, '.'))
            hint = store_prefix_hint(r, rest + 1);
        fail(in, s, "tensor '%s' is missing from '%s'%s", name, r->store->path,
             hint ? hint : suggestion_hint(&suggestion, in->arena));
    }
    return NULL;
}

struct node *to_node(struct interpreter *in, const struct syntax *s, struct value value)
{
    if (value.kind == VALUE_TENSOR)
        return value.node;
    if (is_numeric(value))
        return reader_number(in->r, value.number, place_of(in, s));
    if (value.kind != VALUE_PATH) {
        mismatch(in, s, "an operation's input", "a tensor or a number", value);
        return NULL;
    }
    struct stored_tensor *tensor = find_tensor(in, s, value.text);
    return tensor ? store_node(in->r, tensor, place_of(in, s)) : NULL;
}

struct value shape_of(struct interpreter *in, const struct syntax *s, struct value value)
{
    if (value.kind == VALUE_TENSOR)
        return make_shape(in, s, value.node->shape.dim, (size_t)value.node->shape.rank);
    if (value.kind != VALUE_PATH)
        return mismatch(in, s, "what has a shape", "a tensor", value);
    const struct stored_tensor *tensor = find_tensor(in, s, value.text);
    return tensor ? make_shape(in, s, tensor->dims, tensor->rank) : FAILED;
}

static void append_part(struct text *name, const char *part)
{
    if (name->length && *part)
        text_append(name, ".", 1);
    text_append(name, part, strlen(part));
}

static void append_turns(struct text *name, const struct turn *turn)
{
    if (!turn)
        return;
    append_turns(name, turn->outer);
    text_printf(name, "%s%" PRId64, name->length ? "." : "", turn->index);
}

const char *name_in_scope(struct interpreter *in, const struct syntax *s, const char *what)
{
    enum { LONGEST_NAME = 200 };
    const struct frame *frame = in->frame;
    struct text name = {.arena = in->arena};
    append_part(&name, frame->scope);
    append_part(&name, frame->variable ? frame->variable : "");
    append_turns(&name, frame->turn);
    if (!frame->variable || s != frame->outermost)
        append_part(&name, what);
    in->steps += 8 + (int64_t)name.length;
    if (name.length <= LONGEST_NAME)
        return name.data;
    const char *tail = name.data + name.length - LONGEST_NAME;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    return tail;
}

static const char *make_unique(struct interpreter *in, const char *name)
{
    int64_t *uses = names_get(&in->layers, name);
    const char *unique = name;
    while (uses && names_get(&in->layers, unique))
        unique = arena_printf(in->arena, "%s#%" PRId64, name, ++*uses + 1);
    names_set(&in->layers, unique, NEW(in->arena, int64_t));
    return unique;
}

/* "mlp.up_proj" for "mlp.up_proj.weight" */
static const char *module_of(struct arena *arena, const char *weight)
{
    static const char *const endings[] = {".weight", ".bias", ".running_mean"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(weight, endings[i]))
            return arena_printf(arena, "%.*s", (int)(strlen(weight) - strlen(endings[i])), weight);
    return weight;
}

static bool to_attr(struct interpreter *in, const struct syntax *s, struct value value,
                    struct attr_value *attr, bool in_list)
{
    if (value.kind == VALUE_NONE) {
        attr->kind = ATTR_VALUE_NONE;
    } else if (value.kind == VALUE_BOOL || value.kind == VALUE_INTEGER) {
        attr->kind = value.kind == VALUE_BOOL ? ATTR_VALUE_BOOL : ATTR_VALUE_INT;
        attr->integer = (int64_t)value.number;
    } else if (value.kind == VALUE_NUMBER) {
        *attr = (struct attr_value){ATTR_VALUE_FLOAT, .number = value.number};
    } else if (value.kind == VALUE_STRING) {
        *attr = (struct attr_value){ATTR_VALUE_STRING, .string = value.text};
    } else if (value.kind == VALUE_LIST && !in_list) {
        if (!spend(in, s, 2 * (int64_t)value.count))
            return false;
        struct attr_value *items = NEW_ARRAY(in->arena, struct attr_value, value.count);
        *attr = (struct attr_value){ATTR_VALUE_LIST, .items = items, .count = value.count};
        for (size_t i = 0; i < value.count; i++)
            if (!to_attr(in, s, value.items[i], &items[i], true))
                return false;
    } else {
        mismatch(in, s, "an attribute", "a number, a string, a bool or a list of numbers", value);
        return false;
    }
    return true;
}

struct operation {
    const struct op_def *spec;
    struct attrs_builder builder;
    struct argument *inputs; /* those not given have no `syntax` */
    size_t input_count;
    const struct attr_spec *next_attr; /* for an argument by position, after the inputs */
    const char *name;
};

static bool set_attr(struct interpreter *in, struct operation *o, const char *name,
                     const struct argument *argument)
{
    struct attr_value attr = {0};
    return to_attr(in, argument->syntax, argument->value, &attr, false) &&
           attrs_set(&o->builder, name, &attr, place_of(in, argument->syntax));
}

/* An input may go by PyTorch's name for it too. */
static const char *input_name(const struct operation *o, const char *name)
{
    static const char *const attention[] = {"query", "key", "value", "attn_mask"};
    for (size_t i = 0; o->builder.op == OP_ATTENTION && i < COUNT_OF(attention); i++)
        if (strcmp(name, attention[i]) == 0)
            return o->spec->inputs[i];
    return strcmp(name, "input") == 0   ? o->spec->inputs[0]
           : strcmp(name, "other") == 0 ? "b"
                                        : name;
}

static bool bind_named(struct interpreter *in, struct operation *o, const struct argument *argument)
{
    if (strcmp(argument->name, "name") == 0) {
        if (argument->value.kind != VALUE_STRING || !*argument->value.text) {
            mismatch(in, argument->syntax, "a layer's name", "a word in quotes", argument->value);
            return false;
        }
        o->name = argument->value.text;
        return true;
    }
    const char *name = input_name(o, argument->name);
    for (size_t i = 0; i < MAX_NAMED_INPUTS && o->spec->inputs[i]; i++) {
        if (strcmp(o->spec->inputs[i], name) != 0)
            continue;
        if (i < o->input_count && o->inputs[i].syntax) {
            fail(in, argument->syntax, "'%s' is given twice", name);
            return false;
        }
        while (o->input_count <= i)
            PUSH(in->arena, o->inputs, o->input_count, (struct argument){.value = NO_VALUE});
        o->inputs[i] = *argument;
        return true;
    }
    bool is_tensor = argument->value.kind == VALUE_TENSOR || argument->value.kind == VALUE_PATH;
    if (!is_tensor || op_find_attr(o->builder.op, argument->name))
        return set_attr(in, o, argument->name, argument);
    struct suggestion suggestion = {.wanted = argument->name};
    for (size_t i = 0; i < MAX_NAMED_INPUTS && o->spec->inputs[i]; i++)
        suggestion_offer(&suggestion, o->spec->inputs[i]);
    fail(in, argument->syntax, "%s has no input '%s'%s", o->spec->name, argument->name,
         suggestion_hint(&suggestion, in->arena));
    return false;
}

static bool bind(struct interpreter *in, struct operation *o, const struct call *call, size_t index)
{
    const struct argument *argument = &call->arguments[index];
    bool is_cat = o->builder.op == OP_CAT;
    if (argument->name)
        return bind_named(in, o, argument);
    if (is_cat && index == 0 && argument->value.kind == VALUE_LIST) {
        if (!spend(in, argument->syntax, 8 * (int64_t)argument->value.count))
            return false;
        for (size_t i = 0; i < argument->value.count; i++)
            PUSH(in->arena, o->inputs, o->input_count,
                 (struct argument){NULL, argument->value.items[i], argument->syntax});
        return true;
    }
    bool is_early_attr = index == 1 && op_has(o->builder.op, TRAIT_ATTR_SECOND);
    if (!is_early_attr && o->input_count < o->spec->max_inputs &&
        !(is_cat && call->arguments[0].value.kind == VALUE_LIST)) {
        PUSH(in->arena, o->inputs, o->input_count, *argument);
        return true;
    }
    if (o->next_attr->name)
        return set_attr(in, o, (o->next_attr++)->name, argument);
    fail(in, argument->syntax, "too many arguments for '%s'", o->spec->name);
    return false;
}

/* `split` and `chunk` without an `index` give a list of every piece. */
static struct value all_pieces(struct interpreter *in, const struct call *call, struct operation *o,
                               const char *name, struct node **inputs)
{
    struct value *pieces = NULL;
    size_t count = 0;
    const struct loc *loc = place_of(in, call->syntax);
    attrs_set(&o->builder, "index", &(struct attr_value){ATTR_VALUE_INT, .integer = 0}, loc);
    for (int64_t taken = 0; !count || taken < shape_elements(inputs[0]->shape);) {
        o->builder.attrs.arrange.index = (int64_t)count;
        struct node *piece = reader_operation(in->r, make_unique(in, name), loc, &o->builder,
                                              inputs, o->input_count);
        if (!piece || !spend(in, call->syntax, 8))
            return FAILED;
        PUSH(in->arena, pieces, count, make_tensor(piece, NULL));
        taken += shape_elements(piece->shape);
    }
    struct value list = make_list(in, call->syntax, count);
    for (size_t i = 0; i < count && list.kind == VALUE_LIST; i++)
        list.items[i] = pieces[i];
    return list;
}

static bool wants_all_pieces(const struct operation *o)
{
    const struct attr_spec *index = op_find_attr(o->builder.op, "index");
    return index && !(o->builder.named >> (index - o->builder.specs) & 1);
}

struct value call_operation(struct interpreter *in, enum op op, const struct call *call)
{
    struct operation o = {.spec = op_def(op),
                          .builder = attrs_begin(in->arena, op, in->r->diag),
                          .next_attr = op_attrs(op)};
    for (size_t i = 0; i < call->count; i++)
        if (!bind(in, &o, call, i))
            return FAILED;
    if (op_is_unary(op) && o.input_count == 1 && is_numeric(o.inputs[0].value)) {
        struct value result =
            number_value(op_apply_unary(op, &o.builder.attrs.activation, o.inputs[0].value.number));
        return !isnan(result.number) ? result
                                     : fail(in, call->syntax, "%s(%s) is not a number",
                                            o.spec->name, show(in, o.inputs[0].value));
    }

    struct node **nodes = NEW_ARRAY(in->arena, struct node *, o.input_count);
    const char *weight = NULL;
    bool constant = op != OP_EMBEDDING, sound = true;
    for (size_t i = 0; i < o.input_count && spend(in, call->syntax, 4); i++) {
        struct value value = o.inputs[i].value;
        if (value.kind == VALUE_NONE)
            continue;
        nodes[i] = to_node(in, o.inputs[i].syntax, value);
        sound &= nodes[i] != NULL;
        constant &= nodes[i] && nodes[i]->constant;
        weight = weight ? weight : value.text;
    }
    if (!sound || in->stopped)
        return FAILED;

    const char *name = o.name     ? o.name
                       : !weight  ? name_in_scope(in, call->syntax, o.spec->name)
                       : constant ? arena_printf(in->arena, "%s.%s", weight, o.spec->name)
                                  : module_of(in->arena, weight);
    in->steps += (int64_t)strlen(name) / 4;
    if (wants_all_pieces(&o))
        return all_pieces(in, call, &o, name, nodes);
    struct node *node = reader_operation(in->r, make_unique(in, name), place_of(in, call->syntax),
                                         &o.builder, nodes, o.input_count);
    return make_tensor(node, constant ? weight : NULL);
}
