/* Runs the statements of .ang, its functions and its files. After an error the next statement
 * still runs, so that one run reports several; a loop ends with the turn that failed. */
#include "frontend/ang/interpreter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "frontend/ang/ang.h"
#include "frontend/families/families.h"
#include "frontend/nodes.h"
#include "frontend/weights/open.h"
#include "frontend/weights/store.h"
#include "support/path.h"

static void run(struct interpreter *in, const struct syntax *s);
static void run_file(struct interpreter *in, const char *path, const struct syntax *import);

void set_variable(struct interpreter *in, struct frame *frame, const char *name, struct value value)
{
    struct value *variable = names_get(&frame->variables, name);
    in->steps += (int64_t)strlen(name) / 8;
    if (variable) {
        *variable = value;
        return;
    }
    in->steps += 4;
    names_set(&frame->variables, name, arena_copy(in->arena, &value, sizeof value));
}

/* What a statement that cannot run would have assigned is unknown, not undefined. */
static void skip(struct interpreter *in, const struct syntax *s)
{
    if (!s || !descend(in, s))
        return;
    for (size_t i = 0; i < s->count; i++) {
        if (s->kind == SYNTAX_ASSIGN)
            set_variable(in, in->frame, s->items[i]->text, FAILED);
        else if (s->kind == SYNTAX_BLOCK)
            skip(in, s->items[i]);
    }
    if (s->kind == SYNTAX_INPUT || s->kind == SYNTAX_OUTPUT)
        set_variable(in, in->frame, s->text, FAILED);
    if (s->kind == SYNTAX_IF)
        skip(in, s->b);
    if (s->kind == SYNTAX_IF || s->kind == SYNTAX_FOR)
        skip(in, s->c);
    in->frame->returned |= s->kind == SYNTAX_RETURN && in->frame->function;
    in->depth--;
}

static struct value evaluate_for(struct interpreter *in, const char *variable,
                                 const struct syntax *s)
{
    in->frame->variable = variable;
    in->frame->outermost = s;
    struct value value = evaluate(in, s);
    in->frame->variable = NULL;
    return value;
}

static void run_assign(struct interpreter *in, const struct syntax *s)
{
    struct value value = evaluate_for(in, s->items[0]->text, s->a);
    if (s->count > 1 && (value.kind != VALUE_LIST || value.count != s->count))
        value = mismatch(in, s->a, "the value", arena_printf(in->arena, "a list of %zu", s->count),
                         value);
    for (size_t i = 0; i < s->count && spend(in, s, 1); i++)
        set_variable(in, in->frame, s->items[i]->text,
                     s->count > 1 && value.kind == VALUE_LIST ? value.items[i] : value);
}

static void run_input(struct interpreter *in, const struct syntax *s)
{
    struct shape shape = {0};
    struct node *node = NULL;
    if (names_get(&in->inputs, s->text)) {
        fail(in, s, "input '%s' is declared twice", s->text);
    } else if (to_shape(in, s->a, s->text, evaluate(in, s->a), &shape)) {
        graph_begin_layer(in->r->graph, s->text, place_of(in, s));
        node = graph_input(in->r->graph, shape);
    }
    names_set(&in->inputs, s->text, (void *)s);
    names_set(&in->layers, s->text, NEW(in->arena, int64_t));
    set_variable(in, in->frame, s->text, make_tensor(node, NULL));
}

static void run_output(struct interpreter *in, const struct syntax *s)
{
    struct value value = evaluate_for(in, s->text, s->a);
    reader_output(in->r, s->text, to_node(in, s->a, value), place_of(in, s));
    set_variable(in, in->frame, s->text, value);
}

