/* anerun: runs a compiled model on .npy files or on tokens. This file has the command line. */
#include "driver/anerun/anerun.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/drm/drm.h"
#include "support/text.h"

enum { EXIT_USAGE = 2, MOST_THREADS = 1024, DEFAULT_TOLERANCE_PERCENT = 1 };

static const char help[] =
    "usage: anerun MODEL.hwx --input [NAME=]X.npy ... --output [NAME=]Y.npy ... [options]\n"
    "       anerun DECODER.hwx --tokens 1,2,3 [--generate N] [--logits FILE.npy] [options]\n"
    "\n"
    "Runs a model on Apple's Neural Engine under Linux, or on an emulator of it.\n"
    "\n"
    "  -i, --input [NAME=]FILE   a .npy file of any real, integer or bool type\n"
    "  -o, --output [NAME=]FILE  written as float16; with none, a few values are shown\n"
    "      --expect [NAME=]FILE  fail if that output, or a decoder's logits, differ\n"
    "      --tolerance PERCENT   of the largest expected value (default 1)\n"
    "      --random-inputs       fill the other inputs with seeded values in -1..1\n"
    "      --seed N              other such values (default 0)\n"
    "      --list                print the device, inputs and outputs; run nothing\n"
    "                            (with no model: this machine's engine and its target)\n"
    "\n"
    "      --tokens ID,ID,...    a decoder's prompt\n"
    "      --generate N          print up to N more tokens, chosen greedily\n"
    "      --ignore-eos          go on after an end-of-text token\n"
    "      --logits FILE         write a row of logits for each token of the prompt\n"
    "      --next-logits FILE    write only the row after the prompt, which is much faster\n"
    "\n"
    "      --device DEVICE       auto (the default), emulator or /dev/accel/accelN\n"
    "      --find-overflow       fail, naming the first layer that overflows fp16\n"
    "      --compare             run on engine and emulator, and fail if they differ\n"
    "      --window BYTES[K|M|G] the most device memory to hold (default 3.5G)\n"
    "  -j, --jobs N              emulator threads (default 0: one for each processor)\n"
    "  -q, --quiet               print no warnings, and not the device\n"
    "  -v, --verbose             print the time taken\n"
    "  -h, --help                print this text\n"
    "      --version             print the version\n"
    "\n"
    "Exit status: 0 done, 1 bad input, a failed run or other values, 2 bad usage.\n";

/* clang-format off */
static const struct option long_options[] = {
    {"input", required_argument, NULL, 'i'},    {"output", required_argument, NULL, 'o'},
    {"random-inputs", no_argument, NULL, 'R'},  {"list", no_argument, NULL, 'L'},
    {"tokens", required_argument, NULL, 'T'},   {"generate", required_argument, NULL, 'G'},
    {"ignore-eos", no_argument, NULL, 'E'},     {"logits", required_argument, NULL, 'S'},
    {"device", required_argument, NULL, 'D'},   {"find-overflow", no_argument, NULL, 'F'},
    {"compare", no_argument, NULL, 'C'},        {"window", required_argument, NULL, 'W'},
    {"seed", required_argument, NULL, 'N'},     {"next-logits", required_argument, NULL, 'P'},
    {"help", no_argument, NULL, 'h'},           {"version", no_argument, NULL, 'V'},
    {"quiet", no_argument, NULL, 'q'},          {"verbose", no_argument, NULL, 'v'},
    {"expect", required_argument, NULL, 'X'},   {"tolerance", required_argument, NULL, 'O'},
    {"jobs", required_argument, NULL, 'j'},     {NULL, 0, NULL, 0},
};
/* clang-format on */

struct invocation {
    struct session session;
    int argc;
    char **argv;
    bool wants_help, wants_version;
};

static void print_message(void *context, enum severity severity, const char *message)
{
    const struct session *s = context;
    if (!interrupt_was_caught() && (severity == SEVERITY_ERROR || !s->request.quiet))
        fprintf(stderr, "anerun: %s\n", message);
}

static bool parse_count(struct session *s, const char *option, const char *text, int64_t least,
                        int64_t most, int64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return (!errno && end != text && !*end && *count >= least && *count <= most) ||
           diag_error(&s->diag, NULL, "%s takes a whole number from %lld to %lld, not '%s'", option,
                      (long long)least, (long long)most, text);
}

static bool parse_window(struct session *s, const char *text)
{
    char *end = NULL;
    double bytes = strtod(text, &end);
    int unit = toupper((unsigned char)*end);
    int64_t scale = unit == 'K' ? KIB : unit == 'M' ? MIB : unit == 'G' ? GIB : 1;
    bytes *= (double)scale;
    if (end[scale > 1] || !(bytes >= 1 && bytes < 0x1p62))
        return diag_error(&s->diag, NULL, "--window takes a size such as 512M, not '%s'", text);
    s->request.options.window_bytes = (uint64_t)bytes;
    return true;
}

