/* One compile: read the model, run the passes, plan, estimate, and write.
 *
 * Everything that can be refused is refused before the first file is created. The report and the
 * depfile are then written under temporary names, and take their own once the program has. */
#include "driver/pipeline.h"

#include <string.h>
#include <sys/stat.h>

#include "container/index.h"
#include "container/macho.h"
#include "driver/backends/backend.h"
#include "driver/loadable.h"
#include "driver/paths.h"
#include "driver/report/report.h"
#include "support/bytes.h"

struct compile {
    struct compile_job *job;
    struct arena *arena;
    struct diag *diag;
    const struct options *options;
    const struct backend *backend;
    struct artifact artifact;
    bool converts; /* the input is a compiled model */
    bool writes_program;

    struct paths inputs;
    struct frontend_options reading;
    const struct graph *source;
    const char *source_name; /* for the page alone: a path must not change a program */
    struct pass_options passes;
    struct pass_log *log; /* of the passes behind the artifact */
    struct report *report;
    const char *report_text;
};

static bool goes_on(const struct compile *c)
{
    return atomic_load(c->job->write.cancel) == 0;
}

/* Apple's caches and our own -o give a compiled model any name. */
static bool is_compiled(struct arena *arena, const char *path)
{
    if (path_has_suffix(path, ".hwx"))
        return true;
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false; /* opening a pipe would disturb its writer */
    struct diag unheard = {0};
    struct input_file file = {.arena = arena, .path = path, .diag = &unheard};
    file.fd = file_open(arena, path, &file.bytes, NULL, &unheard);
    uint8_t magic[4];
    return file.fd >= 0 && file_read_at(file.fd, magic, sizeof magic, 0) == 0 &&
           (load32(magic) == MACHO_MAGIC || index_opens(&file));
}

static bool changes_the_code(const struct options *o)
{
    return (o->target && o->target != chip_default()) || o->alias_given || o->table_activations ||
           o->fast_norms || o->quantize || o->keep_count > 0 || o->serial || o->weights ||
           o->family || o->context || o->prefill_given || o->definition_count > 0 ||
           o->shape_count > 0 || o->tap_count > 0;
}

static bool wants_estimates(const struct options *options)
{
    return options->report || options->baseline;
}

/* What is wrong with the request, or NULL. */
static const char *usage_problem(const struct compile *c)
{
    const struct options *o = c->options;
    if (!c->job->input || !*c->job->input)
        return "no input";
    if (c->job->output && !*c->job->output)
        return "the output's name is empty";
    if (c->converts && !c->backend->convert)
        return "an .hwx is already compiled; it can only be converted, with -o NAME.anec";
    if (c->converts && (o->dry_run || o->emit_ir || wants_estimates(o)))
        return "--dry-run, --emit-ir, --report and --baseline need a model's source; "
               "anedump describes an .hwx";
    if (c->converts && changes_the_code(o))
        return "an .hwx is converted as it is; options such as --target and --alias need its "
               "source";
    if (!c->job->output && !o->dry_run && !o->emit_ir)
        return "no output: give -o FILE, or --dry-run";
    return NULL;
}

static void choose_backend(struct compile *c)
{
    char *path = c->job->output ? arena_strdup(c->arena, c->job->output) : NULL;
    c->backend = backend_for(path);
    c->artifact = (struct artifact){c->arena, c->diag, c->options, &c->job->write, .path = path};
    c->writes_program = path && !c->options->dry_run;
}

static const struct chip *choose_target(const struct compile *c,
                                        const struct frontend_result *model)
{
    const struct chip *own = model->target ? chip_find(model->target) : chip_default();
    if (c->options->target || own)
        return c->options->target ? c->options->target : own;
    diag_error(c->diag, model->target_loc, "unknown target '%s'; the targets are %s", model->target,
               chip_names(CHIP_BY_NAME, ", ", " and ").text);
    return NULL;
}

/* Its folder's name. Hugging Face's cache keeps owner/name in models--owner--name/snapshots/HASH.
 */
static const char *checkpoint_name(struct arena *arena, const char *folder)
{
    const char *path = path_identify(arena, folder).resolved;
    const char *cached = strstr(path, "/models--");
    const char *end = cached ? strstr(cached, "/snapshots/") : NULL;
    if (!end)
        return path_base(path);
    cached += strlen("/models--");
    char *name = arena_printf(arena, "%.*s", (int)(end - cached), cached);
    const char *dashes = strstr(name, "--");
    return dashes ? arena_printf(arena, "%.*s/%s", (int)(dashes - name), name, dashes + 2) : name;
}