/* A number, true, false, none or a list, as a program would write it; anything else is a string. */
static struct value read_definition(struct interpreter *in, const struct syntax *s,
                                    const char *text)
{
    double number;
    bool truth;
    if (parse_number(text, &number) && !isnan(number))
        return make_integer(number);
    if (parse_bool(text, &truth))
        return make_bool(truth);
    if (strcasecmp(text, "none") == 0)
        return NO_VALUE;
    if (*text != '[' && *text != '(')
        return make_string(in, s, arena_strdup(in->arena, text));
    const struct syntax *block =
        syntax_parse(in->r, "-D", arena_printf(in->arena, "%s=%s", s->text, text));
    if (block && block->count > 1)
        return fail(in, s, "-D %s=%s: expected one value", s->text, text);
    return block ? evaluate(in, block->items[0]->a) : FAILED;
}

static void run_param(struct interpreter *in, const struct syntax *s)
{
    const struct frontend_options *options = in->r->options;
    size_t length = strlen(s->text);
    const char *given = NULL;
    for (size_t i = 0; i < options->definition_count; i++)
        if (strncmp(options->definitions[i], s->text, length) == 0 &&
            options->definitions[i][length] == '=')
            given = options->definitions[i] + length + 1;
    struct value value = s->a ? evaluate(in, s->a) : NO_VALUE;
    if (names_get(&in->params, s->text)) {
        value = fail(in, s, "param '%s' is declared twice", s->text);
    } else if (given && value.kind == VALUE_STRING) {
        value = make_string(in, s, arena_strdup(in->arena, given));
    } else if (given) {
        struct value usual = value;
        value = read_definition(in, s, given);
        if (value.kind == VALUE_STRING && usual.kind != VALUE_NONE)
            value =
                fail(in, s, "-D %s=%s: expected a value like %s", s->text, given, show(in, usual));
    } else if (!s->a) {
        value = fail(in, s, "param '%s' has no default; set it with -D %s=VALUE", s->text, s->text);
    }
    names_set(&in->params, s->text, (void *)s);
    set_variable(in, in->frame, s->text, value);
}

static void run_for(struct interpreter *in, const struct syntax *s)
{
    int errors = reader_errors(in->r);
    struct value from = evaluate(in, s->a), to = s->b ? evaluate(in, s->b) : NO_VALUE;
    if (s->b ? from.kind != VALUE_INTEGER || to.kind != VALUE_INTEGER : from.kind != VALUE_LIST) {
        bool first = !s->b || from.kind != VALUE_INTEGER;
        mismatch(in, first ? s->a : s->b, s->b ? "a loop's bound" : "what a loop runs over",
                 s->b ? "an integer" : "a list or a range", first ? from : to);
        skip(in, s->c);
        return;
    }
    struct turn turn = {in->frame->turn, s->b ? (int64_t)from.number : 0};
    int64_t end = s->b ? (int64_t)to.number : from.count;
    if (end - turn.index > MAX_TURNS) {
        if (to.setting)
            mismatch(in, s->b, "a loop's bound",
                     arena_printf(in->arena, "within the limit of %d", MAX_TURNS), to);
        else
            fail(in, s, "the loop has more than the limit of %d turns", MAX_TURNS);
        skip(in, s->c);
        return;
    }
    in->frame->turn = &turn;
    for (; turn.index < end && !in->stopped && !in->frame->returned; turn.index++) {
        set_variable(in, in->frame, s->text,
                     s->b ? make_integer((double)turn.index) : from.items[turn.index]);
        run(in, s->c);
        if (reader_errors(in->r) > errors)
            break;
    }
    in->frame->turn = turn.outer;
}

static void run_import(struct interpreter *in, const struct syntax *s)
{
    const char *name = s->a->text;
    for (const struct built_in_file *file = built_in_files; file->name; file++) {
        if (strcmp(file->name, name) == 0) {
            run_file(in, file->path, s);
            return;
        }
    }
    run_file(in, path_beside(in->arena, s->loc.file, name), s);
}

static void open_weights(struct interpreter *in, const struct syntax *s)
{
    struct graph_reader *r = in->r;
    if (r->options->weights || in->config)
        return;
    if (r->store)
        fail(in, s, "the weights are named twice");
    else if (!store_open(r, path_beside(in->arena, s->loc.file, s->a->text), false,
                         place_of(in, s)))
        in->stopped = true;
}

