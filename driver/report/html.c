/* The report as one page that needs no script, font or other file. Charts are inline SVG. Every
 * string of the user's goes through quote_html. */
#include "driver/report/figures.h"
#include "driver/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "driver/format.h"
#include "hw/stream.h"
#include "support/map.h"
#include "support/text.h"

enum { SLOWEST_LAYERS = 24, MAX_TICKS = 12 };
enum { CHART_WIDTH = 880, CHART_HEIGHT = 320, LEFT = 72, RIGHT = 860, TOP = 16, BOTTOM = 272 };

static const char style[] =
    ":root{color-scheme:light dark;--text:#1c2128;--page:#fff;--faint:#59636e;--rule:#d8dee4;"
    "--after:#0b6bcb;--before:#c8550c}"
    "@media(prefers-color-scheme:dark){:root{--text:#e6edf3;--page:#14181d;--faint:#9da7b1;"
    "--rule:#363d46;--after:#5aa9f8;--before:#f5a25d}}"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--text);background:var(--page);"
    "max-width:900px;margin:2em auto;padding:0 1em;overflow-wrap:anywhere}"
    "h1{margin-bottom:0}h2{margin:1.8em 0 .3em}p{margin:.5em 0}"
    ".lead{font-size:1.25em;margin:1em 0 .4em}"
    ".figures{display:flex;flex-wrap:wrap;gap:.8em;margin:1em 0}"
    ".figures div{flex:1 1 9em;border:1px solid var(--rule);border-radius:6px;padding:.6em .8em}"
    ".figures b{display:block;font-size:1.5em}"
    ".note{border-left:4px solid var(--before);padding-left:.7em}.note:first-letter{"
    "text-transform:uppercase}"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:14px}"
    "th,td{text-align:left;padding:.25em .6em;border-bottom:1px solid var(--rule)}"
    "th{white-space:nowrap}td:first-child{min-width:9em}small{display:block;color:var(--faint)}"
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}"
    ".times{color:var(--faint)}.bars{width:32%}.bars div{height:8px;margin:2px "
    "0;min-width:1px;background:currentColor}"
    ".after{color:var(--after)}.before{color:var(--before)}"
    "svg{width:100%;height:auto}svg text{font-size:13px;fill:var(--faint)}"
    "line{stroke:var(--rule)}polyline{fill:none;stroke:var(--text);stroke-width:1.5}"
    "circle{stroke:currentColor;stroke-width:2;fill:currentColor}circle.before{fill:transparent}";

/* If not, the page has no figures from without it. */
static bool pass_matters(const struct report *report)
{
    return report->cost.total_us != report->unfixed.total_us;
}

static const char *legend(const struct report *report)
{
    return pass_matters(report)
               ? "<p><span class=\"before\">&#9675; without the pass</span> &nbsp; <span "
                 "class=\"after\">&#9679; as compiled</span> &nbsp; Point at a mark for its "
                 "layer.</p>\n"
               : "<p>Point at a mark for its layer.</p>\n";
}

/* A cell for the time without the pass: empty if it reads the same, and absent if all would. */
static void put_time_before(struct text *out, const struct report *report, double before_us,
                            double after_us)
{
    const char *before = format_time(out->arena, before_us);
    if (pass_matters(report))
        text_printf(out, "<td class=\"n\">%s",
                    strcmp(before, format_time(out->arena, after_us)) != 0 ? before : "");
}

static const char *time_headings(const struct report *report)
{
    return pass_matters(report)
               ? "<th class=\"n before\">Without the pass<th class=\"n after\">As compiled"
               : "<th class=\"n\">Time";
}

static void put_figure(struct text *out, const char *value, const char *label)
{
    text_printf(out, "<div><b>%s</b>%s</div>\n", value, label);
}

static void put_time_figure(struct text *out, const struct report *report, double microseconds,
                            const char *label)
{
    if (report->model->context > 0)
        label = arena_printf(out->arena, "%s: %.2f tokens a second", label, 1e6 / microseconds);
    put_figure(out, format_time(out->arena, microseconds), label);
}

