/* anedump: prints, checks or takes apart a .hwx file, ours or Apple's. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "container/checksum.h"
#include "container/upgrade.h"
#include "driver/anedump/dump.h"
#include "driver/format.h"
#include "hw/rules.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/path.h"
#include "support/text.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, KEEP_GOING = -1 };

static const char usage[] =
    "usage: anedump MODEL.hwx [--json] [--brief] [--hashes] [--check] [--extract DIR]\n";
static const char options_help[] =
    "  --json         print JSON\n"
    "  --brief        one line for each task, without its registers\n"
    "  --hashes       add a hash of each layer's weights\n"
    "  --check        list damage, broken hardware rules and weight streams in the DMA\n"
    "                 notch, and exit 1 if there are any\n"
    "  --extract DIR  write each program of the file as DIR/NNN.hwx\n"
    "  -h, --help     print this\n"
    "  --version      print the version\n";

static const struct option long_options[] = {
    {"json", no_argument, NULL, 'J'},          {"brief", no_argument, NULL, 'B'},
    {"hashes", no_argument, NULL, 'H'},        {"check", no_argument, NULL, 'C'},
    {"extract", required_argument, NULL, 'X'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},       {NULL, 0, NULL, 0},
};

struct request {
    const char *path, *folder;
    bool json, check, hashes;
    struct input_file file;
    struct dump dump;
    struct diag diag;
};

static int bad_usage(const char *problem, const char *argument, const char *hint)
{
    fputs("anedump: ", stderr);
    diag_error(&(struct diag){.sink = diag_to_stream, .context = stderr}, NULL, "%s '%s'%s",
               problem, argument, hint);
    fputs(usage, stderr);
    return EXIT_USAGE;
}

static int unknown_option(struct arena *arena, const char *argument)
{
    struct suggestion suggestion = {.wanted = argument};
    for (const struct option *option = long_options; option->name; option++)
        suggestion_offer(&suggestion, arena_printf(arena, "--%s", option->name));
    return bad_usage("unknown option", argument, suggestion_hint(&suggestion, arena));
}

/* An abbreviation would stop working when a later release adds an option like it. */
static bool is_spelled_out(const char *word)
{
    for (const struct option *option = long_options; option->name && word[1] == '-'; option++)
        if (strcspn(word + 2, "=") == strlen(option->name) &&
            strncmp(word + 2, option->name, strlen(option->name)) == 0)
            return true;
    return strcmp(word, "-h") == 0;
}

static int take_option(struct request *request, int letter, const char *value)
{
    switch (letter) {
    case 'J':
        request->json = true;
        return KEEP_GOING;
    case 'B':
        request->dump.brief = true;
        return KEEP_GOING;
    case 'H':
        request->hashes = true;
        return KEEP_GOING;
    case 'C':
        request->check = true;
        return KEEP_GOING;
    case 'X':
    case ':': /* the value is missing */
        request->folder = letter == 'X' ? value : "";
        return *request->folder ? KEEP_GOING
                                : bad_usage("needs a directory after", "--extract", "");
    case 'h':
        printf("%s\nPrints an %s program by register and field name, with an\n"
               "estimate of its time on that chip.\n\n%s",
               usage, chip_names(CHIP_BY_TITLE_AND_ENGINE, ", ", " or ").text, options_help);
        return EXIT_DONE;
    case 'V':
        puts("anedump " ANECC_VERSION);
        return EXIT_DONE;
    default: /* not an option */
        if (request->path)
            return bad_usage("takes one model, but was also given", value, "");
        request->path = value;
        return KEEP_GOING;
    }
}

static int parse_arguments(struct request *request, int argc, char **argv)
{
    int status = KEEP_GOING;
    opterr = 0;
    while (status == KEEP_GOING && optind < argc) {
        const char *word = argv[optind];
        int letter = getopt_long(argc, argv, "-:h", long_options, NULL);
        if (letter == -1)
            break;
        status = letter == '?' || (word[0] == '-' && !is_spelled_out(word))
                     ? unknown_option(request->dump.arena, word)
                     : take_option(request, letter, optarg);
    }
    for (; status == KEEP_GOING && optind < argc; optind++) /* what follows "--" */
        status = take_option(request, 0, argv[optind]);
    if (status != KEEP_GOING || request->path)
        return status;
    fprintf(stderr, "anedump: error: no model given\n%s", usage);
    return EXIT_USAGE;
}

