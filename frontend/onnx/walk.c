/* Walks the nodes of a graph: finds each one's inputs, attributes and operator, and binds its
 * results. A refusal does not end the walk, so that one run reports them all. */
#include "frontend/onnx/walk.h"
#include "frontend/nodes.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/operators.h"
#include "frontend/onnx/stored.h"
#include "frontend/onnx/value.h"

enum {
    MOST_DEPTH = 32, /* of calls and branches */
    MOST_ATTRIBUTES = 64,
    MOST_VISITS = 1 << 21, /* of names, where a function's count for each call */
};

struct onnx_binding {
    struct onnx_value *value;
    const AneccOnnx__Tensor *stored; /* loaded at its first use */
};

struct onnx_scope {
    const struct onnx_scope *outer; /* whose names a branch sees */
    struct names bindings;
    int64_t opset;
    int depth;
    const char *prefix; /* of layers' names */
    /* In a function: its caller's attributes, then its own defaults. */
    const struct onnx_attribute *arguments;
    size_t argument_count;
};

struct onnx_body {
    AneccOnnx__Node *const *nodes;
    size_t node_count;
    const char *const *results;
    size_t result_count;
};

struct walker {
    struct importer *m;
    const AneccOnnx__Graph *graph;
    const struct names *shapes;
    struct onnx_scope top;
    struct names operators, functions;
    struct names reasons; /* given for a tensor that could not be loaded, and not repeated */
    int64_t nodes, visits;
    bool stopped; /* by a limit */
};

static struct onnx_value **run_body(struct walker *w, struct onnx_scope *scope,
                                    struct onnx_body body);

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static int64_t opset_among(AneccOnnx__Opset *const *opsets, size_t count, int64_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (is_standard(opsets[i]->domain))
            return opsets[i]->version;
    return fallback;
}

static const char *function_key(struct arena *arena, const char *domain, const char *name,
                                const char *overload)
{
    return arena_printf(arena, "%.256s %.256s %.256s", domain, name, overload);
}

static bool stop(struct walker *w, int limit, const char *what)
{
    if (!w->stopped)
        diag_error(w->m->reader->diag, w->m->loc, "the model passes the limit of %d %s", limit,
                   what);
    w->stopped = true;
    return false;
}

/* Charges for a name before it is hashed. */
static bool visit(struct walker *w, const char *name)
{
    size_t length = strnlen(name, MAX_NAME_BYTES + 1);
    w->visits += 1 + (int64_t)length / 128;
    if (length > MAX_NAME_BYTES)
        return stop(w, MAX_NAME_BYTES, "bytes in a name");
    return w->visits > MOST_VISITS ? stop(w, MOST_VISITS, "uses of names") : !w->stopped;
}

static void bind(struct walker *w, struct onnx_scope *scope, const char *name,
                 struct onnx_binding binding)
{
    if (visit(w, name) && *name)
        names_set(&scope->bindings, name, arena_copy(w->m->arena, &binding, sizeof binding));
}

static void bind_initializers(struct walker *w, struct onnx_scope *scope,
                              const AneccOnnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_initializers; i++)
        bind(w, scope, graph->initializers[i]->name,
             (struct onnx_binding){.stored = graph->initializers[i]});
}

static struct onnx_value *failed_value(struct importer *m, bool varies)
{
    struct onnx_value value = {ONNX_FLOAT, .varies = varies, .failed = true};
    return arena_copy(m->arena, &value, sizeof value);
}

/* The graph's own errors become the reason why the node at hand is refused. */
static void keep_as_refusal(void *m, enum severity severity, const char *message)
{
    static const char mark[] = "error: ";
    if (severity == SEVERITY_ERROR)
        onnx_refuse(m, "%s", strstr(message, mark) + strlen(mark));
}

static struct onnx_value *load(struct walker *w, const AneccOnnx__Tensor *tensor)
{
    struct importer *m = w->m;
    struct onnx_call call = m->call;
    m->call = (struct onnx_call){.name = tensor->name};
    struct onnx_value *value = load_stored(m, tensor);
    const char *reason = m->call.refusal;
    if (!value && !names_get(&w->reasons, reason)) {
        names_set(&w->reasons, reason, w);
        diag_error(m->reader->diag, m->loc, "initializer '%s': %s", tensor->name, reason);
    }
    m->call = call;
    return value ? value : failed_value(m, false);
}

static struct onnx_value *look_up(struct walker *w, const struct onnx_scope *scope,
                                  const char *name)
{
    for (; scope && !w->stopped; scope = scope->outer) {
        struct onnx_binding *binding = names_get(&scope->bindings, name);
        if (binding && binding->stored && !binding->value)
            binding->value = load(w, binding->stored);
        if (binding)
            return binding->value;
    }
    onnx_refuse(w->m, "nothing before it defines '%s'", name);
    return failed_value(w->m, false);
}

