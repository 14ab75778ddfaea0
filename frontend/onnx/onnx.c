/* From an ONNX model to the graph: its inputs, with their open axes fixed by -D and --shape, and
 * its outputs. walk.c does what lies between. */
#include "frontend/onnx/onnx.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/nodes.h"
#include "frontend/onnx/last_layer.h"
#include "frontend/onnx/value.h"
#include "frontend/onnx/walk.h"
#include "support/file.h"

enum { MOST_INPUTS = 4096 };

struct onnx_input {
    const char *name;
    const AneccOnnx__TensorType *type;
    bool is_given; /* by --shape */
    struct shape shape;
};

struct signature {
    struct importer *m;
    struct diag *diag;
    struct onnx_input *inputs;
    size_t input_count;
    struct names axes; /* of the inputs: a size for each name, which is 0 until it is fixed */
};

/* Exporters also write 0 and -1 for an open axis. */
static bool is_open(const AneccOnnx__Axis *axis)
{
    return axis->size < 1;
}

static bool list_inputs(struct signature *s, const AneccOnnx__Graph *graph)
{
    struct arena *arena = s->m->arena;
    struct names taken = {.arena = arena}; /* old models list their weights as inputs too */
    for (size_t i = 0; i < graph->n_initializers; i++)
        names_set(&taken, graph->initializers[i]->name, s);
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const AneccOnnx__Declaration *input = graph->inputs[i];
        if (names_get(&taken, input->name))
            continue;
        names_set(&taken, input->name, s);
        const AneccOnnx__TensorType *type = input->type ? input->type->tensor : NULL;
        if (!type || !*input->name)
            return diag_error(s->diag, s->m->loc, "input '%s' is not a named tensor", input->name);
        if (s->input_count == MOST_INPUTS)
            return diag_error(s->diag, s->m->loc, "the model passes the limit of %d inputs",
                              MOST_INPUTS);
        if (type->shape && type->shape->n_axes > MAX_RANK)
            return diag_error(s->diag, s->m->loc, "input '%s' has rank %zu; the limit is %d",
                              input->name, type->shape->n_axes, MAX_RANK);
        PUSH(arena, s->inputs, s->input_count, (struct onnx_input){input->name, .type = type});
        for (size_t k = 0; type->shape && k < type->shape->n_axes; k++)
            if (is_open(type->shape->axes[k]) && *type->shape->axes[k]->name)
                names_set(&s->axes, type->shape->axes[k]->name, NEW(arena, int64_t));
    }
    return true;
}

/* Moves past a size. Gives 0 if there is none. */
static int64_t read_size(const char **text)
{
    char *end;
    int64_t size = strtoll(*text, &end, 10);
    *text = end;
    return size >= 1 && size <= MAX_DIMENSION ? size : 0;
}

static bool define_axis(struct signature *s, const char *definition)
{
    const char *text = strrchr(definition, '=');
    char *name = arena_printf(s->m->arena, "%.*s", (int)(text++ - definition), definition);
    int64_t *size = names_get(&s->axes, name);
    if (!size) {
        struct suggestion suggestion = {.wanted = name};
        for (size_t i = 0; i < s->axes.capacity; i++)
            if (s->axes.entries[i].name)
                reader_offer(s->m->reader, &suggestion, s->axes.entries[i].name);
        return diag_error(s->diag, NULL, "-D %s: the model's inputs have no open axis '%s'%s",
                          definition, name, suggestion_hint(&suggestion, s->m->arena));
    }
    *size = read_size(&text);
    return (*size && !*text) ||
           diag_error(s->diag, NULL, "-D %s: expected a positive whole number", definition);
}