/* Collects the library's messages as findings. */
struct inspection {
    struct dump *dump;
    const char *label; /* goes before each */
};

static void add_finding(void *context, enum severity severity, const char *message)
{
    static const char prefix[] = "error: ";
    struct inspection *inspection = context;
    struct dump *dump = inspection->dump;
    if (severity != SEVERITY_ERROR)
        return;
    if (strncmp(message, prefix, strlen(prefix)) == 0)
        message += strlen(prefix);
    PUSH(dump->arena, dump->findings, dump->finding_count,
         arena_printf(dump->arena, "%s%s", inspection->label, message));
}

static void check_program(struct dump *dump, size_t index, struct diag *findings)
{
    const struct model *model = dump->model;
    size_t count = model_program(model, index)->stream.task_count;
    program_check(model, model_program(model, index), dump->tasks[index], findings);
    for (size_t i = 0; i < count; i++) {
        const struct task *task = &dump->tasks[index][i];
        if (!task_in_notch(task))
            continue;
        const char *layer = task_layer(model, index, i);
        diag_error(
            findings, NULL, "task %zu: %s reads %" PRId64 " bytes a core, in the DMA notch%s", i,
            layer ? arena_printf(dump->arena, "layer '%s'", quote_plain(dump->arena, layer)) : "it",
            task_cost(model->target, task).core_bytes,
            model->target->has_notch
                ? ""
                : arena_printf(dump->arena, " (measured on %s; not known on this chip)",
                               chip_with_notch()->title));
    }
}

/* False if some program does not decode. */
static bool inspect(struct request *request)
{
    struct dump *dump = &request->dump;
    const struct model *model = dump->model;
    dump->checked = request->check;
    dump->tasks = NEW_ARRAY(dump->arena, struct task *, model_program_count(model));
    struct inspection inspection = {dump, ""};
    struct diag findings = {.sink = add_finding, .context = &inspection};
    if (request->check) {
        struct input_file file = request->file;
        file.path = NULL; /* findings get their place when they are printed */
        file.diag = &findings;
        checksum_verify(&file, model, 0);
    }
    for (size_t i = 0; i < model_program_count(model); i++) {
        inspection.label = arena_printf(dump->arena, "program %zu: ", i);
        dump->tasks[i] =
            tasks_decode(dump->arena, model->target, &model_program(model, i)->stream, &findings);
        if (!dump->tasks[i])
            return false;
        if (request->check)
            check_program(dump, i, &findings);
    }
    return true;
}

static bool make_folders(struct request *request)
{
    char *path = arena_printf(request->dump.arena, "%s/", request->folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return diag_error(&request->diag, IN_FILE(path), "cannot make this directory: %s",
                              strerror(errno));
        *slash = '/';
    }
    return true;
}

/* By itself it needs a copy of its lender's constants, and so a checksum of its own. */
static bool write_borrower(const struct input_file *file, const struct model *model, size_t index,
                           struct output *output)
{
    if (!checksum_verify(file, model, 0) || !write_program_anew(file, model, index, output))
        return false;
    struct input_file written = {file->arena, output->fd, 0, output->path, file->diag};
    written.bytes = lseek(output->fd, 0, SEEK_END);
    const struct model *alone =
        model_read(file->arena, written.fd, written.bytes, written.path, file->diag);
    int error = alone ? checksum_store(checksum_create(&written, alone), 0) : 0;
    return alone && (!error || output_failed(output, error, file->diag));
}