static bool read_model(struct compile *c)
{
    const struct options *o = c->options;
    struct frontend_options options = {.weights = o->weights,
                                       .family = o->family,
                                       .context = o->context,
                                       .definitions = o->definitions,
                                       .definition_count = o->definition_count,
                                       .shapes = o->shapes,
                                       .shape_count = o->shape_count,
                                       .taps = o->taps,
                                       .tap_count = o->tap_count,
                                       .dry_run = !c->writes_program};
    c->reading = options;
    struct frontend_result model = {0};
    if (!frontend_read(c->arena, c->job->input, &options, &model, c->diag))
        return false;
    for (size_t i = 0; i < model.file_count; i++)
        paths_add(c->arena, &c->inputs, model.files[i]);
    paths_add(c->arena, &c->inputs, o->baseline);

    c->job->write.sources = model.stamps;
    c->job->write.source_count = model.stamp_count;
    c->source = model.graph;
    c->source_name =
        model.checkpoint ? checkpoint_name(c->arena, model.checkpoint) : path_base(c->job->input);
    c->passes = backend_pass_options(c->backend, o, choose_target(c, &model));
    return c->passes.target != NULL;
}

static void forward_errors(void *context, enum severity severity, const char *message)
{
    struct diag *diag = context;
    if (severity == SEVERITY_ERROR && diag->sink)
        diag->sink(diag->context, severity, message);
}

/* The source graph for a second run of the passes, which must not repeat the warnings. */
static const struct graph *source_without_warnings(const struct compile *c)
{
    struct graph *graph = arena_copy(c->arena, c->source, sizeof *graph);
    graph->diag = NEW(c->arena, struct diag);
    *graph->diag = (struct diag){.sink = forward_errors, .context = c->diag};
    return graph;
}

/* Steps are the .hwx back end's, whichever writes the output. */
static bool emit_steps(const struct compile *c, const struct graph *source)
{
    struct pass_options options = c->passes;
    options.backend_work = hwx_backend.own_work;
    const struct graph *graph = passes_run(source, &options, NULL, &(struct pass_log){0});
    const struct step_list *steps = graph ? plan_steps(graph, options.target) : NULL;
    if (steps)
        c->job->ir = steps_print(steps);
    return steps != NULL;
}

static bool emit_ir(const struct compile *c, const struct graph *source)
{
    if (strcmp(c->options->emit_ir, "steps") == 0)
        return emit_steps(c, source);
    struct pass_log log = {0};
    const struct graph *graph = passes_run(source, &c->passes, c->options->emit_ir, &log);
    if (graph)
        c->job->ir = graph_print(graph);
    return graph != NULL;
}

/* Tasks that are only estimated: the .hwx back end's, whichever writes the output. */
static struct plan *plan_to_estimate(const struct compile *c, enum alias_fix alias,
                                     struct pass_log *log)
{
    struct pass_options options = c->passes;
    options.backend_work = hwx_backend.own_work;
    options.prefill =
        alias == options.alias ? options.prefill : 0; /* else only steps are compared */
    options.alias = alias;
    struct graph *graph =
        goes_on(c) ? passes_run(source_without_warnings(c), &options, NULL, log) : NULL;
    return graph && goes_on(c) ? plan_create(graph, options.target, c->options->serial) : NULL;
}

static void print_report(struct compile *c)
{
    const struct options *o = c->options;
    c->job->summary = report_summary(c->report, o->verbose);
    c->job->report_json = report_json(c->report);
    if (o->report)
        c->report_text = path_has_suffix(o->report, ".html")
                             ? report_html(c->report, c->source_name)
                             : c->job->report_json;
}

/* `log` is from the passes behind the artifact. */
static bool estimate(struct compile *c, struct pass_log *log)
{
    const struct options *o = c->options;
    const struct plan *tasks = c->artifact.tasks;
    if (!tasks) {
        log = NEW(c->arena, struct pass_log);
        tasks = plan_to_estimate(c, c->passes.alias, log);
    }
    const struct plan *unfixed = tasks;
    if (tasks && c->passes.alias != ALIAS_OFF && log->note_count > 0)
        unfixed = plan_to_estimate(c, ALIAS_OFF, &(struct pass_log){0});
    if (!unfixed)
        return false;

    c->report = report_create(c->arena, tasks, unfixed, log, c->passes.alias);
    print_report(c);
    return !o->baseline || report_check_baseline(c->report, o->baseline, o->tolerance, c->diag);
}