/* A branch may use any name from around it. */
static void mark_inputs(struct walker *w, const AneccOnnx__Node *node, struct names *needed)
{
    for (size_t i = 0; i < node->n_inputs && visit(w, node->inputs[i]); i++)
        names_set(needed, node->inputs[i], w);
    for (size_t i = 0; i < node->n_attributes && visit(w, node->attributes[i]->name); i++) {
        const AneccOnnx__Graph *graph = node->attributes[i]->graph;
        for (size_t k = 0; graph && k < graph->n_nodes && visit(w, ""); k++)
            mark_inputs(w, graph->nodes[k], needed);
        for (size_t k = 0; graph && k < graph->n_outputs && visit(w, graph->outputs[k]->name); k++)
            names_set(needed, graph->outputs[k]->name, w);
    }
}

static void gather_attributes(struct importer *m, const struct onnx_scope *scope,
                              const AneccOnnx__Node *node)
{
    struct onnx_call *call = &m->call;
    if (node->n_attributes > MOST_ATTRIBUTES) {
        onnx_refuse(m, "it passes the limit of %d attributes", MOST_ATTRIBUTES);
        return;
    }
    for (size_t i = 0; i < node->n_attributes; i++) {
        const AneccOnnx__Attribute *own = node->attributes[i];
        const AneccOnnx__Attribute *value = own->reference && *own->reference ? NULL : own;
        for (size_t k = 0; !value && k < scope->argument_count; k++)
            if (strcmp(scope->arguments[k].name, own->reference) == 0)
                value = scope->arguments[k].value;
        /* The first of these is a hint of the oldest opsets, and has no meaning. */
        bool is_idle = strcmp(own->name, "consumed_inputs") == 0 || own->name[0] == '_';
        if (value)
            PUSH(m->arena, call->attributes, call->attribute_count,
                 (struct onnx_attribute){own->name, value, is_idle});
    }
}

static void run_inner(struct walker *w, struct onnx_scope *inner, struct onnx_body body)
{
    struct importer *m = w->m;
    if (inner->depth > MOST_DEPTH) {
        stop(w, MOST_DEPTH, "nested functions and branches");
        return;
    }
    struct onnx_call call = m->call;
    struct onnx_value **results = run_body(w, inner, body);
    m->call = call;
    for (size_t i = 0; i < body.result_count; i++)
        set_result(m, i, results[i]);
}

static void call_function(struct walker *w, const struct onnx_scope *scope,
                          const AneccOnnx__Function *function)
{
    struct importer *m = w->m;
    struct onnx_call *call = &m->call;
    if (function->n_defaults > MOST_ATTRIBUTES || function->n_opsets > MOST_ATTRIBUTES) {
        onnx_refuse(m, "its function passes the limit of %d attributes", MOST_ATTRIBUTES);
        return;
    }
    for (size_t i = 0; i < function->n_defaults; i++)
        PUSH(m->arena, call->attributes, call->attribute_count,
             (struct onnx_attribute){function->defaults[i]->name, function->defaults[i], true});
    struct onnx_scope inner = {
        .bindings = {.arena = m->arena},
        .opset = opset_among(function->opsets, function->n_opsets, scope->opset),
        .depth = scope->depth + 1,
        .prefix = arena_printf(m->arena, "%.256s/", call->name),
        .arguments = call->attributes,
        .argument_count = call->attribute_count,
    };
    for (size_t i = 0; i < function->n_inputs; i++)
        bind(w, &inner, function->inputs[i], (struct onnx_binding){.value = operand(m, i)});
    run_inner(w, &inner,
              (struct onnx_body){function->nodes, function->n_nodes,
                                 (const char *const *)function->outputs, function->n_outputs});
}

static void take_branch(struct walker *w, const struct onnx_scope *scope)
{
    struct importer *m = w->m;
    struct onnx_value *condition = operand(m, 0);
    if (condition && condition->varies)
        onnx_refuse(m, "control flow is not supported, and its condition depends on the inputs");
    if (!condition || condition->varies || condition->failed)
        return;
    const char *name = number_of(m, condition, 0) != 0 ? "then_branch" : "else_branch";
    const AneccOnnx__Attribute *branch = find_attribute(m, name);
    if (!branch || !branch->graph || m->call.refusal) {
        onnx_refuse(m, "it has no '%s'", name);
        return;
    }
    const AneccOnnx__Graph *graph = branch->graph;
    struct onnx_scope inner = *scope;
    inner.outer = scope;
    inner.bindings = (struct names){.arena = m->arena};
    inner.depth++;
    bind_initializers(w, &inner, graph);
    const char **results = NEW_ARRAY(m->arena, const char *, graph->n_outputs);
    for (size_t i = 0; i < graph->n_outputs; i++)
        results[i] = graph->outputs[i]->name;
    run_inner(w, &inner,
              (struct onnx_body){graph->nodes, graph->n_nodes, results, graph->n_outputs});
}