static bool copy_program(struct request *request, size_t index, const char *path)
{
    const struct program *program = model_program(request->dump.model, index);
    interrupts_catch(NULL, NULL);
    struct arena *arena = arena_child(request->dump.arena);
    struct output *output = output_open(arena, path, &request->diag);
    char *block = NEW_ARRAY(arena, char, MIB);
    bool copied = output != NULL;
    if (program->is_mended)
        copied = copied && write_program_anew(&request->file, request->dump.model, index, output);
    else if (program->borrows)
        copied = copied && write_borrower(&request->file, request->dump.model, index, output);
    int64_t as_stored = program->is_mended || program->borrows ? 0 : program->file_bytes;
    for (int64_t done = 0; copied && done < as_stored; done += MIB) {
        size_t size = (size_t)min64(MIB, program->file_bytes - done);
        int error = file_read_at(request->file.fd, block, size, program->file_offset + done);
        copied = error ? diag_error(&request->diag, IN_FILE(request->path), "%s", strerror(error))
                       : output_write(output, block, size, done, &request->diag);
        copied = copied && !interrupt_was_caught();
    }
    copied = copied && output_commit(output, &request->diag);
    arena_destroy(arena);
    interrupts_release();
    return copied;
}

static bool extract(struct request *request)
{
    const struct model *model = request->dump.model;
    const char **paths = NEW_ARRAY(request->dump.arena, const char *, model_program_count(model));
    for (size_t i = 0; i < model_program_count(model); i++) {
        paths[i] = arena_printf(request->dump.arena, "%s/%03zu.hwx", request->folder, i);
        if (path_same_file(request->dump.arena, paths[i], request->path))
            return diag_error(&request->diag, IN_FILE(paths[i]), "this output is the model itself");
    }
    if (!make_folders(request))
        return false;
    for (size_t i = 0; i < model_program_count(model); i++) {
        if (!copy_program(request, i, paths[i]))
            return false;
        if (!request->json)
            puts(paths[i]);
    }
    return true;
}

static bool run(void *context)
{
    struct request *request = context;
    struct dump *dump = &request->dump;
    struct input_file *file = &request->file;
    *file =
        (struct input_file){.arena = dump->arena, .path = request->path, .diag = &request->diag};
    file->fd = file_open(dump->arena, file->path, &file->bytes, NULL, file->diag);
    if (file->fd < 0)
        return false;
    dump->model = model_read(dump->arena, file->fd, file->bytes, file->path, file->diag);
    if (!dump->model || (request->folder && !extract(request)))
        return false;
    if (request->folder || request->check)
        model_warn_of_lessons(dump->arena, dump->model, file->path, file->diag);
    if (request->folder && !request->json && !request->check && !request->hashes)
        return true;

    bool decoded = inspect(request) && (!request->hashes || hash_weights(dump, file));
    if (decoded && request->json)
        dump_json(dump);
    else if (decoded && (!request->check || request->hashes))
        dump_text(dump);
    else if (decoded && dump->finding_count == 0)
        printf("%s: ok\n", quote_plain(dump->arena, request->path));
    for (size_t i = 0; i < dump->finding_count; i++)
        diag_error(&request->diag, IN_FILE(request->path), "%s", dump->findings[i]);
    return decoded && dump->finding_count == 0;
}

static void print_message(void *context, enum severity severity, const char *message)
{
    (void)context, (void)severity;
    bool has_place = strncmp(message, "error: ", strlen("error: ")) != 0;
    if (!interrupt_was_caught())
        fprintf(stderr, "%s%s\n", has_place ? "" : "anedump: ", message);
}

int main(int argc, char **argv)
{
    (void)signal(SIGXFSZ, SIG_IGN); /* a size limit is then a failed write, which we clean up */
    struct request request = {
        .dump = {.arena = arena_create(), .out = stdout},
        .diag = {.sink = print_message},
    };
    if (!request.dump.arena) {
        diag_error(&request.diag, NULL, "out of memory");
        return EXIT_FAILED;
    }
    int status = parse_arguments(&request, argc, argv);
    if (status == KEEP_GOING)
        status =
            arena_try(request.dump.arena, &request.diag, run, &request) ? EXIT_DONE : EXIT_FAILED;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        diag_error(&request.diag, NULL, "cannot write to standard output: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    arena_destroy(request.dump.arena);
    return status;
}