static bool parse_tolerance(struct session *s, const char *text)
{
    char *end = NULL;
    double percent = s->request.tolerance_percent = strtod(text, &end);
    return (end != text && !end[*end == '%'] && percent >= 0 && isfinite(percent)) ||
           diag_error(&s->diag, NULL, "--tolerance takes a percentage such as 0.5, not '%s'", text);
}

/* Whether a token is in range is for the model to say. */
static bool parse_tokens(struct session *s, const char *text)
{
    struct request *request = &s->request;
    for (const char *at = text;;) {
        char *end = NULL;
        int64_t token = strtoll(at, &end, 10);
        const char *next = end + strspn(end, " \r\n");
        if (end == at || (*next && *next != ','))
            return diag_error(&s->diag, NULL,
                              "--tokens takes whole numbers with commas between, not '%.60s'",
                              text);
        PUSH(s->arena, request->tokens, request->token_count, token);
        if (!*next)
            return true;
        at = next + 1;
    }
}

static bool refuse_option(struct session *s, const char *word)
{
    if (strncmp(word, "--", 2) != 0)
        return diag_error(&s->diag, NULL, "unknown option '-%c'", optopt);
    int length = (int)strcspn(word, "=");
    struct suggestion suggestion = {.wanted = arena_printf(s->arena, "%.*s", length, word)};
    for (const struct option *option = long_options; option->name; option++) {
        if (strcmp(suggestion.wanted + 2, option->name) == 0)
            return diag_error(&s->diag, NULL, "--%s takes no value", option->name);
        suggestion_offer(&suggestion, arena_printf(s->arena, "--%s", option->name));
    }
    return diag_error(&s->diag, NULL, "unknown option '%s'%s", word,
                      suggestion_hint(&suggestion, s->arena));
}

static bool take_valued_option(struct session *s, int letter, const char *value)
{
    struct request *request = &s->request;
    int64_t threads = 0;
    switch (letter) {
    case 'i':
        PUSH(s->arena, request->inputs, request->input_count, value);
        return true;
    case 'o':
        PUSH(s->arena, request->outputs, request->output_count, value);
        return true;
    case 'X':
        PUSH(s->arena, request->expected, request->expected_count, value);
        return true;
    case 'O':
        return parse_tolerance(s, value);
    case 'T':
        return parse_tokens(s, value);
    case 'G':
        return parse_count(s, "--generate", value, 0, INT32_MAX, &request->generate);
    case 'N':
        return parse_count(s, "--seed", value, 0, INT32_MAX, &request->seed);
    case 'S':
        request->logits_path = strcmp(value, "-") == 0 ? "/dev/stdout" : value;
        return true;
    case 'P':
        request->next_logits_path = strcmp(value, "-") == 0 ? "/dev/stdout" : value;
        return true;
    case 'D':
        request->options.device = value;
        return strcmp(value, "auto") == 0 || strcmp(value, "emulator") == 0 || strchr(value, '/') ||
               diag_error(&s->diag, NULL,
                          "--device takes auto, emulator or /dev/accel/accelN, not '%s'", value);
    case 'W':
        return parse_window(s, value);
    case 'j':
        if (!parse_count(s, "-j", value, 0, MOST_THREADS, &threads))
            return false;
        request->options.threads = (int)threads;
        return true;
    default: /* not an option */
        if (request->model_path)
            return diag_error(&s->diag, NULL, "one model at a time: '%s' follows '%s'", value,
                              request->model_path);
        request->model_path = value;
        return true;
    }
}

static bool check_request(struct session *s)
{
    const struct request *request = &s->request;
    bool uses_tensors = request->input_count || request->random_inputs;
    bool needs_tokens = request->generate >= 0 || request->logits_path ||
                        request->next_logits_path || request->ignore_end;
    if (!request->model_path && !request->list)
        return diag_error(&s->diag, NULL, "no model was given");
    if (needs_tokens && !request->token_count)
        return diag_error(&s->diag, NULL,
                          "--generate, --logits, --next-logits and --ignore-eos need --tokens");
    if (uses_tensors && request->token_count)
        return diag_error(&s->diag, NULL, "--tokens does not go with --input or --random-inputs");
    if (request->compare && needs_tokens)
        return diag_error(
            &s->diag, NULL,
            "--compare does not go with --generate, --logits, --next-logits or --ignore-eos");
    if (request->compare && request->token_count && request->output_count)
        return diag_error(&s->diag, NULL, "--compare of a decoder does not go with --output");
    if (request->seed && !request->random_inputs)
        return diag_error(&s->diag, NULL, "--seed needs --random-inputs");
    if (request->compare && request->expected_count)
        return diag_error(&s->diag, NULL, "--compare does not go with --expect");
    if (request->list && request->expected_count)
        return diag_error(&s->diag, NULL, "--list runs nothing, so it does not go with --expect");
    if (request->compare && request->options.find_overflow)
        return diag_error(&s->diag, NULL, "--compare does not go with --find-overflow");
    return true;
}