static void run_directive(struct interpreter *in, const struct syntax *s)
{
    enum { WEIGHTS, IMPORT, TARGET, NAME, CONTEXT };
    static const char *const words[] = {"weights", "import", "target", "name", "context"};
    struct suggestion suggestion = {.wanted = s->text};
    size_t word = 0;
    for (; word < COUNT_OF(words) && strcmp(words[word], s->text); word++)
        suggestion_offer(&suggestion, words[word]);

    if (word == COUNT_OF(words)) {
        fail(in, s, "unknown directive '%s'%s", s->text, suggestion_hint(&suggestion, in->arena));
        in->stopped = true;
    } else if (s->a->kind != (word == CONTEXT ? SYNTAX_INTEGER : SYNTAX_STRING)) {
        fail(in, s->a, "'%s' takes %s", s->text, word == CONTEXT ? "an integer" : "a string");
    } else if (word == WEIGHTS) {
        open_weights(in, s);
    } else if (word == IMPORT) {
        run_import(in, s);
    } else if (word == TARGET) {
        in->r->result->target = s->a->text;
        in->r->result->target_loc = place_of(in, s->a);
    } else if (word == NAME) {
        in->r->graph->name = s->a->text;
    } else if (in->r->graph->context) {
        fail(in, s, "the context is fixed already; a checkpoint's is set with --context");
    } else if (reader_set_context(in->r, s->a->integer, place_of(in, s->a))) {
        set_variable(in, &in->globals, "context", make_integer((double)in->r->context));
    }
}

static bool is_misplaced(struct interpreter *in, const struct syntax *s)
{
    bool declares = s->kind == SYNTAX_INPUT || s->kind == SYNTAX_OUTPUT ||
                    s->kind == SYNTAX_PARAM || s->kind == SYNTAX_DIRECTIVE;
    if (s->kind == SYNTAX_FUNCTION && names_get(&in->functions, s->text) != s &&
        !is_built_in_path(s->loc.file))
        fail(in, s, "a function must be defined at the top level of a file");
    else if (declares && (in->frame->function || in->frame->turn))
        fail(in, s, "this cannot be declared inside a function or a loop");
    else if (s->kind == SYNTAX_RETURN && !in->frame->function)
        fail(in, s, "'return' is outside any function");
    else
        return false;
    skip(in, s);
    return true;
}

static void run_kind(struct interpreter *in, const struct syntax *s)
{
    bool truth;
    switch (s->kind) {
    case SYNTAX_BLOCK:
        for (size_t i = 0; i < s->count && !in->stopped && !in->frame->returned; i++)
            run(in, s->items[i]);
        break;
    case SYNTAX_DIRECTIVE:
        run_directive(in, s);
        break;
    case SYNTAX_ASSIGN:
        run_assign(in, s);
        break;
    case SYNTAX_INPUT:
        run_input(in, s);
        break;
    case SYNTAX_OUTPUT:
        run_output(in, s);
        break;
    case SYNTAX_PARAM:
        run_param(in, s);
        break;
    case SYNTAX_RETURN:
        in->frame->result = s->a ? evaluate(in, s->a) : NO_VALUE;
        in->frame->returned = true;
        break;
    case SYNTAX_IF:
        if (!to_truth(in, s->a, evaluate(in, s->a), &truth))
            skip(in, s);
        else if (truth || s->c)
            run(in, truth ? s->b : s->c);
        break;
    case SYNTAX_FOR:
        run_for(in, s);
        break;
    case SYNTAX_CALL:
        evaluate(in, s);
        break;
    default: /* a function was defined when its file was read */
        break;
    }
}

static void run(struct interpreter *in, const struct syntax *s)
{
    if (!descend(in, s))
        return;
    if (!is_misplaced(in, s))
        run_kind(in, s);
    in->depth--;
}

