/* Running a model once, from .npy files to .npy files. */
#include "driver/anerun/anerun.h"

#include "driver/format.h"
#include "support/fp16.h"
#include "support/npy.h"
#include "support/path.h"
#include "support/text.h"

enum { VALUES_SHOWN = 8 };

struct binding {
    const ane_tensor *tensor;
    const char *path;
    struct output *output;
};

static const char *role_name(ane_role role)
{
    return role == ANE_INPUT ? "input" : "output";
}

static const char *shape_text(struct arena *arena, int rank, const int64_t *shape)
{
    struct text text = {.arena = arena};
    text_printf(&text, "[");
    for (int axis = 0; axis < rank; axis++)
        text_printf(&text, "%s%lld", axis ? ", " : "", (long long)shape[axis]);
    text_printf(&text, "]");
    return text.data;
}

void list_tensors(struct session *s)
{
    printf("target %s\ndevice %s\n", ane_target(s->model), ane_device(s->model));
    if (ane_context(s->model))
        printf("decoder: context %zu, vocabulary %zu\n", ane_context(s->model),
               ane_vocabulary(s->model));
    const ane_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = ane_tensor_at(s->model, i)); i++)
        printf("%s %s: %s%s\n", role_name(tensor->role), quote_plain(s->arena, tensor->name),
               shape_text(s->arena, tensor->rank, tensor->shape),
               tensor->id_limit
                   ? arena_printf(s->arena, " ids below %lld", (long long)tensor->id_limit)
               : tensor->is_mask ? " mask"
                                 : "");
}

/* `word` is NAME=FILE, or FILE where the role has one tensor. A slash before the first '=' marks
 * a path, unless that is a tensor's name. */
static bool parse_binding(struct session *s, const char *word, ane_role role,
                          struct binding *binding)
{
    struct text names = {.arena = s->arena};
    struct suggestion suggestion = {
        .wanted = arena_printf(s->arena, "%.*s", (int)strcspn(word, "="), word)};
    size_t count = 0;
    const ane_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = ane_tensor_at(s->model, i)); i++) {
        if (tensor->role != role)
            continue;
        size_t length = strlen(tensor->name);
        bool named = strncmp(word, tensor->name, length) == 0 && word[length] == '=';
        *binding = (struct binding){.tensor = tensor, .path = named ? word + length + 1 : word};
        if (named)
            return true;
        text_printf(&names, "%s'%s'", count++ ? ", " : "", tensor->name);
        suggestion_offer(&suggestion, tensor->name);
    }
    const char *kind = role_name(role);
    if (count == 0)
        return diag_error(&s->diag, NULL, "%s has no %ss", s->request.model_path, kind);
    if (strchr(word, '=') && !strchr(suggestion.wanted, '/'))
        return diag_error(&s->diag, NULL, "%s has no %s named '%s', only %s%s",
                          s->request.model_path, kind, suggestion.wanted, names.data,
                          count > 1 ? suggestion_hint(&suggestion, s->arena) : "");
    return count == 1 || diag_error(&s->diag, NULL, "say which %s '%s' is, as NAME=%s: one of %s",
                                    kind, word, word, names.data);
}

/* `dash` is the path that "-" stands for. */
static struct binding *parse_bindings(struct session *s, const char **words, size_t count,
                                      ane_role role, const char *dash)
{
    struct binding *bindings = NEW_ARRAY(s->arena, struct binding, count);
    for (size_t i = 0; i < count; i++) {
        if (!parse_binding(s, words[i], role, &bindings[i]))
            return NULL;
        if (strcmp(bindings[i].path, "-") == 0)
            bindings[i].path = dash;
    }
    return bindings;
}

/* Leading axes of 1 may differ, and a plain list will do for a tensor with one long axis: Apple's
 * files call a vector [1, C, 1, 1]. */
static bool shape_fits(const struct npy *npy, const ane_tensor *tensor)
{
    bool same = true;
    bool is_vector = false;
    for (int back = 1; back <= npy->rank || back <= tensor->rank; back++) {
        int64_t given = back <= npy->rank ? npy->shape[npy->rank - back] : 1;
        int64_t wanted = back <= tensor->rank ? tensor->shape[tensor->rank - back] : 1;
        same = same && given == wanted;
        is_vector = is_vector || wanted == (int64_t)tensor->count;
    }
    return same || (is_vector && npy->rank == 1 && npy->count == (int64_t)tensor->count);
}

