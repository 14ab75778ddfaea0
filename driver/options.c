/* From an option's name and text to its field, with a reason for every refusal. */
#include "driver/options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "support/path.h"
#include "support/text.h"

enum { MOST_JOBS = 1024, DEFAULT_TOLERANCE_PERCENT = 5, DEFAULT_PREFILL = 128 };

enum option_id {
    OPTION_TARGET,
    OPTION_ALIAS,
    OPTION_QUANTIZE,
    OPTION_KEEP,
    OPTION_ACTIVATIONS,
    OPTION_NORMS,
    OPTION_SERIAL,
    OPTION_WEIGHTS,
    OPTION_CONTEXT,
    OPTION_PREFILL,
    OPTION_FAMILY,
    OPTION_DEFINE,
    OPTION_SHAPE,
    OPTION_TAP,
    OPTION_PACKAGE_SIZE,
    OPTION_DRY_RUN,
    OPTION_REPORT,
    OPTION_BASELINE,
    OPTION_TOLERANCE,
    OPTION_EMIT_IR,
    OPTION_DEPFILE,
    OPTION_DEPFILE_SYNTAX,
    OPTION_DEPFILE_TARGET,
    OPTION_JOBS,
    OPTION_VERBOSE,
    OPTION_COUNT,
};

_Static_assert((int)OPTION_COUNT <= MOST_OPTIONS, "callers keep arrays of that size");

/* Where a value is a choice, its words stand in the order of the values that they select. */
static const struct option_info table[OPTION_COUNT] = {
    [OPTION_TARGET] = {"target", 0, "CHIP", "the chip"}, /* see option_text */
    [OPTION_ALIAS] = {"alias", 0, "split|split-input|pad|off",
                      "how weights leave the DMA notch (default split;\nsplit-input for Core ML)"},
    [OPTION_QUANTIZE] = {"quantize", 0, "none|int8|lut4", "how weights are stored (default none)"},
    [OPTION_KEEP] = {"keep", 0, "LAYER[=int8]",
                     "keep these compressed layers in fp16, or int8;\n* matches any text"},
    [OPTION_ACTIVATIONS] = {"activations", 0, "accurate|table",
                            "table: Apple's one 33-point table, coarse near zero"},
    [OPTION_NORMS] = {"norms", 0, "safe|fast", "fast: Apple's form, which can overflow fp16"},
    [OPTION_SERIAL] = {"serial", 0, NULL, "make each task wait for all before it"},
    [OPTION_WEIGHTS] = {"weights", 0, "PATH", "use these weights in place of the model's own"},
    [OPTION_CONTEXT] = {"context", 0, "N", "positions in a decoder's cache (default 512)"},
    [OPTION_PREFILL] =
        {"prefill", 0, "N",
         "tokens that a decoder takes from a prompt at once\n(default 128; 0: one by one)"},
    [OPTION_FAMILY] = {"family", 0, "FILE.ang", "describe a decoder with this file"},
    [OPTION_DEFINE] = {"define", 'D', "NAME=VALUE", "set an .ang param, or fix an ONNX axis"},
    [OPTION_SHAPE] = {"shape", 0, "INPUT=N,N,...", "fix the whole shape of an ONNX input"},
    [OPTION_TAP] = {"tap", 0, "LAYER", "make that layer's result a further output"},
    [OPTION_PACKAGE_SIZE] = {"package-size", 0, "MB",
                             "cut a Core ML decoder above this (default 1500)"},
    [OPTION_DRY_RUN] = {"dry-run", 0, NULL, "plan and report; read no weights, write no program"},
    [OPTION_REPORT] = {"report", 0, "FILE", "write estimates by layer, as .json or .html"},
    [OPTION_BASELINE] = {"baseline", 0, "OLD.json",
                         "fail if the estimate is more than 5% above this\nearlier report's"},
    [OPTION_TOLERANCE] = {"tolerance", 0, "PERCENT", "the share that --baseline allows"},
    [OPTION_EMIT_IR] = {"emit-ir", 0, "PASS",
                        "print the IR after this pass, or 'steps' for the steps"},
    [OPTION_DEPFILE] = {"depfile", 0, "FILE", "list every file read, in Make syntax"},
    [OPTION_DEPFILE_SYNTAX] = {"depfile-syntax", 0, "make|ninja",
                               "ninja: escape paths for Ninja and CMake"},
    [OPTION_DEPFILE_TARGET] = {"depfile-target", 0, "NAME",
                               "the rule's target, in place of the output"},
    [OPTION_JOBS] = {"jobs", 'j', "N", "threads (default 0: one for each processor)"},
    [OPTION_VERBOSE] = {"verbose", 'v', NULL, "say more in the summary"},
};