static struct value bind_argument(struct interpreter *in, const struct syntax *function,
                                  const struct call *call, size_t index, struct frame *frame)
{
    const struct argument *argument = &call->arguments[index];
    size_t at = argument->name ? 0 : index;
    while (argument->name && at < function->count &&
           strcmp(function->items[at]->text, argument->name))
        at++;
    if (at >= function->count && !argument->name)
        return fail(in, argument->syntax, "'%s' takes %zu argument%s, not %zu", function->text,
                    function->count, function->count == 1 ? "" : "s", call->count);
    if (at >= function->count) {
        struct suggestion suggestion = {.wanted = argument->name};
        for (size_t i = 0; i < function->count; i++)
            suggestion_offer(&suggestion, function->items[i]->text);
        return fail(in, argument->syntax, "'%s' has no parameter '%s'%s", function->text,
                    argument->name, suggestion_hint(&suggestion, in->arena));
    }
    if (names_get(&frame->variables, function->items[at]->text))
        return fail(in, argument->syntax, "'%s' is given twice", argument->name);
    set_variable(in, frame, function->items[at]->text, argument->value);
    if (!frame->scope && argument->value.kind == VALUE_PATH &&
        !store_find(in->r, argument->value.text))
        frame->scope = argument->value.text;
    return NO_VALUE;
}

struct value call_function(struct interpreter *in, const struct syntax *function,
                           const struct call *call)
{
    struct frame frame = {.variables.arena = in->arena,
                          .function = function->text,
                          .call = place_of(in, call->syntax)};
    if (in->call_depth >= MAX_CALL_DEPTH) {
        fail(in, call->syntax, "calls nest deeper than the limit of %d", MAX_CALL_DEPTH);
        in->stopped = true;
        return FAILED;
    }
    for (size_t i = 0; i < call->count; i++)
        if (bind_argument(in, function, call, i, &frame).kind == VALUE_ERROR)
            return FAILED;
    for (size_t i = 0; i < function->count; i++)
        if (!function->items[i]->a && !names_get(&frame.variables, function->items[i]->text))
            return fail(in, call->syntax, "'%s' needs an argument for '%s'", function->text,
                        function->items[i]->text);
    frame.scope = frame.scope ? frame.scope : name_in_scope(in, call->syntax, function->text);

    int errors = reader_errors(in->r);
    struct frame *caller = in->frame;
    in->frame = &frame;
    in->call_depth++;
    for (size_t i = 0; i < function->count; i++)
        if (!names_get(&frame.variables, function->items[i]->text))
            set_variable(in, &frame, function->items[i]->text, evaluate(in, function->items[i]->a));
    run(in, function->a);
    in->call_depth--;
    in->frame = caller;
    if (reader_errors(in->r) > errors || in->stopped)
        return FAILED;
    return frame.returned ? frame.result : NO_VALUE;
}

static void define_function(struct interpreter *in, const struct syntax *s)
{
    const struct syntax *other = names_get(&in->functions, s->text);
    if (other && is_built_in_path(s->loc.file))
        return; /* the user's function replaces it */
    if (other && !is_built_in_path(other->loc.file))
        fail(in, s, "function '%s' is defined twice; it is also at %s:%d", s->text, other->loc.file,
             other->loc.line);
    else if (s->count > MAX_ARGUMENTS)
        fail(in, s, "'%s' has more than the limit of %d parameters", s->text, MAX_ARGUMENTS);
    for (size_t i = 0; i < s->count && s->count <= MAX_ARGUMENTS; i++) {
        size_t first = 0;
        while (strcmp(s->items[first]->text, s->items[i]->text))
            first++;
        if (first < i && spend(in, s, 1))
            fail(in, s->items[i], "parameter '%s' is named twice", s->items[i]->text);
    }
    names_set(&in->functions, s->text, (void *)s);
}

/* Two spellings of one file have the same identity. */
static const char *identify(struct arena *arena, const char *path)
{
    char *resolved = is_built_in_path(path) ? NULL : realpath(path, NULL);
    arena_defer(arena, free, resolved);
    return resolved ? resolved : path;
}