static void put_heading(struct text *out, const struct report *report, const char *source)
{
    struct arena *arena = out->arena;
    const struct model *model = report->model;
    bool is_named = strcmp(report->name, "model") != 0;
    const char *name = quote_html(arena, is_named ? report->name : source);
    text_printf(out,
                "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" "
                "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                "<title>%s: anecc report</title>\n<style>%s</style>\n</head>\n<body>\n"
                "<h1><bdi>%s</bdi></h1>\n<p>Compiled ",
                name, style, name);
    if (is_named)
        text_printf(out, "from <bdi>%s</bdi> ", quote_html(arena, source));
    text_printf(out,
                "for %s: %s, %s. Every time here is an estimate from a cost model; none was "
                "measured on a chip.</p>\n",
                model->target->name,
                format_count(arena, (int64_t)model_main(model)->program_count, "program"),
                format_count(arena, report->cost.tasks, "task"));
}

/* A part of the whole time. The parts add up to it. */
struct cause {
    const char *name, *amount;
    double us;
};
enum { CAUSE_WEIGHTS, CAUSE_TRAFFIC, CAUSE_ARITHMETIC, CAUSE_TASKS, CAUSE_DISPATCH, CAUSE_COUNT };

/* Beyond its fixed time, a task waits for its transfers or for its arithmetic. */
static void list_causes(const struct report *report, struct cause causes[CAUSE_COUNT])
{
    struct arena *arena = report->arena;
    const struct chip *target = report->model->target;
    const struct entry *entry = model_main(report->model);
    const struct cost *all = &report->cost;
    causes[CAUSE_WEIGHTS] =
        (struct cause){"Streaming weights", format_bytes(arena, all->weight_bytes), 0};
    causes[CAUSE_TRAFFIC] = (struct cause){"Moving activations to and from memory",
                                           format_bytes(arena, all->activation_bytes), 0};
    causes[CAUSE_ARITHMETIC] =
        (struct cause){"Arithmetic", arena_printf(arena, "%.3f GOP", all->operations / 1e9), 0};
    causes[CAUSE_TASKS] =
        (struct cause){"Starting tasks", format_count(arena, all->tasks, "task"),
                       (double)all->tasks * cost_constant(target, COST_TASK_US)->value};
    causes[CAUSE_DISPATCH] = (struct cause){
        "Dispatch", format_count(arena, (int64_t)entry->program_count, "program"),
        (double)entry->program_count * cost_constant(target, COST_DISPATCH_US)->value};
    for (size_t p = 0; p < entry->program_count; p++) {
        for (size_t t = 0; t < entry->programs[p].stream.task_count; t++) {
            struct cost cost = task_cost(target, &report->plan->programs[p].tasks[t]);
            double transfers_us = cost.kernel_us + cost.tile_us;
            double bytes = cost.weight_bytes + cost.activation_bytes;
            if (cost.arithmetic_us > transfers_us) {
                causes[CAUSE_ARITHMETIC].us += cost.arithmetic_us;
            } else if (bytes > 0) {
                /* Either kind of DMA can move either kind of value. */
                double tile_rate = cost_constant(target, COST_TILE_GBPS)->value * 1e3;
                double traffic_us = cost.weight_bytes > 0
                                        ? fmin(cost.activation_bytes / tile_rate, transfers_us)
                                        : transfers_us;
                causes[CAUSE_TRAFFIC].us += traffic_us;
                causes[CAUSE_WEIGHTS].us += transfers_us - traffic_us;
            }
        }
    }
}

static int by_falling_share(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return a->us != b->us ? (a->us < b->us) - (a->us > b->us) : strcmp(a->name, b->name);
}

static void put_causes(struct text *out, const struct report *report)
{
    struct arena *arena = out->arena;
    struct cause causes[CAUSE_COUNT];
    list_causes(report, causes);
    qsort(causes, CAUSE_COUNT, sizeof *causes, by_falling_share);
    double percent = 100 / report->cost.total_us;
    bool decodes = report->model->context > 0;
    text_printf(out,
                "<p class=\"lead\"><b>%s</b> sets this model's time: %.0f%% of an estimated %s %s."
                "</p>\n<div class=\"scroll\"><table>\n<tr><th>Spent on<th class=\"bars\">"
                "<th class=\"n\">Time<th class=\"n\">Share<th class=\"n\">In all\n",
                causes->name, causes->us * percent, format_time(arena, report->cost.total_us),
                decodes ? "a token" : "a run");
    for (const struct cause *cause = causes; cause < causes + CAUSE_COUNT; cause++)
        text_printf(out,
                    "<tr><td>%s<td class=\"bars\"><div class=\"after\" style=\"width:%.1f%%\">"
                    "</div><td class=\"n\">%s<td class=\"n\">%.0f%%<td class=\"n\">%s\n",
                    cause->name, 100 * cause->us / causes->us, format_time(arena, cause->us),
                    cause->us * percent, cause->amount);
    text_printf(out, "</table></div>\n<p><small>A task's arithmetic overlaps its transfers, and "
                     "only the longer counts.</small></p>\n");
}