struct assignment {
    struct arena *arena;
    const struct option_info *option;
    const char *value;
    struct diag *diag;
};

struct options options_default(void)
{
    return (struct options){.tolerance = DEFAULT_TOLERANCE_PERCENT / 100.0,
                            .prefill = DEFAULT_PREFILL};
}

const struct option_info *option_at(size_t index)
{
    return index < OPTION_COUNT ? &table[index] : NULL;
}

struct option_text option_text(const struct option_info *option)
{
    struct option_text text = {0};
    if (option == &table[OPTION_TARGET]) {
        snprintf(text.value, sizeof text.value, "%s", chip_names(CHIP_BY_NAME, "|", "|").text);
        snprintf(text.help, sizeof text.help, "%s, also as %s (default %s)", option->help,
                 chip_names(CHIP_BY_ENGINE, ", ", " or ").text, chip_default()->name);
    } else {
        snprintf(text.value, sizeof text.value, "%s", option->value ? option->value : "");
        snprintf(text.help, sizeof text.help, "%s", option->help);
    }
    return text;
}

static bool refuse(const struct assignment *a, const char *expected, const char *hint)
{
    return diag_error(a->diag, NULL, "--%s takes %s, not '%s'%s", a->option->name, expected,
                      a->value, hint);
}

/* The index of the value among the option's words, or -1. */
static int read_choice(const struct assignment *a)
{
    struct suggestion suggestion = {.wanted = a->value};
    struct option_text text = option_text(a->option);
    char *words = arena_strdup(a->arena, text.value), *rest = NULL;
    int index = 0;
    for (char *word = strtok_r(words, "|", &rest); word; word = strtok_r(NULL, "|", &rest)) {
        if (strcasecmp(word, a->value) == 0)
            return index;
        suggestion_offer(&suggestion, word);
        index++;
    }
    refuse(a, text.value, suggestion_hint(&suggestion, a->arena));
    return -1;
}

static bool read_either(const struct assignment *a, bool *is_second)
{
    int choice = read_choice(a);
    *is_second = choice == 1;
    return choice >= 0;
}

static bool read_switch(const struct assignment *a, bool *on)
{
    *on = strcmp(a->value, "1") == 0;
    return *on || strcmp(a->value, "0") == 0 || refuse(a, "0 or 1", "");
}

static bool read_integer(const struct assignment *a, int64_t least, int64_t most, int64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(a->value, &end, 10);
    if (errno == 0 && *end == 0 && *number >= least && *number <= most)
        return true;
    if (most == INT64_MAX) /* whoever uses it knows its limit */
        return refuse(a, "a positive whole number", "");
    return refuse(
        a, arena_printf(a->arena, "a whole number from %" PRId64 " to %" PRId64, least, most), "");
}

static bool read_percent(const struct assignment *a, double *share)
{
    char *end = NULL;
    *share = strtod(a->value, &end) / 100;
    if (end != a->value && (*end == 0 || strcmp(end, "%") == 0) && isfinite(*share) && *share >= 0)
        return true;
    return refuse(a, "a percentage such as 2.5", "");
}

static bool check_pass_name(const struct assignment *a)
{
    struct suggestion suggestion = {.wanted = a->value};
    const char *name = NULL, *purpose = NULL;
    for (size_t i = 0; pass_describe(i, &name, &purpose); i++) {
        if (strcmp(name, a->value) == 0)
            return true;
        suggestion_offer(&suggestion, name);
    }
    if (strcmp(a->value, "steps") == 0)
        return true;
    suggestion_offer(&suggestion, "steps");
    return refuse(a, "'steps' or a name from --list-passes",
                  suggestion_hint(&suggestion, a->arena));
}