static bool load_input(struct session *s, struct arena *arena, const struct binding *input)
{
    const ane_tensor *tensor = input->tensor;
    const struct npy *npy = npy_open(arena, input->path, NULL, &s->diag);
    if (!npy)
        return false;
    if (!shape_fits(npy, tensor))
        return diag_error(&s->diag, NULL, "input '%s' has shape %s, but '%s' has shape %s",
                          tensor->name, shape_text(arena, tensor->rank, tensor->shape), input->path,
                          shape_text(arena, npy->rank, npy->shape));
    float *values = npy_read(arena, npy, NULL, &s->diag);
    if (!values)
        return false;
    if (tensor->is_mask && npy->kind == NPY_BOOL)
        for (size_t i = 0; i < tensor->count; i++)
            values[i] = values[i] != 0 ? 0 : (float)-FP16_MAX;
    return ane_write_float(s->model, tensor, values, tensor->count) == 0 ||
           model_failed(s, s->model);
}

static bool load_expectation(struct session *s, const struct binding *given, struct expectation *e)
{
    const struct request *request = &s->request;
    const struct npy *npy = npy_open(s->arena, given->path, NULL, &s->diag);
    const char *written[] = {request->logits_path, request->next_logits_path};
    for (size_t i = 0; npy && i < COUNT_OF(written); i++)
        if (written[i] && !check_not_input(s, written[i], given->path))
            return false;
    if (!npy)
        return false;
    ane_tensor wanted = *given->tensor;
    if (request->token_count > 0 && given->tensor == logits_tensor(s->model) &&
        !shape_fits(npy, &wanted)) {
        wanted.shape[0] = (int64_t)request->token_count;
        wanted.count *= request->token_count;
    }
    if (!shape_fits(npy, &wanted))
        return diag_error(&s->diag, NULL, "output '%s' has shape %s, but '%s' has shape %s",
                          wanted.name, shape_text(s->arena, wanted.rank, wanted.shape), given->path,
                          shape_text(s->arena, npy->rank, npy->shape));
    *e = (struct expectation){wanted.name, given->path, npy_read(s->arena, npy, NULL, &s->diag),
                              wanted.count};
    return e->values != NULL;
}

struct expectation *load_expectations(struct session *s)
{
    size_t count = s->request.expected_count;
    const struct binding *given =
        parse_bindings(s, s->request.expected, count, ANE_OUTPUT, "/dev/stdin");
    struct expectation *expected = NEW_ARRAY(s->arena, struct expectation, count);
    for (size_t i = 0; given && i < count; i++)
        if (!load_expectation(s, &given[i], &expected[i]))
            return NULL;
    return given ? expected : NULL;
}

static bool invent_input(struct session *s, struct arena *arena, const ane_tensor *tensor,
                         uint64_t seed)
{
    if (!s->request.random_inputs)
        return diag_error(&s->diag, NULL,
                          "input '%s' of shape %s is missing; give --input %s=FILE.npy, or "
                          "--random-inputs",
                          tensor->name, shape_text(arena, tensor->rank, tensor->shape),
                          tensor->name);
    float *values = NEW_ARRAY(arena, float, tensor->count);
    for (size_t i = 0; i < tensor->count; i++) {
        int64_t bits = (int64_t)(random_next(&seed) >> 40);
        values[i] =
            tensor->id_limit ? (float)(bits % tensor->id_limit) : (float)bits * 0x1p-23F - 1;
    }
    return ane_write_float(s->model, tensor, values, tensor->count) == 0 ||
           model_failed(s, s->model);
}

static bool fill_inputs(struct session *s, const struct binding *inputs)
{
    const ane_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = ane_tensor_at(s->model, i)); i++) {
        if (tensor->role != ANE_INPUT)
            continue;
        const struct binding *given = NULL;
        for (size_t j = 0; j < s->request.input_count; j++) {
            if (inputs[j].tensor == tensor && given)
                return diag_error(&s->diag, NULL, "input '%s' is given twice", tensor->name);
            given = inputs[j].tensor == tensor ? &inputs[j] : given;
        }
        struct arena *arena = arena_child(s->arena);
        bool filled = given ? load_input(s, arena, given)
                            : invent_input(s, arena, tensor, (uint64_t)s->request.seed << 32 | i);
        arena_destroy(arena);
        if (!filled)
            return false;
    }
    return true;
}

/* Whether two outputs would be renamed to one name in one folder. */
static bool same_destination(struct arena *arena, const struct output *a, const struct output *b)
{
    return a->temporary && b->temporary &&
           strcmp(path_base(a->destination), path_base(b->destination)) == 0 &&
           path_same_file(arena, path_beside(arena, a->destination, "."),
                          path_beside(arena, b->destination, "."));
}