static void put_figures(struct text *out, const struct report *report)
{
    struct arena *arena = out->arena;
    text_printf(out, "<div class=\"figures\">\n");
    put_time_figure(out, report, report->cost.total_us, "estimated");
    if (pass_matters(report))
        put_time_figure(out, report, report->unfixed.total_us, "estimated, without the pass");
    if (report->model->context > 0)
        put_figure(out, format_time(arena, report->first_token_us),
                   "estimated, to the first token after a prompt that fills the context");
    put_figure(out, format_bytes(arena, (double)report->device_bytes), "of device memory");
    text_printf(out, "</div>\n");

    int64_t affected = 0, left = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        affected += report->layers[i].unfixed.tasks_in_notch > 0;
        left += report->layers[i].cost.tasks_in_notch > 0;
    }
    text_printf(out,
                "<p>On %s, weights stream several times more slowly when a core reads nearly a "
                "whole number of MiB (the <i>notch</i>), so the <i>alias pass</i> splits or pads "
                "such layers to other sizes. ",
                chip_with_notch()->title);
    if (affected == 0 && left == 0)
        text_printf(out, "No layer of this model is in the notch.</p>\n");
    else
        text_printf(out,
                    "Of %s, it finds %" PRId64 " there, and <code>--alias %s</code> leaves %" PRId64
                    ".</p>\n",
                    format_count(arena, (int64_t)report->layer_count, "layer"), affected,
                    alias_fix_name(report->alias), left);
    for (size_t i = 0; i < report->caveat_count; i++)
        text_printf(out, "<p class=\"note\">%s.</p>\n", report->caveats[i]);
}

/* Layers whose names differ only in a number between dots, as a model's repeated blocks do. */
struct family {
    const char *first_name, *pattern;
    size_t order, count;
    double before_us, after_us;
};

/* "layers.3.up" gives "layers.*.up". */
static const char *name_pattern(struct arena *arena, const char *name)
{
    struct text pattern = {.arena = arena};
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, ".");
        bool is_index = part != name && length > 0 && strspn(part, "0123456789") == length;
        text_printf(&pattern, "%s%.*s", part == name ? "" : ".", is_index ? 1 : (int)length,
                    is_index ? "*" : part);
        part += length;
        if (!*part)
            return pattern.data;
    }
}

/* Where every layer has room for a row of its own, each is its own family. */
static struct family *list_families(const struct report *report, size_t *count)
{
    struct family *families = NEW_ARRAY(report->arena, struct family, report->layer_count);
    struct names by_pattern = {.arena = report->arena};
    *count = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct report_layer *layer = &report->layers[i];
        const char *pattern = name_pattern(report->arena, layer->name);
        struct family *family = names_get(&by_pattern, pattern);
        if (!family || report->layer_count <= SLOWEST_LAYERS) {
            family = &families[(*count)++];
            *family = (struct family){.first_name = layer->name, .pattern = pattern, .order = i};
            names_set(&by_pattern, pattern, family);
        }
        family->count++;
        family->before_us += layer->unfixed.total_us;
        family->after_us += layer->cost.total_us;
    }
    return families;
}

static double longer_us(const struct family *family)
{
    return fmax(family->before_us, family->after_us);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct family *a = left, *b = right;
    if (longer_us(a) != longer_us(b))
        return longer_us(a) < longer_us(b) ? 1 : -1;
    return (a->order > b->order) - (a->order < b->order);
}

static void put_times(struct text *out, const struct report *report)
{
    struct arena *arena = out->arena;
    size_t count = 0;
    struct family *families = list_families(report, &count);
    qsort(families, count, sizeof *families, by_falling_time);

    text_printf(out,
                "<h2>Time by layer</h2>\n<p>Slowest first%s%s. Dispatch adds %s for each program."
                "</p>\n<div class=\"scroll\"><table>\n<tr><th>Layer<th class=\"bars\">"
                "%s\n",
                count < report->layer_count ? ", with repeated layers added up" : "",
                report->layer_count > SLOWEST_LAYERS ? "; the last table has every layer" : "",
                format_time(arena, cost_constant(report->model->target, COST_DISPATCH_US)->value),
                time_headings(report));
    for (size_t i = 0; i < count && i < SLOWEST_LAYERS; i++) {
        const struct family *family = &families[i];
        double percent = 100 / longer_us(families);
        if (family->count > 1)
            text_printf(out, "<tr><td>%s&nbsp;<span class=\"times\">&times;%zu</span>",
                        quote_html(arena, family->pattern), family->count);
        else
            text_printf(out, "<tr><td>%s", quote_html(arena, family->first_name));
        text_printf(out, "<td class=\"bars\">");
        if (family->before_us != family->after_us)
            text_printf(out, "<div class=\"before\" style=\"width:%.1f%%\"></div>",
                        family->before_us * percent);
        text_printf(out, "<div class=\"after\" style=\"width:%.1f%%\"></div>",
                    family->after_us * percent);
        put_time_before(out, report, family->before_us, family->after_us);
        text_printf(out, "<td class=\"n\">%s\n", format_time(arena, family->after_us));
    }
    text_printf(out, "</table></div>\n");
}