static bool read_keep(const struct assignment *a, struct options *options)
{
    char *pattern = arena_strdup(a->arena, a->value), *form = strrchr(pattern, '=');
    bool narrows = form && strcasecmp(form, "=int8") == 0;
    if (form == pattern || (form && !narrows && strcasecmp(form, "=fp16") != 0))
        return refuse(a, "LAYER, LAYER=fp16 or LAYER=int8", "");
    if (form)
        *form = 0;
    PUSH(a->arena, options->keeps, options->keep_count,
         (struct kept_layers){pattern, narrows ? STORAGE_INT8 : STORAGE_FP16});
    return true;
}

static bool apply(const struct assignment *a, struct options *options)
{
    const char *value = a->value;
    int64_t number = 0;
    switch ((enum option_id)(a->option - table)) {
    case OPTION_TARGET:
        options->target = chip_find(value);
        return options->target || read_choice(a) >= 0;
    case OPTION_ALIAS:
        number = read_choice(a);
        options->alias = (enum alias_fix)max64(number, 0);
        options->alias_given = true;
        return number >= 0;
    case OPTION_QUANTIZE:
        number = read_choice(a);
        options->quantize = (enum weight_storage)max64(number, 0);
        return number >= 0;
    case OPTION_KEEP:
        return read_keep(a, options);
    case OPTION_ACTIVATIONS:
        return read_either(a, &options->table_activations);
    case OPTION_NORMS:
        return read_either(a, &options->fast_norms);
    case OPTION_SERIAL:
        return read_switch(a, &options->serial);
    case OPTION_WEIGHTS:
        options->weights = value;
        return true;
    case OPTION_CONTEXT:
        return read_integer(a, 1, INT64_MAX, &options->context);
    case OPTION_PREFILL:
        options->prefill_given = true;
        return read_integer(a, 0, INT32_MAX, &options->prefill);
    case OPTION_FAMILY:
        options->family = value;
        return true;
    case OPTION_DEFINE:
        PUSH(a->arena, options->definitions, options->definition_count, value);
        return (value[0] != '=' && strchr(value, '=')) || refuse(a, "NAME=VALUE", "");
    case OPTION_TAP:
        PUSH(a->arena, options->taps, options->tap_count, value);
        return true;
    case OPTION_SHAPE:
        PUSH(a->arena, options->shapes, options->shape_count, value);
        return (value[0] != '=' && strchr(value, '=')) || refuse(a, "INPUT=N,N,...", "");
    case OPTION_PACKAGE_SIZE:
        if (!read_integer(a, 1, INT32_MAX, &number))
            return false;
        options->package_bytes = number * 1000 * 1000;
        return true;
    case OPTION_DRY_RUN:
        return read_switch(a, &options->dry_run);
    case OPTION_REPORT:
        options->report = value;
        return path_has_suffix(value, ".json") || path_has_suffix(value, ".html") ||
               refuse(a, "a name that ends in .json or .html", "");
    case OPTION_BASELINE:
        options->baseline = value;
        return true;
    case OPTION_TOLERANCE:
        return read_percent(a, &options->tolerance);
    case OPTION_EMIT_IR:
        options->emit_ir = value;
        return check_pass_name(a);
    case OPTION_DEPFILE:
        options->depfile = value;
        return true;
    case OPTION_DEPFILE_SYNTAX:
        return read_either(a, &options->ninja_depfile);
    case OPTION_DEPFILE_TARGET:
        options->depfile_target = value;
        return true;
    case OPTION_JOBS:
        if (!read_integer(a, 0, MOST_JOBS, &number))
            return false;
        options->jobs = (int)number;
        return true;
    case OPTION_VERBOSE:
        return read_switch(a, &options->verbose);
    case OPTION_COUNT:
        break;
    }
    return false;
}

bool options_set(struct options *options, struct arena *arena, const char *name, const char *value,
                 struct diag *diag)
{
    struct suggestion suggestion = {.wanted = name};
    for (const struct option_info *option = table; option < table + OPTION_COUNT; option++) {
        suggestion_offer(&suggestion, option->name);
        if (strcmp(option->name, name) != 0)
            continue;
        if (option->value && (!value || !*value))
            return diag_error(diag, NULL, "--%s needs a value: %s", name,
                              option_text(option).value);
        struct assignment assignment = {arena, option, arena_strdup(arena, value ? value : "1"),
                                        diag};
        struct options changed = *options;
        if (!apply(&assignment, &changed))
            return false;
        *options = changed;
        return true;
    }
    return diag_error(diag, NULL, "unknown option '--%s'%s", name,
                      suggestion_hint(&suggestion, arena));
}