static bool parse_arguments(void *context)
{
    struct invocation *call = context;
    struct session *s = &call->session;
    struct request *request = &s->request;
    opterr = 0;
    while (optind < call->argc) {
        const char *word = call->argv[optind];
        int index = -1;
        int letter = getopt_long(call->argc, call->argv, "-:i:o:j:qvh", long_options, &index);
        if (letter == -1)
            break;
        /* An abbreviation would stop working when a later release adds an option like it. */
        if (letter == '?' ||
            (index >= 0 && strcspn(word + 2, "=") != strlen(long_options[index].name)))
            return refuse_option(s, word);
        if (letter == ':')
            return diag_error(&s->diag, NULL, "%s needs a value", word);
        if (optarg && !take_valued_option(s, letter, optarg))
            return false;
        request->random_inputs |= letter == 'R';
        request->list |= letter == 'L';
        request->ignore_end |= letter == 'E';
        request->options.find_overflow |= letter == 'F';
        request->compare |= letter == 'C';
        request->quiet |= letter == 'q';
        request->verbose |= letter == 'v';
        call->wants_help |= letter == 'h';
        call->wants_version |= letter == 'V';
    }
    for (; optind < call->argc; optind++) /* what follows "--" */
        if (!take_valued_option(s, 0, call->argv[optind]))
            return false;
    return call->wants_help || call->wants_version || check_request(s);
}

/* Loads nothing, so it is safe to ask before the user has agreed to a risk. */
static bool list_engine(struct session *s)
{
    const char *path = s->request.options.device;
    bool automatic = !path || strcmp(path, "auto") == 0, named = !automatic && strchr(path, '/');
    const struct device *engine = automatic ? drm_find(s->arena, NULL, &s->diag)
                                  : named   ? drm_open(s->arena, path, NULL, &s->diag)
                                            : NULL;
    if (engine)
        printf("target %s\ndevice %s\n", engine->target->name, engine->name);
    else if (!named)
        puts("device emulator");
    return engine || !named;
}

static bool run(void *context)
{
    struct session *s = context;
    const struct request *request = &s->request;
    if (!request->model_path)
        return list_engine(s);
    s->model = open_model(s, request->options.device);
    if (!s->model)
        return false;
    if (request->list) {
        list_tensors(s);
        return true;
    }
    bool is_decoder = ane_context(s->model) > 0;
    if (is_decoder != (request->token_count > 0))
        return diag_error(&s->diag, NULL, "%s is %s", request->model_path,
                          is_decoder ? "a decoder: give it --tokens"
                                     : "not a decoder: give it --input, not --tokens");
    if (!request->quiet)
        fprintf(stderr, "anerun: running on %s\n", device_name(s));
    return is_decoder ? run_decoder(s) : run_graph(s);
}

int main(int argc, char **argv)
{
    struct invocation call = {.argc = argc, .argv = argv};
    struct session *s = &call.session;
    *s = (struct session){
        .arena = arena_create(),
        .diag = {.sink = print_message, .context = s},
        .request = {.options = ANE_OPTIONS_INIT,
                    .generate = -1,
                    .tolerance_percent = DEFAULT_TOLERANCE_PERCENT},
    };
    if (!s->arena) {
        diag_error(&s->diag, NULL, "out of memory");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN); /* with these two ignored, a write fails and we can say why */
    (void)signal(SIGXFSZ, SIG_IGN);
    interrupts_catch(NULL, NULL);

    int status = EXIT_SUCCESS;
    if (!arena_try(s->arena, &s->diag, parse_arguments, &call)) {
        fputs("Try 'anerun --help'.\n", stderr);
        status = EXIT_USAGE;
    } else if (call.wants_help) {
        fputs(help, stdout);
    } else if (call.wants_version) {
        printf("anerun %s\n", ane_version());
    } else if (!arena_try(s->arena, &s->diag, run, s)) {
        status = EXIT_FAILURE;
    }
    if (status == EXIT_SUCCESS && !flush_results(s))
        status = EXIT_FAILURE;
    arena_destroy(s->arena);
    interrupts_release();
    return status;
}