/* On a logarithmic axis `low`, `high` and `step` are powers of ten. */
struct axis {
    const char *title;
    double low, high, step;
    bool logarithmic;
};

struct chart {
    struct text *out;
    struct axis x, y;
};

static double place(const struct axis *axis, double value, double from, double to)
{
    double share =
        ((axis->logarithmic ? log10(value) : value) - axis->low) / (axis->high - axis->low);
    return from + (to - from) * fmin(fmax(share, 0), 1);
}

static const char *x_of(const struct chart *chart, double value)
{
    return arena_printf(chart->out->arena, "%.1f", place(&chart->x, value, LEFT, RIGHT));
}

static const char *y_of(const struct chart *chart, double value)
{
    return arena_printf(chart->out->arena, "%.1f", place(&chart->y, value, BOTTOM, TOP));
}

static void put_ticks(const struct chart *chart, const struct axis *axis)
{
    for (int i = 0; axis->low + i * axis->step <= axis->high; i++) {
        double at = axis->low + i * axis->step, value = axis->logarithmic ? pow(10, at) : at;
        int decimals = axis->logarithmic ? (int)fmax(-at, 0) : axis->step < 1 ? 2 : 0;
        const char *label = arena_printf(chart->out->arena, "%.*f", decimals, value);
        if (axis == &chart->x)
            text_printf(chart->out,
                        "<g transform=\"translate(%s)\"><line y1=\"%d\" y2=\"%d\"/>"
                        "<text y=\"%d\" text-anchor=\"middle\">%s</text></g>\n",
                        x_of(chart, value), TOP, BOTTOM, BOTTOM + 18, label);
        else
            text_printf(chart->out,
                        "<g transform=\"translate(0 %s)\"><line x1=\"%d\" x2=\"%d\"/>"
                        "<text x=\"%d\" y=\"4\" text-anchor=\"end\">%s</text></g>\n",
                        y_of(chart, value), LEFT, RIGHT, LEFT - 11, label);
    }
}

/* Draws the axes and opens the chart's one line. */
static void begin_chart(const struct chart *chart)
{
    text_printf(
        chart->out,
        "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s against %s\">\n"
        "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n"
        "<text transform=\"translate(12 %d) rotate(-90)\" text-anchor=\"middle\">%s</text>\n",
        CHART_WIDTH, CHART_HEIGHT, chart->y.title, chart->x.title, (LEFT + RIGHT) / 2,
        CHART_HEIGHT - 8, chart->x.title, (TOP + BOTTOM) / 2, chart->y.title);
    put_ticks(chart, &chart->x);
    put_ticks(chart, &chart->y);
    text_printf(chart->out, "<polyline points=\"");
}

static void line_to(const struct chart *chart, double x, double y)
{
    text_printf(chart->out, "%s,%s ", x_of(chart, x), y_of(chart, y));
}

/* Layers at one spot share a mark, whose tooltip counts them. */
struct mark {
    const char *place, *first_name;
    size_t count;
};

typedef bool locator(const struct chip *target, const struct cost *cost, double *x, double *y);

