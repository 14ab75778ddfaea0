/* anecc: the command line, signals and the terminal, around libanecc. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "driver/anecc.h"
#include "driver/options.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/text.h"

enum { EXIT_USAGE = 2, HELP_COLUMN = 28 };

enum action { ACTION_COMPILE, ACTION_HELP, ACTION_VERSION, ACTION_LIST_PASSES };

struct command {
    struct anecc *compiler;
    enum action action;
    const char *input, *output;
    bool quiet;

    bool writing; /* temporary files may exist */
    bool on_terminal, progress_shown;
    double next_progress_seconds;
};

/* The options that are the command's own; the rest are the library's. */
enum { OWN_OUTPUT, OWN_QUIET, OWN_LIST_PASSES, OWN_HELP, OWN_VERSION };
static const struct option_info own_options[] = {
    [OWN_OUTPUT] = {"output", 'o', "FILE", "the .hwx, .anec or .mlpackage to write"},
    [OWN_QUIET] = {"quiet", 'q', NULL, "print nothing but errors"},
    [OWN_LIST_PASSES] = {"list-passes", 0, NULL, "name the passes, in order"},
    [OWN_HELP] = {"help", 'h', NULL, "print this text"},
    [OWN_VERSION] = {"version", 0, NULL, "print the version"},
};

static void print_option(const struct option_info *option)
{
    struct option_text text = option_text(option);
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s", option->name);
    if (option->value)
        width += printf(" %s", text.value);
    if (width > HELP_COLUMN - 2) {
        printf("\n");
        width = 0;
    }
    for (const char *line = text.help; *line; width = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - width, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void print_help(void)
{
    printf("Usage: anecc INPUT -o OUTPUT [options]\n\n"
           "Compiles a model for Apple's Neural Engine. INPUT is an .onnx model, a .yaml\n"
           "graph, an .ang program, a Hugging Face checkpoint (its folder or its\n"
           "config.json), or an .hwx to convert to .anec.\n\n");
    print_option(&own_options[OWN_OUTPUT]);
    for (size_t i = 0; option_at(i); i++)
        print_option(option_at(i));
    for (size_t i = OWN_OUTPUT + 1; i < COUNT_OF(own_options); i++)
        print_option(&own_options[i]);
    printf("\nExit status: 0 done, 1 bad input or a failed write, 2 bad usage.\n"
           "Times in summaries and reports are estimates, not measurements on a chip.\n");
}

static void print_passes(void)
{
    const char *name = NULL, *purpose = NULL;
    for (size_t i = 0; (name = anecc_pass(i, &purpose)) != NULL; i++)
        printf("%-18s %s\n", name, purpose);
}

static double now_seconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void clear_progress(struct command *command)
{
    if (command->progress_shown)
        fputs("\r\033[K", stderr);
    command->progress_shown = false;
}

static void show_message(void *context, enum anecc_severity severity, const char *message)
{
    struct command *command = context;
    if (command->quiet && severity == ANECC_WARNING)
        return;
    if (severity == ANECC_ERROR && interrupt_was_caught())
        return;
    clear_progress(command);
    bool has_place = strncmp(message, "error: ", 7) != 0 && strncmp(message, "warning: ", 9) != 0 &&
                     strncmp(message, "note: ", 6) != 0;
    fprintf(stderr, "%s%s\n", has_place ? "" : "anecc: ", message);
}

static void cancel_compile(void *compiler)
{
    anecc_cancel(compiler);
}

static void show_progress(void *context, int64_t bytes_done, int64_t bytes_total)
{
    struct command *command = context;
    if (!command->writing) {
        /* Until now a signal could end us at once, with nothing to remove. */
        command->writing = true;
        interrupts_catch(cancel_compile, command->compiler);
    }
    if (!command->on_terminal || command->quiet || bytes_total <= 0 ||
        now_seconds() < command->next_progress_seconds)
        return;
    command->next_progress_seconds = now_seconds() + 0.1;
    command->progress_shown = true;
    fprintf(stderr, "\rwriting weights: %3d%% of %.0f MiB\033[K",
            (int)(100.0 * (double)bytes_done / (double)bytes_total), (double)bytes_total / MIB);
}

PRINTF_LIKE(1, 2) static bool complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fputs("anecc: ", stderr);
    return diag_error(&(struct diag){.sink = diag_to_stream, .context = stderr}, NULL, "%s", text);
}

/* NULL past the last. */
static const struct option_info *any_option_at(size_t index)
{
    return index < COUNT_OF(own_options) ? &own_options[index]
                                         : option_at(index - COUNT_OF(own_options));
}

static bool refuse_option(const char *name)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; any_option_at(i); i++)
        suggestion_offer(&suggestion, any_option_at(i)->name);
    return suggestion.best
               ? complain("unknown option '--%s'; did you mean '--%s'?", name, suggestion.best)
               : complain("unknown option '--%s'", name);
}