static const char *read_source(struct interpreter *in, const char *path, const struct loc *loc)
{
    for (const struct built_in_file *file = built_in_files; file->name; file++)
        if (file->path == path)
            return (const char *)file->text;
    const char *text = reader_text(in->r, in->arena, path, MAX_PROGRAM_BYTES, loc);
    in->program_bytes += text ? (int64_t)strlen(text) : 0;
    if (in->program_bytes <= MAX_PROGRAM_BYTES)
        return text;
    diag_error(in->r->diag, loc, "the program's files are larger than the limit of %d bytes",
               MAX_PROGRAM_BYTES);
    return NULL;
}

/* A file runs once, however often it is imported. */
static void run_file(struct interpreter *in, const char *path, const struct syntax *import)
{
    if (import && !spend(in, import, MAX_EVALUATION_STEPS / 10000))
        return;
    const char *identity = identify(in->arena, path);
    bool *running = names_get(&in->imports, identity);
    if (running && *running && import) {
        fail(in, import, "a cycle: '%s' imports itself through this line", path);
        in->stopped = true;
    }
    if (running)
        return;
    running = NEW(in->arena, bool);
    names_set(&in->imports, identity, running);

    int errors = reader_errors(in->r);
    const char *text = read_source(in, path, import ? place_of(in, import) : NULL);
    const struct syntax *program = text ? syntax_parse(in->r, path, text) : NULL;
    for (size_t i = 0; program && i < program->count && spend(in, program, 1); i++)
        if (program->items[i]->kind == SYNTAX_FUNCTION)
            define_function(in, program->items[i]);
    in->stopped |= reader_errors(in->r) > errors;
    *running = true;
    if (program)
        run(in, program);
    *running = false;
}

static bool is_ignored(const struct interpreter *in, const char *name)
{
    for (size_t i = 0; i < in->ignored_count; i++)
        if (strstr(name, in->ignored[i]))
            return true;
    return false;
}

static bool check_all_used(struct interpreter *in)
{
    enum { MOST_NAMED = 5 };
    const struct weight_store *store = in->r->store;
    size_t unused = 0;
    for (size_t i = 0; !store->absent && i < store->count; i++) {
        const struct source *source = &store->tensors[i]->source;
        if (!store->tensors[i]->node && !store->tensors[i]->is_part &&
            !is_ignored(in, source->name) && unused++ < MOST_NAMED)
            diag_error(in->r->diag, IN_FILE(source->path),
                       "tensor '%s' is left unused: the checkpoint has more than its config and "
                       "family describe",
                       source->name);
    }
    if (unused > MOST_NAMED)
        diag_note(in->r->diag, NULL, "%zu more tensors are left unused", unused - MOST_NAMED);
    return !unused;
}

bool read_ang_program(struct graph_reader *r, const char *path, const struct document *config)
{
    const struct names empty = {.arena = r->arena};
    struct interpreter in = {.r = r,
                             .arena = r->arena,
                             .config = config,
                             .globals = {.variables = empty, .scope = ""},
                             .functions = empty,
                             .params = empty,
                             .inputs = empty,
                             .imports = empty,
                             .layers = empty};
    in.frame = &in.globals;
    if (!r->store && r->options->weights && !store_open(r, r->options->weights, false, NULL))
        return false;
    set_variable(&in, &in.globals, "weights", (struct value){VALUE_PATH, .text = ""});
    set_variable(&in, &in.globals, "inf", number_value(INFINITY));
    if (config) {
        set_variable(&in, &in.globals, "context", make_integer((double)r->context));
        set_variable(&in, &in.globals, "config",
                     (struct value){VALUE_SETTINGS, .object = config->root});
    }
    run_file(&in, path, NULL);
    return !reader_errors(r) && reader_check_definitions(r, &in.params) &&
           (!config || check_all_used(&in));
}