static void put_marks(const struct chart *chart, const struct report *report, locator *locate,
                      bool before)
{
    struct arena *arena = report->arena;
    struct mark *marks = NEW_ARRAY(arena, struct mark, report->layer_count);
    struct names by_place = {.arena = arena};
    size_t count = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct report_layer *layer = &report->layers[i];
        double x, y;
        if ((before && layer->unfixed.total_us == layer->cost.total_us) ||
            !locate(report->model->target, before ? &layer->unfixed : &layer->cost, &x, &y))
            continue;
        const char *spot =
            arena_printf(arena, "cx=\"%s\" cy=\"%s\"", x_of(chart, x), y_of(chart, y));
        struct mark *mark = names_get(&by_place, spot);
        if (!mark) {
            mark = &marks[count++];
            *mark = (struct mark){.place = spot, .first_name = layer->name};
            names_set(&by_place, spot, mark);
        }
        mark->count++;
    }
    for (const struct mark *mark = marks; mark < marks + count; mark++)
        text_printf(chart->out, "<circle class=\"%s\" %s r=\"%d\"><title>%s%s</title></circle>\n",
                    before ? "before" : "after", mark->place, before ? 7 : 4,
                    quote_html(arena, mark->first_name),
                    mark->count > 1 ? arena_printf(arena, " and %zu more", mark->count - 1) : "");
}

/* Closes the line, marks each layer where `locate` puts it, and ends the chart. */
static void end_chart(const struct chart *chart, const struct report *report, locator *locate)
{
    text_printf(chart->out, "\"/>\n");
    put_marks(chart, report, locate, true);
    put_marks(chart, report, locate, false);
    text_printf(chart->out, "</svg>\n");
}

static double task_gb_per_s(const struct chip *target, int64_t core_bytes)
{
    double microseconds =
        cost_constant(target, COST_TASK_US)->value + stream_us(target, core_bytes);
    return (double)core_bytes * CORE_COUNT / microseconds / 1e3;
}

static bool locate_stream(const struct chip *target, const struct cost *cost, double *x, double *y)
{
    *x = (double)cost->core_bytes / MIB;
    *y = task_gb_per_s(target, cost->core_bytes);
    return cost->core_bytes > TABLE_BYTES;
}

static void put_bandwidth(struct text *out, const struct report *report)
{
    const struct chip *target = report->model->target;
    int64_t longest = max64(max64(report->cost.core_bytes, report->unfixed.core_bytes), 2 * MIB);
    double step = 0.25;
    while ((double)longest / MIB / step > MAX_TICKS)
        step *= 2;
    struct chart chart = {
        .out = out,
        .x = {"MiB that one core reads in one task", 0,
              (floor((double)longest / MIB / step) + 1) * step, step, false},
        .y = {"GB/s", 0, ceil(cost_constant(target, COST_WEIGHT_GBPS)->value / 10) * 10, 10, false},
    };
    text_printf(
        out, "<h2>Weight bandwidth</h2>\n<p>%s Each layer stands at its longest stream.</p>\n%s",
        target->has_notch ? "A stream within 16 KiB of a whole number of MiB falls into a notch."
                          : arena_printf(out->arena,
                                         "On %s this curve has a notch at every whole number of "
                                         "MiB. This chip is not known to have them.",
                                         chip_with_notch()->title),
        legend(report));
    begin_chart(&chart);
    for (int64_t bytes = 0; bytes < MIB / 2; bytes += 4 * KIB)
        line_to(&chart, (double)bytes / MIB, task_gb_per_s(target, bytes));
    for (int64_t mib = 1; (double)mib <= chart.x.high; mib++) {
        const int64_t edges[] = {-16 * KIB, -16 * KIB + 1, 16 * KIB - 1, 16 * KIB, MIB / 2};
        for (size_t i = 0; i < COUNT_OF(edges); i++)
            line_to(&chart, (double)(mib * MIB + edges[i]) / MIB,
                    task_gb_per_s(target, mib * MIB + edges[i]));
    }
    end_chart(&chart, report, locate_stream);
}

/* A layer that stays in L2 moves no bytes, and has no place on the roofline. */
static bool locate_work(const struct chip *target, const struct cost *cost, double *x, double *y)
{
    (void)target;
    double bytes = cost->weight_bytes + cost->activation_bytes;
    if (bytes == 0 || cost->operations == 0)
        return false;
    *x = cost->operations / bytes;
    *y = cost->operations / cost->total_us / 1e3;
    return true;
}

static void put_roofline(struct text *out, const struct report *report)
{
    const struct chip *target = report->model->target;
    double peak = cost_constant(target, COST_TERA_OPS)->value, ridge = roofline_ridge(target);
    double slope = cost_constant(target, COST_ROOF_GBPS)->value;
    struct chart chart = {
        .out = out,
        .x = {"operations for each byte of memory traffic", -2, 4, 1, true},
        .y = {"GOP/s", -1, 5, 1, true},
    };
    text_printf(
        out,
        "<h2>Roofline</h2>\n<p>Below %.0f operations a byte (%.1f TOP/s over %.1f GB/s) a layer "
        "waits for memory; above, for arithmetic. A layer off the scale is drawn at its "
        "edge.</p>\n%s",
        ridge, peak, slope, legend(report));
    begin_chart(&chart);
    line_to(&chart, pow(10, chart.x.low), pow(10, chart.x.low) * slope);
    line_to(&chart, ridge, ridge * slope);
    line_to(&chart, pow(10, chart.x.high), ridge * slope);
    end_chart(&chart, report, locate_work);
}