static bool plan(struct compile *c)
{
    struct pass_log *log = c->log = NEW(c->arena, struct pass_log);
    struct graph *graph = goes_on(c) ? passes_run(c->source, &c->passes, NULL, log) : NULL;
    const struct recipe recipe = {c->job->input, &c->reading, &c->passes, c->options->serial};
    if (!graph || !goes_on(c) || !c->backend->plan(&c->artifact, graph, c->passes.target)) {
        if (goes_on(c) && c->backend->plan == backend_plan_tasks)
            suggest_context(c->arena, c->source->context, &recipe, c->diag);
        return false;
    }
    if (c->artifact.tasks && !check_loadable(c->arena, c->artifact.tasks, &recipe, c->diag))
        return false;
    if ((c->artifact.tasks || wants_estimates(c->options)) && !estimate(c, log))
        return false;
    if (c->backend->summary)
        c->job->summary = c->backend->summary(&c->artifact, log);
    return true;
}

static bool write_program(const struct compile *c)
{
    return c->converts ? c->backend->convert(&c->artifact, c->job->input)
                       : c->backend->write(&c->artifact);
}

/* What rounding lost is known only once the weights are written. It adds text to a report, which
 * therefore covers the one that is in `output`. */
static bool tell_rounding(struct compile *c, struct output *output)
{
    const struct artifact *a = &c->artifact;
    bool changed = c->report && report_add_rounding(c->report, a->rounded, a->rounded_count);
    if (changed)
        print_report(c);
    if (c->backend->summary)
        c->job->summary = c->backend->summary(a, c->log);
    return !changed || !output ||
           output_write(output, c->report_text, strlen(c->report_text), 0, c->diag);
}

static bool write_all(struct compile *c)
{
    const struct options *o = c->options;
    const struct paths *programs = &c->artifact.files;
    struct paths outputs = {0};
    for (size_t i = 0; i < programs->count; i++)
        paths_add(c->arena, &outputs, programs->items[i]);
    paths_add(c->arena, &outputs, o->report);
    paths_add(c->arena, &outputs, o->depfile);
    if (!paths_check_apart(c->arena, &outputs, &c->inputs, c->diag))
        return false;

    struct {
        const char *path, *text;
        struct output *output;
    } sides[] = {{o->depfile, NULL, NULL}, {o->report, c->report_text, NULL}};
    if (o->depfile) {
        /* Without a program the rule is for the report, or failing that for itself. */
        struct paths targets = {outputs.items, programs->count ? programs->count : 1};
        if (o->depfile_target)
            targets =
                (struct paths){arena_copy(c->arena, &o->depfile_target, sizeof(const char *)), 1};
        sides[0].text = paths_as_depfile(c->arena, &targets, &c->inputs, o->ninja_depfile, c->diag);
        if (!sides[0].text)
            return false;
    }

    if (c->job->write.progress)
        c->job->write.progress(c->job->write.context, 0, 0);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (!sides[i].text)
            continue;
        sides[i].output = output_open(c->arena, sides[i].path, c->diag);
        if (!sides[i].output ||
            !output_write(sides[i].output, sides[i].text, strlen(sides[i].text), 0, c->diag))
            return false;
    }
    if (!goes_on(c) || (c->writes_program && !write_program(c)))
        return false;
    if (c->writes_program && !c->converts && !tell_rounding(c, sides[1].output))
        return false;
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i].output && !output_commit(sides[i].output, c->diag))
            return false;
    return true;
}

bool pipeline_run(struct compile_job *job)
{
    const struct options *o = job->options;
    struct compile c = {.job = job, .arena = job->arena, .diag = job->diag, .options = o};
    choose_backend(&c);
    c.converts = job->input && is_compiled(c.arena, job->input);
    const char *problem = usage_problem(&c);
    job->bad_usage = problem != NULL;
    if (problem)
        return diag_error(c.diag, NULL, "%s", problem);

    if (c.converts) {
        paths_add(c.arena, &c.inputs, job->input);
        paths_add(c.arena, &c.artifact.files, c.artifact.path);
        return write_all(&c);
    }
    if (!read_model(&c) || !goes_on(&c))
        return false;
    if (!job->output && !o->dry_run && !wants_estimates(o)) /* the IR is all that is wanted */
        return emit_ir(&c, c.source) && write_all(&c);
    if (o->emit_ir && !emit_ir(&c, source_without_warnings(&c)))
        return false;
    return plan(&c) && write_all(&c);
}