/* All that can be said of a node without its inputs' shapes. */
static bool is_acceptable(struct importer *m, const AneccOnnx__Node *node)
{
    const struct onnx_call *call = &m->call;
    if (!is_standard(node->domain))
        return onnx_refuse(m, "operators of the domain '%.256s' are not supported", node->domain);
    if (!call->row || !call->row->import)
        return onnx_refuse(m, "%s", call->row ? call->row->note : "the operator is not supported");
    if (call->opset < OLDEST_OPSET || call->opset > NEWEST_OPSET)
        return onnx_refuse(m, "opset %" PRId64 " is not supported", call->opset);
    for (size_t i = 0; i < call->row->required; i++)
        if (!operand(m, i))
            return onnx_refuse(m, "input %zu is missing", i + 1);
    for (size_t i = 0; i < call->in_count; i++)
        if (call->in[i] && call->in[i]->varies && call->row->constants & INPUT(min64((int)i, 31)))
            return onnx_refuse(m, "'%s' depends on the model's inputs, and must be constant here",
                               node->inputs[i]);
    if (int_attribute(m, "training_mode", 0))
        return onnx_refuse(m, "training mode is not supported; export the model after eval()");
    return !call->refusal;
}

static void apply_operator(struct walker *w, const AneccOnnx__Node *node, bool has_inputs)
{
    struct importer *m = w->m;
    struct onnx_call *call = &m->call;
    call->row = names_get(&w->operators, node->op);
    if (!is_acceptable(m, node) || !has_inputs)
        return;
    graph_begin_layer(m->graph, call->name, m->loc);
    call->out[0] = call->row->import(m);
    for (size_t i = 0; i < call->attribute_count; i++)
        if (!call->attributes[i].read)
            onnx_refuse(m, "attribute '%s' is not supported", call->attributes[i].name);
}

/* In place of a result that could not be had. */
static struct onnx_value *stand_in(struct walker *w, const struct onnx_scope *scope,
                                   const char *name, bool varies)
{
    const struct onnx_value *declared = scope == &w->top ? names_get(w->shapes, name) : NULL;
    struct onnx_value *value = NULL;
    if (varies && declared) {
        struct shape flat = {1, {shape_elements(declared->shape)}};
        value = value_of(w->m, graph_input(w->m->graph, flat), declared->type, declared->shape);
    }
    return value ? value : failed_value(w->m, varies);
}

static void run_node(struct walker *w, struct onnx_scope *scope, const AneccOnnx__Node *node,
                     const struct names *needed)
{
    struct importer *m = w->m;
    struct onnx_call *call = &m->call;
    const char *name = *node->name ? node->name : node->outputs[0];
    *call = (struct onnx_call){
        .name = *scope->prefix ? arena_printf(m->arena, "%s%.256s", scope->prefix, name) : name,
        .op = node->op,
        .opset = scope->opset,
        .in = NEW_ARRAY(m->arena, struct onnx_value *, node->n_inputs),
        .out = NEW_ARRAY(m->arena, struct onnx_value *, node->n_outputs),
        .in_count = node->n_inputs,
        .out_count = node->n_outputs,
    };
    bool varies = false, failed = false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        call->in[i] = *node->inputs[i] ? look_up(w, scope, node->inputs[i]) : NULL;
        varies = varies || (call->in[i] && call->in[i]->varies);
        failed = failed || (call->in[i] && call->in[i]->failed);
    }
    gather_attributes(m, scope, node);
    const AneccOnnx__Function *function =
        w->functions.count ? names_get(&w->functions, function_key(m->arena, node->domain, node->op,
                                                                   node->overload))
                           : NULL;
    if (function)
        call_function(w, scope, function);
    else if (is_standard(node->domain) && strcmp(node->op, "If") == 0)
        take_branch(w, scope);
    else
        apply_operator(w, node, !failed);

    for (size_t i = 0; i < node->n_outputs && !failed; i++)
        if (!call->out[i] && *node->outputs[i] && names_get(needed, node->outputs[i]))
            onnx_refuse(m, "its output %zu, '%s', is not supported", i + 1, node->outputs[i]);
    bool is_refused = call->refusal;
    if (is_refused && !w->stopped)
        diag_error(m->reader->diag, m->loc, "node '%s' (%s): %s", call->name, node->op,
                   call->refusal);
    varies = varies && strcmp(node->op, "Shape") != 0 && strcmp(node->op, "Size") != 0;
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct onnx_value *value = is_refused ? NULL : call->out[i];
        if (!value && (is_refused || failed))
            value = stand_in(w, scope, node->outputs[i], varies);
        bind(w, scope, node->outputs[i], (struct onnx_binding){.value = value});
        reader_note_result(m->reader, node->outputs[i], value ? value->node : NULL);
        if (i == 0 && value)
            reader_note_result(m->reader, call->name, value->node);
    }
}