/* Holds a given shape to the model's, whose named axes it fixes for the other inputs too. */
static bool agrees(struct signature *s, const struct onnx_input *input, const char *option)
{
    const AneccOnnx__Axes *declared = input->type->shape;
    if (declared && declared->n_axes != (size_t)input->shape.rank)
        return diag_error(s->diag, NULL, "--shape %s: '%s' has rank %zu", option, input->name,
                          declared->n_axes);
    for (int i = 0; declared && i < input->shape.rank; i++) {
        const AneccOnnx__Axis *axis = declared->axes[i];
        int64_t *named = names_get(&s->axes, axis->name), size = input->shape.dim[i];
        if (!is_open(axis) && axis->size != size)
            return diag_error(s->diag, NULL, "--shape %s: the model fixes axis %d at %" PRId64,
                              option, i, axis->size);
        if (is_open(axis) && named && *named && *named != size)
            return diag_error(s->diag, NULL, "--shape %s: axis %d, '%s', is already %" PRId64,
                              option, i, axis->name, *named);
        if (is_open(axis) && named)
            *named = size;
    }
    return true;
}

static bool give_shape(struct signature *s, const char *option)
{
    const char *text = strrchr(option, '=');
    char *name = arena_printf(s->m->arena, "%.*s", (int)(text++ - option), option);
    struct suggestion suggestion = {.wanted = name};
    struct onnx_input *input = NULL;
    for (size_t i = 0; i < s->input_count; i++) {
        reader_offer(s->m->reader, &suggestion, s->inputs[i].name);
        input = strcmp(s->inputs[i].name, name) == 0 ? &s->inputs[i] : input;
    }
    if (!input)
        return diag_error(s->diag, NULL, "--shape %s: the model has no input '%s'%s", option, name,
                          suggestion_hint(&suggestion, s->m->arena));
    input->is_given = true;
    for (input->shape.rank = 0; *text; text += *text != 0) {
        int64_t size = read_size(&text);
        if (!size || input->shape.rank == MAX_RANK || (*text && *text != ',' && *text != 'x'))
            return diag_error(s->diag, NULL,
                              "--shape %s: expected up to %d positive sizes, as in 1,3,224,224",
                              option, MAX_RANK);
        input->shape.dim[input->shape.rank++] = size;
    }
    return agrees(s, input, option);
}

/* An axis that is still open gets 0. Returns whether none is. */
static bool declared_shape(const struct signature *s, const AneccOnnx__Axes *declared,
                           struct shape *shape)
{
    if (!declared || declared->n_axes > MAX_RANK)
        return false;
    bool is_fixed = true;
    *shape = (struct shape){.rank = (int)declared->n_axes};
    for (int i = 0; i < shape->rank; i++) {
        const int64_t *named = names_get(&s->axes, declared->axes[i]->name);
        shape->dim[i] = !is_open(declared->axes[i]) ? declared->axes[i]->size : named ? *named : 0;
        is_fixed = is_fixed && shape->dim[i];
    }
    return is_fixed;
}

static void report_open_axes(const struct signature *s, const struct onnx_input *input)
{
    struct arena *arena = s->m->arena;
    struct text axes = {.arena = arena}, defines = {.arena = arena}, sizes = {.arena = arena};
    bool all_named = true;
    int count = 0;
    for (int i = 0; i < input->shape.rank; i++) {
        const char *name = input->type->shape->axes[i]->name;
        if (input->shape.dim[i]) {
            text_printf(&sizes, ",%" PRId64, input->shape.dim[i]);
            continue;
        }
        text_printf(&sizes, ",N");
        text_printf(&defines, "-D %s=N ", name);
        text_printf(&axes, "%s%s", count++ ? " and " : "",
                    *name ? arena_printf(arena, "'%s'", name) : arena_printf(arena, "%d", i));
        all_named = all_named && *name;
    }
    if (!count)
        diag_error(s->diag, s->m->loc, "input '%s' has no shape; give it with --shape %s=N,N,...",
                   input->name, input->name);
    else
        diag_error(
            s->diag, s->m->loc, "input '%s' leaves %s %s open; fix %s with %s%s--shape %s=%s",
            input->name, count > 1 ? "axes" : "axis", axes.data, count > 1 ? "them" : "it",
            all_named ? defines.data : "", all_named ? "or " : "", input->name, sizes.data + 1);
}