static bool check_outputs(struct session *s, const struct binding *outputs,
                          const struct binding *inputs, const struct expectation *expected)
{
    for (size_t i = 0; i < s->request.output_count; i++) {
        for (size_t j = 0; j < s->request.expected_count; j++)
            if (!check_not_input(s, outputs[i].path, expected[j].path))
                return false;
        for (size_t j = 0; inputs && j < s->request.input_count; j++)
            if (!check_not_input(s, outputs[i].path, inputs[j].path))
                return false;
        if (!check_output(s, outputs[i].path))
            return false;
    }
    return true;
}

struct binding *plan_outputs(struct session *s, const struct expectation *expected)
{
    struct binding *outputs =
        parse_bindings(s, s->request.outputs, s->request.output_count, ANE_OUTPUT, "/dev/stdout");
    return outputs && check_outputs(s, outputs, NULL, expected) ? outputs : NULL;
}

static bool open_outputs(struct session *s, struct binding *outputs)
{
    for (size_t i = 0; i < s->request.output_count; i++) {
        outputs[i].output = open_output(s, outputs[i].path);
        if (!outputs[i].output)
            return false;
        for (size_t j = 0; j < i; j++)
            if (same_destination(s->arena, outputs[i].output, outputs[j].output))
                return diag_error(&s->diag, NULL, "two outputs name the file '%s'",
                                  outputs[i].path);
    }
    return true;
}

uint16_t *read_output(struct session *s, const ane_tensor *tensor)
{
    uint16_t *halves = NEW_ARRAY(s->arena, uint16_t, tensor->count);
    if (ane_read_fp16(s->model, tensor, halves, tensor->count) != 0) {
        model_failed(s, s->model);
        return NULL;
    }
    warn_of_infinities(s, tensor->name, halves, tensor->count);
    return halves;
}

/* No file is replaced until all are written. */
static bool save_outputs(struct session *s, const struct binding *outputs)
{
    for (size_t i = 0; i < s->request.output_count; i++) {
        const ane_tensor *tensor = outputs[i].tensor;
        const uint16_t *halves = read_output(s, tensor);
        if (!halves || !npy_write_fp16(s->arena, outputs[i].output, tensor->rank, tensor->shape,
                                       halves, &s->diag))
            return false;
    }
    if (interrupt_was_caught())
        return false;
    for (size_t i = 0; i < s->request.output_count; i++)
        if (!output_commit(outputs[i].output, &s->diag))
            return false;
    return true;
}

bool write_outputs(struct session *s, struct binding *outputs)
{
    return open_outputs(s, outputs) && save_outputs(s, outputs);
}

static bool show_outputs(struct session *s)
{
    const ane_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = ane_tensor_at(s->model, i)); i++) {
        if (tensor->role != ANE_OUTPUT)
            continue;
        const uint16_t *halves = read_output(s, tensor);
        if (!halves)
            return false;
        printf("%s %s:", quote_plain(s->arena, tensor->name),
               shape_text(s->arena, tensor->rank, tensor->shape));
        for (size_t j = 0; j < tensor->count && j < VALUES_SHOWN; j++)
            printf(" %.5g", fp16_to_float(halves[j]));
        puts(tensor->count > VALUES_SHOWN ? " ..." : "");
    }
    return true;
}

static bool run_once(struct session *s)
{
    double start = seconds_now();
    if (ane_run(s->model) != 0)
        return model_failed(s, s->model);
    report_speed(s, 1, "run", seconds_now() - start);
    if (!check_overflow(s, ""))
        return false;
    if (s->request.options.find_overflow)
        diag_note(&s->diag, NULL, "no layer overflows");
    return s->request.output_count + s->request.expected_count > 0 || show_outputs(s);
}

static bool check_expectations(struct session *s, const struct expectation *expected)
{
    bool met = true;
    for (size_t i = 0; i < s->request.expected_count; i++) {
        const uint16_t *halves = read_output(s, ane_find_output(s->model, expected[i].name));
        met = halves && check_expected(s, &expected[i], halves) && met;
    }
    return met;
}

bool run_graph(struct session *s)
{
    const struct request *request = &s->request;
    struct binding *inputs =
        parse_bindings(s, request->inputs, request->input_count, ANE_INPUT, "/dev/stdin");
    struct binding *outputs =
        parse_bindings(s, request->outputs, request->output_count, ANE_OUTPUT, "/dev/stdout");
    const struct expectation *expected = inputs && outputs ? load_expectations(s) : NULL;
    if (!expected || !check_outputs(s, outputs, inputs, expected))
        return false;
    begin_running(s);
    if (!fill_inputs(s, inputs) || interrupt_was_caught())
        return false;
    return (request->compare ? run_and_compare(s) : run_once(s)) && write_outputs(s, outputs) &&
           check_expectations(s, expected);
}
