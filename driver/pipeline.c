/* One compile: read the model, run the passes, plan, estimate, and write.
 *
 * Everything that can be refused is refused before the first file is created. The report and the
 * depfile are then written under temporary names, and take their own once the program has. */
#include "driver/pipeline.h"

#include <string.h>
#include <sys/stat.h>

#include "codegen/coreml/coreml.h"
#include "container/index.h"
#include "container/macho.h"
#include "driver/format.h"
#include "driver/paths.h"
#include "driver/report/report.h"
#include "support/bytes.h"
#include "support/text.h"

enum format { FORMAT_HWX, FORMAT_ANEC, FORMAT_CORE_ML };

enum { MOST_NOTES_IN_BRIEF = 6 };

struct compile {
    struct job *job;
    struct arena *arena;
    struct diag *diag;
    const struct options *options;
    const char *output; /* without a final slash */
    enum format format;
    bool converts; /* the input is a compiled model */
    bool writes_program;

    struct paths inputs;
    struct paths programs; /* the output; or the packages, if there are several */

    const struct graph *source;
    struct pass_options passes;
    const struct graph *core_ml_graph;
    struct plan *plan;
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
    return (o->target && o->target->generation != GENERATION_H13) || o->alias_given ||
           o->table_activations || o->fast_norms || o->serial || o->weights || o->family ||
           o->context || o->definition_count > 0;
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
    if (c->output && !*c->output)
        return "the output's name is empty";
    if (c->converts && c->format != FORMAT_ANEC)
        return "an .hwx is already compiled; it can only be converted, with -o NAME.anec";
    if (c->converts && (o->dry_run || o->emit_ir || wants_estimates(o)))
        return "--dry-run, --emit-ir, --report and --baseline need a model's source; "
               "anedump describes an .hwx";
    if (c->converts && changes_the_code(o))
        return "an .hwx is converted as it is; options such as --target and --alias need its "
               "source";
    if (!c->output && !o->dry_run && !o->emit_ir)
        return "no output: give -o FILE, or --dry-run";
    return NULL;
}

static void choose_format(struct compile *c)
{
    if (!c->job->output)
        return;
    char *output = arena_strdup(c->arena, c->job->output);
    if (path_has_suffix(output, ".mlpackage/")) /* as a shell completes a folder's name */
        output[strlen(output) - 1] = 0;
    c->output = output;
    c->format = path_has_suffix(output, ".mlpackage") ? FORMAT_CORE_ML
                : path_has_suffix(output, ".anec")    ? FORMAT_ANEC
                                                      : FORMAT_HWX;
    c->writes_program = !c->options->dry_run;
}

static const struct chip *choose_target(const struct compile *c,
                                        const struct frontend_result *model)
{
    const struct chip *own = chip_find(model->target ? model->target : "m1");
    if (c->options->target || own)
        return c->options->target ? c->options->target : own;
    diag_error(c->diag, model->target_loc, "unknown target '%s'; the targets are m1 and m3",
               model->target);
    return NULL;
}