static struct onnx_value *add_input(struct signature *s, struct onnx_input *input)
{
    struct importer *m = s->m;
    struct onnx_value *value = NULL;
    m->call = (struct onnx_call){.name = input->name};
    if (!input->is_given && !declared_shape(s, input->type->shape, &input->shape)) {
        report_open_axes(s, input);
    } else if (expect_type(m, input->type->element) && expect_sizes(m, input->shape)) {
        graph_begin_layer(m->graph, input->name, m->loc);
        struct shape shape = input->shape.rank ? input->shape : (struct shape){1, {1}};
        value = value_of(m, graph_input(m->graph, shape), (enum element_type)input->type->element,
                         input->shape);
    }
    if (m->call.refusal)
        diag_error(s->diag, m->loc, "input '%s': %s", input->name, m->call.refusal);
    struct onnx_value failed = {ONNX_FLOAT, .varies = true, .failed = true};
    return value ? value : arena_copy(m->arena, &failed, sizeof failed);
}

static void note_shapes(const struct signature *s, const AneccOnnx__Graph *graph,
                        struct names *shapes)
{
    for (size_t i = 0; i < graph->n_others; i++) {
        const AneccOnnx__Declaration *other = graph->others[i];
        const AneccOnnx__TensorType *type = other->type ? other->type->tensor : NULL;
        struct onnx_value value = {0};
        if (!type || !declared_shape(s, type->shape, &value.shape) ||
            !expect_type(s->m, type->element) || !expect_sizes(s->m, value.shape))
            continue;
        value.type = (enum element_type)type->element;
        names_set(shapes, other->name, arena_copy(s->m->arena, &value, sizeof value));
    }
}

static void add_outputs(struct importer *m, struct walker *w, const AneccOnnx__Graph *graph)
{
    const char **names = NULL;
    size_t count = 0;
    for (size_t i = 0; i < graph->n_outputs; i++)
        PUSH(m->arena, names, count, graph->outputs[i]->name);
    struct onnx_value **values = walker_run(w, names, count);
    for (size_t i = 0; i < count && !reader_errors(m->reader); i++) {
        m->call = (struct onnx_call){.name = names[i]};
        graph_begin_layer(m->graph, names[i], m->loc);
        if (!graph_output(m->graph, names[i], amplify_last_layer(m->graph, node_of(m, values[i]))))
            diag_error(m->reader->diag, m->loc, "output '%s': %s", names[i], m->call.refusal);
    }
}

static bool import_model(struct importer *m, const AneccOnnx__Model *model)
{
    const struct frontend_options *options = m->reader->options;
    struct signature s = {m, m->reader->diag, .axes = {.arena = m->arena}};
    struct names shapes = {.arena = m->arena};
    struct walker *w = walker_create(m, model, &shapes);
    bool done = w && list_inputs(&s, model->graph);
    for (size_t i = 0; done && i < options->definition_count; i++)
        done = define_axis(&s, options->definitions[i]);
    for (size_t i = 0; done && i < options->shape_count; i++)
        done = give_shape(&s, options->shapes[i]);
    if (!done)
        return false;
    for (size_t i = 0; i < s.input_count; i++)
        walker_bind(w, s.inputs[i].name, add_input(&s, &s.inputs[i]));
    note_shapes(&s, model->graph, &shapes);
    add_outputs(m, w, model->graph);
    return true;
}

bool read_onnx_model(struct graph_reader *r, const char *path)
{
    struct importer m = {r, r->arena, r->graph, arena_copy(r->arena, IN_FILE(path), sizeof *m.loc),
                         .data_files = {.arena = r->arena}};
    if (r->options->weights)
        return diag_error(r->diag, m.loc, "--weights is not for ONNX models, which hold their own");
    m.fd = file_open(r->arena, path, &m.file_bytes, NULL, r->diag);
    if (m.fd < 0)
        return false;
    reader_note_file(r, path);
    const AneccOnnx__Model *model = onnx_unpack(r->arena, path, m.fd, m.file_bytes, r->diag);
    bool done = model && import_model(&m, model);
    r->graph->diag = r->diag; /* which the walker took */
    return done;
}