static struct onnx_value **run_body(struct walker *w, struct onnx_scope *scope,
                                    struct onnx_body body)
{
    struct importer *m = w->m;
    struct arena *scratch = arena_child(m->arena);
    struct names needed = {.arena = scratch};
    bool *is_live = NEW_ARRAY(scratch, bool, body.node_count);
    w->nodes += (int64_t)body.node_count;
    if (w->nodes > MAX_MODEL_NODES)
        stop(w, MAX_MODEL_NODES, "nodes");
    for (size_t i = 0; i < body.result_count && visit(w, body.results[i]); i++)
        names_set(&needed, body.results[i], w);
    for (size_t i = body.node_count; i-- > 0 && visit(w, body.nodes[i]->name);) {
        const AneccOnnx__Node *node = body.nodes[i];
        for (size_t k = 0; k < node->n_outputs && visit(w, node->outputs[k]); k++)
            is_live[i] |= *node->outputs[k] && names_get(&needed, node->outputs[k]);
        if (is_live[i] && visit(w, node->op))
            mark_inputs(w, node, &needed);
    }
    for (size_t i = 0; i < body.node_count && !w->stopped; i++) {
        if (is_live[i])
            run_node(w, scope, body.nodes[i], &needed);
        if (m->graph->node_count > MAX_MODEL_NODES)
            stop(w, MAX_MODEL_NODES, "nodes");
    }
    arena_destroy(scratch);

    struct onnx_value **results = NEW_ARRAY(m->arena, struct onnx_value *, body.result_count);
    for (size_t i = 0; i < body.result_count; i++) {
        m->call = (struct onnx_call){.name = body.results[i]};
        results[i] = look_up(w, scope, body.results[i]);
        if ((m->call.refusal || !results[i]) && !w->stopped)
            diag_error(m->reader->diag, m->loc, "nothing defines the output '%s'", body.results[i]);
        results[i] = results[i] ? results[i] : failed_value(m, false);
    }
    return results;
}

struct walker *walker_create(struct importer *m, const AneccOnnx__Model *model,
                             const struct names *shapes)
{
    struct walker *w = NEW(m->arena, struct walker);
    struct names none = {.arena = m->arena};
    *w = (struct walker){m,    model->graph, shapes,         {.bindings = none, .prefix = ""},
                         none, none,         .reasons = none};
    w->top.opset = opset_among(model->opsets, model->n_opsets, NEWEST_OPSET);
    if (!model->n_opsets) {
        diag_error(m->reader->diag, m->loc, "the model names no opset; is the file cut short?");
        return NULL;
    }
    if (w->top.opset < OLDEST_OPSET || w->top.opset > NEWEST_OPSET) {
        diag_error(m->reader->diag, m->loc,
                   "the model has opset %" PRId64 ", and anecc reads %d to %d; export it again "
                   "with one of those, or use onnx.version_converter",
                   w->top.opset, OLDEST_OPSET, NEWEST_OPSET);
        return NULL;
    }
    if (model->graph->n_sparse_initializers) {
        diag_error(m->reader->diag, m->loc, "sparse initializers are not supported");
        return NULL;
    }
    const struct onnx_operator *row;
    for (size_t i = 0; (row = onnx_operator_at(i)); i++)
        names_set(&w->operators, row->name, (void *)row);
    for (size_t i = 0; i < model->n_functions && visit(w, ""); i++) {
        AneccOnnx__Function *f = model->functions[i];
        names_set(&w->functions, function_key(m->arena, f->domain, f->name, f->overload), f);
    }
    bind_initializers(w, &w->top, model->graph);
    m->graph->diag =
        arena_copy(m->arena, &(struct diag){keep_as_refusal, m, 0}, sizeof(struct diag));
    return w;
}

void walker_bind(struct walker *w, const char *name, struct onnx_value *value)
{
    bind(w, &w->top, name, (struct onnx_binding){.value = value});
}

struct onnx_value **walker_run(struct walker *w, const char *const *names, size_t count)
{
    return run_body(w, &w->top,
                    (struct onnx_body){w->graph->nodes, w->graph->n_nodes, names, count});
}