static bool read_model(struct compile *c)
{
    const struct options *o = c->options;
    struct frontend_options options = {.weights = o->weights,
                                       .family = o->family,
                                       .context = o->context,
                                       .definitions = o->definitions,
                                       .definition_count = o->definition_count,
                                       .dry_run = !c->writes_program};
    struct frontend_result model = {0};
    if (!frontend_read(c->arena, c->job->input, &options, &model, c->diag))
        return false;
    for (size_t i = 0; i < model.file_count; i++)
        paths_add(c->arena, &c->inputs, model.files[i]);
    paths_add(c->arena, &c->inputs, o->baseline);

    bool core_ml = c->format == FORMAT_CORE_ML;
    c->source = model.graph;
    c->passes = (struct pass_options){
        .target = choose_target(c, &model),
        .core_ml = core_ml,
        .alias = o->alias_given ? o->alias : (core_ml ? ALIAS_SPLIT_INPUT : ALIAS_SPLIT),
        .table_activations = o->table_activations,
        .fast_norms = o->fast_norms,
    };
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

static bool emit_ir(const struct compile *c, const struct graph *source)
{
    struct pass_log log = {0};
    const struct graph *graph = passes_run(source, &c->passes, c->options->emit_ir, &log);
    if (graph)
        c->job->ir = graph_print(graph);
    return graph != NULL;
}

static struct plan *plan_with(const struct compile *c, const struct graph *source,
                              enum alias_fix alias, struct pass_log *log)
{
    struct pass_options options = c->passes;
    options.core_ml = false;
    options.alias = alias;
    struct graph *graph = goes_on(c) ? passes_run(source, &options, NULL, log) : NULL;
    return graph && goes_on(c) ? plan_create(graph, options.target, c->options->serial) : NULL;
}

static bool plan_and_estimate(struct compile *c, const struct graph *source)
{
    const struct options *o = c->options;
    struct pass_log *log = NEW(c->arena, struct pass_log), unfixed_log = {0};
    c->plan = plan_with(c, source, c->passes.alias, log);
    if (!c->plan)
        return false;
    const struct plan *unfixed = c->plan;
    if (c->passes.alias != ALIAS_OFF && log->note_count > 0)
        unfixed = plan_with(c, source_without_warnings(c), ALIAS_OFF, &unfixed_log);
    if (!unfixed)
        return false;

    const struct report *report = report_create(c->arena, c->plan, unfixed, log, c->passes.alias);
    c->job->summary = report_summary(report, o->verbose);
    c->job->report_json = report_json(report);
    if (o->report)
        c->report_text =
            path_has_suffix(o->report, ".html") ? report_html(report) : c->job->report_json;
    return !o->baseline || report_check_baseline(report, o->baseline, o->tolerance, c->diag);
}

static const char *summarize_core_ml(const struct compile *c, const struct pass_log *log,
                                     const struct coreml_result *result)
{
    struct text text = {.arena = c->arena};
    size_t count = log->note_count;
    size_t shown =
        c->options->verbose || count <= MOST_NOTES_IN_BRIEF ? count : MOST_NOTES_IN_BRIEF;
    text_printf(&text, "%s rewritten by the alias pass\n",
                format_count(c->arena, (int64_t)count, "layer"));
    for (size_t i = 0; i < shown; i++)
        text_printf(&text, "  %s: %s\n", quote_plain(c->arena, log->notes[i].layer->name),
                    log->notes[i].text);
    if (shown < count)
        text_printf(&text, "  and %zu more (-v lists them)\n", count - shown);
    for (size_t i = 0; i < result->package_count; i++)
        text_printf(&text, "%s: %zu Core ML operations, %.1f MB of weights\n",
                    result->packages[i].path, result->packages[i].operation_count,
                    (double)result->packages[i].weight_bytes / 1e6);
    for (size_t i = 0; i < result->note_count; i++)
        text_printf(&text, "%s\n", quote_plain(c->arena, result->notes[i]));
    if (c->report_text)
        text_printf(&text, "The report estimates anecc's own tasks; Core ML chooses its own.\n");
    return text.data;
}

static bool run_core_ml_writer(const struct compile *c, bool dry_run, struct coreml_result *result)
{
    struct coreml_options options = {c->options->package_bytes, dry_run, c->job->write};
    return write_coreml(c->arena, c->core_ml_graph, c->output, &options, result, c->diag);
}

/* Finds out which packages there will be, so that their names can be checked first. */
static bool plan_core_ml(struct compile *c)
{
    struct pass_log log = {0};
    struct coreml_result result = {0};
    c->core_ml_graph = passes_run(c->source, &c->passes, NULL, &log);
    if (!c->core_ml_graph || !run_core_ml_writer(c, true, &result))
        return false;
    if (wants_estimates(c->options) && !plan_and_estimate(c, source_without_warnings(c)))
        return false;
    for (size_t i = 0; i < result.package_count; i++)
        paths_add(c->arena, &c->programs, result.packages[i].path);
    c->job->summary = summarize_core_ml(c, &log, &result);
    return true;
}

static bool write_program(const struct compile *c)
{
    if (c->format == FORMAT_CORE_ML)
        return run_core_ml_writer(c, false, &(struct coreml_result){0});
    struct output *output = output_open(c->arena, c->output, c->diag);
    if (!output)
        return false;
    bool filled = false;
    if (c->converts)
        filled = convert_to_anec(c->arena, c->job->input, output, c->diag);
    else if (c->format == FORMAT_ANEC)
        filled = write_anec(c->arena, c->plan, output, &c->job->write, c->diag);
    else
        filled = write_hwx(c->arena, c->plan, output, &c->job->write, c->diag);
    return filled && goes_on(c) && output_commit(output, c->diag);
}

static bool write_all(struct compile *c)
{
    const struct options *o = c->options;
    struct paths outputs = {0};
    for (size_t i = 0; i < c->programs.count; i++)
        paths_add(c->arena, &outputs, c->programs.items[i]);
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
        struct paths targets = {outputs.items, c->programs.count ? c->programs.count : 1};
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
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i].output && !output_commit(sides[i].output, c->diag))
            return false;
    return true;
}

bool pipeline_run(struct job *job)
{
    const struct options *o = job->options;
    struct compile c = {.job = job, .arena = job->arena, .diag = job->diag, .options = o};
    choose_format(&c);
    c.converts = job->input && is_compiled(c.arena, job->input);
    const char *problem = usage_problem(&c);
    job->bad_usage = problem != NULL;
    if (problem)
        return diag_error(c.diag, NULL, "%s", problem);
    if (c.format != FORMAT_CORE_ML)
        paths_add(c.arena, &c.programs, c.output);

    if (c.converts) {
        paths_add(c.arena, &c.inputs, job->input);
        return write_all(&c);
    }
    if (!read_model(&c) || !goes_on(&c))
        return false;
    if (!c.output && !o->dry_run && !wants_estimates(o)) /* the IR is all that is wanted */
        return emit_ir(&c, c.source) && write_all(&c);
    if (o->emit_ir && !emit_ir(&c, source_without_warnings(&c)))
        return false;
    return (c.format == FORMAT_CORE_ML ? plan_core_ml(&c) : plan_and_estimate(&c, c.source)) &&
           write_all(&c);
}