static void put_host_work(struct text *out, const struct report *report)
{
    text_printf(out, "<h2>Work on the host</h2>\n");
    if (report->host_work_count == 0) {
        text_printf(out, "<p>None: every operation runs on the engine.</p>\n");
        return;
    }
    text_printf(out, "<p>For each token, and not in the estimate:</p>\n<ul>\n");
    for (size_t i = 0; i < report->host_work_count; i++)
        text_printf(out, "<li>%s\n", quote_html(out->arena, report->host_work[i]));
    text_printf(out, "</ul>\n");
}

static void put_constants(struct text *out, const struct chip *target)
{
    text_printf(out, "<h2>Constants of the cost model</h2>\n<div class=\"scroll\"><table>\n"
                     "<tr><th>Constant<th class=\"n\">Value<th>Source\n");
    for (enum cost_constant_index i = 0; i < COST_CONSTANT_COUNT; i++)
        text_printf(out, "<tr><td>%s<td class=\"n\">%.2f<td>%s\n", cost_constant_name(i),
                    cost_constant(target, i)->value,
                    quote_html(out->arena, cost_constant(target, i)->source));
    text_printf(out, "</table></div>\n");
}

static void put_layers(struct text *out, const struct report *report)
{
    struct arena *arena = out->arena;
    bool has_notch = report->cost.tasks_in_notch + report->unfixed.tasks_in_notch > 0;
    text_printf(out,
                "<h2>Layers and their evidence</h2>\n<p>%" PRId64
                " of the tasks are <i>recorded</i>: "
                "Apple's compiler was seen to emit their form for this chip. %" PRId64
                " are <i>inferred</i> from other chips or other forms.</p>\n"
                "<div class=\"scroll\"><table>\n<tr><th>Layer<th class=\"n\">Tasks"
                "<th class=\"n\">Weights<th class=\"n\">Traffic%s%s<th class=\"n\">Evidence\n",
                report->cost.tasks - report->inferred_tasks, report->inferred_tasks,
                time_headings(report), has_notch ? "<th class=\"n\">Notch" : "");
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct report_layer *layer = &report->layers[i];
        text_printf(out, "<tr><td>%s", quote_html(arena, layer->name));
        if (layer->rewrite)
            text_printf(out, "<small>%s</small>", quote_html(arena, layer->rewrite));
        if (layer_is_compressed(layer)) {
            text_printf(out, "<small>%s", layer->format);
            if (report->has_rounding)
                text_printf(out, ", rounding error %.2f%%", 100 * layer_rounding_error(layer));
            text_printf(out, "</small>");
        }
        const struct cost *cost = &layer->cost;
        text_printf(out, "<td class=\"n\">%" PRId64 "<td class=\"n\">%s<td class=\"n\">%s",
                    cost->tasks,
                    cost->weight_bytes > 0 ? format_bytes(arena, cost->weight_bytes) : "",
                    cost->activation_bytes > 0 ? format_bytes(arena, cost->activation_bytes) : "");
        put_time_before(out, report, layer->unfixed.total_us, cost->total_us);
        text_printf(out, "<td class=\"n\">%s", format_time(arena, cost->total_us));
        if (has_notch)
            text_printf(out, "<td class=\"n\">%s",
                        cost->tasks_in_notch > 0            ? "<b class=\"before\">in it</b>"
                        : layer->unfixed.tasks_in_notch > 0 ? "<b class=\"after\">cleared</b>"
                                                            : "");
        text_printf(out, "<td class=\"n\">%s\n",
                    layer->inferred_tasks > 0 ? "inferred" : "recorded");
    }
    text_printf(out, "</table></div>\n");
}

char *report_html(const struct report *report, const char *source)
{
    struct text out = {.arena = report->arena};
    put_heading(&out, report, source);
    put_causes(&out, report);
    put_figures(&out, report);
    put_times(&out, report);
    put_bandwidth(&out, report);
    put_roofline(&out, report);
    put_host_work(&out, report);
    put_constants(&out, report->model->target);
    put_layers(&out, report);
    text_printf(&out, "</body>\n</html>\n");
    return out.data;
}