static bool apply_option(struct command *command, const struct option_info *option,
                         const char *value)
{
    if (option == &own_options[OWN_OUTPUT]) {
        if (command->output)
            return complain("two outputs, '%s' and '%s'", command->output, value ? value : "");
        command->output = value && strcmp(value, "-") == 0 ? "/dev/stdout" : value;
        return value || complain("-o needs a value: %s", option->value);
    }
    if (option == &own_options[OWN_QUIET])
        command->quiet = true;
    else if (option == &own_options[OWN_LIST_PASSES])
        command->action = ACTION_LIST_PASSES;
    else if (option == &own_options[OWN_HELP])
        command->action = ACTION_HELP;
    else if (option == &own_options[OWN_VERSION])
        command->action = ACTION_VERSION;
    else
        return anecc_set(command->compiler, option->name, value) == ANECC_OK;
    return true;
}

static bool take_input(struct command *command, const char *path)
{
    if (command->input)
        return complain("two inputs, '%s' and '%s'", command->input, path);
    command->input = path;
    return true;
}

/* getopt_long names an option by its letter. One that has none gets a number past all letters. */
enum { FOUND_INPUT = 1, FIRST_NUMBER = 256 };

struct getopt_tables {
    struct option names[COUNT_OF(own_options) + MOST_OPTIONS + 1]; /* in any_option_at's order */
    char letters[2 * (COUNT_OF(own_options) + MOST_OPTIONS) + sizeof "-:"];
};

static void fill_tables(struct getopt_tables *tables)
{
    /* '-': inputs come back in their turn. ':': the messages are ours. */
    char *letters = stpcpy(tables->letters, "-:");
    for (size_t i = 0; any_option_at(i); i++) {
        const struct option_info *option = any_option_at(i);
        tables->names[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_NUMBER + (int)i};
        if (option->letter)
            *letters++ = option->letter;
        if (option->letter && option->value)
            *letters++ = ':';
    }
}

/* Takes what getopt_long found in `argument`. That may be an abbreviation, which we refuse: a
 * build that relied on one would break when an option is added. */
static bool take_option(struct command *command, const struct getopt_tables *tables, int found,
                        const char *argument)
{
    bool unexpected = found == '?', lacks_value = found == ':';
    size_t index = 0;
    while (tables->names[index].name &&
           tables->names[index].val != (unexpected || lacks_value ? optopt : found))
        index++;
    const struct option_info *option = any_option_at(index);
    if (argument[1] == '-') {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(argument + 2, "="), argument + 2);
        if (!option || strcmp(option->name, name) != 0)
            return refuse_option(name);
        if (unexpected)
            return complain("--%s takes no value", name);
    } else if (!option) {
        return complain("unknown option '-%c'", optopt);
    }
    return apply_option(command, option, option->value && !lacks_value ? optarg : NULL);
}

static bool parse_arguments(struct command *command, int argc, char **argv)
{
    struct getopt_tables tables = {0};
    fill_tables(&tables);
    while (optind < argc) {
        const char *argument = argv[optind];
        int found = getopt_long(argc, argv, tables.letters, tables.names, NULL);
        if (found == -1) /* after "--", all are inputs */
            break;
        if (found == FOUND_INPUT ? !take_input(command, optarg)
                                 : !take_option(command, &tables, found, argument))
            return false;
        if (command->action != ACTION_COMPILE && argv[optind] != argument)
            return true; /* the arguments after --help and its like are not read */
    }
    while (optind < argc)
        if (!take_input(command, argv[optind++]))
            return false;
    return true;
}

static int compile(struct command *command)
{
    const char *terminal = getenv("TERM");
    command->on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    command->next_progress_seconds = now_seconds() + 0.2; /* a short compile shows none */
    anecc_on_progress(command->compiler, show_progress, command);
    signal(SIGXFSZ, SIG_IGN); /* the write then fails, and we can say why */

    enum anecc_status status = anecc_compile(command->compiler, command->input, command->output);
    clear_progress(command);
    interrupts_release();

    const char *ir = anecc_text(command->compiler, ANECC_IR);
    bool stdout_is_taken =
        *ir || (command->output && file_named_descriptor(command->output) == STDOUT_FILENO);
    fputs(ir, stdout);
    if (status == ANECC_OK && !command->quiet)
        fputs(anecc_text(command->compiler, ANECC_SUMMARY), stdout_is_taken ? stderr : stdout);
    return status == ANECC_OK ? 0 : status == ANECC_BAD_OPTION ? EXIT_USAGE : 1;
}

static int run(struct command *command, int argc, char **argv)
{
    anecc_on_message(command->compiler, show_message, command);
    if (!parse_arguments(command, argc, argv))
        return EXIT_USAGE;
    switch (command->action) {
    case ACTION_COMPILE:
        return compile(command);
    case ACTION_HELP:
        print_help();
        break;
    case ACTION_VERSION:
        printf("anecc %s\n", anecc_version());
        break;
    case ACTION_LIST_PASSES:
        print_passes();
        break;
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct command command = {.compiler = anecc_create()};
    if (!command.compiler) {
        complain("out of memory");
        return 1;
    }
    int status = run(&command, argc, argv);
    anecc_destroy(command.compiler);
    if (status == EXIT_USAGE)
        fputs("Usage: anecc INPUT -o OUTPUT [options]; 'anecc --help' lists them.\n", stderr);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write to standard output: %s", strerror(errno));
        return 1;
    }
    return status;
}
