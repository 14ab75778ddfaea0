/* anedump: prints, checks or takes apart a .hwx file, ours or Apple's. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "driver/anedump/dump.h"
#include "driver/format.h"
#include "hw/rules.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/path.h"
#include "support/text.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, KEEP_GOING = -1 };

static const char usage[] =
    "usage: anedump MODEL.hwx [--json] [--brief] [--check] [--extract DIR]\n";
static const char help[] =
    "\nPrints an M1 (H13) or M3 (H15) program by register and field name, with an\n"
    "estimate of its time on that chip.\n\n"
    "  --json         print JSON\n"
    "  --brief        one line for each task, without its registers\n"
    "  --check        list broken hardware rules and weight streams in the DMA notch,\n"
    "                 and exit 1 if there are any\n"
    "  --extract DIR  write each program of the file as DIR/NNN.hwx\n"
    "  -h, --help     print this\n"
    "  --version      print the version\n";

struct job {
    const char *path, *folder;
    bool json, check;
    int fd;
    struct dump dump;
    struct diag diag;
};

static int bad_usage(const char *problem, const char *argument, const char *hint)
{
    fprintf(stderr, "anedump: error: %s '%s'%s\n%s", problem, argument, hint, usage);
    return EXIT_USAGE;
}

static int unknown_option(struct arena *arena, const char *argument)
{
    static const char *const options[] = {"--json",    "--brief", "--check",
                                          "--extract", "--help",  "--version"};
    struct suggestion suggestion = {.wanted = argument};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        suggestion_offer(&suggestion, options[i]);
    return bad_usage("unknown option", argument, suggestion_hint(&suggestion, arena));
}

static int parse_arguments(struct job *job, char **arguments)
{
    bool options_ended = false;
    for (const char *argument; (argument = *arguments++);) {
        if (options_ended || argument[0] != '-') {
            if (job->path)
                return bad_usage("takes one model, but was also given", argument, "");
            job->path = argument;
        } else if (strcmp(argument, "--") == 0) {
            options_ended = true;
        } else if (strcmp(argument, "--json") == 0) {
            job->json = true;
        } else if (strcmp(argument, "--brief") == 0) {
            job->dump.brief = true;
        } else if (strcmp(argument, "--check") == 0) {
            job->check = true;
        } else if (strcmp(argument, "--extract") == 0 || strncmp(argument, "--extract=", 10) == 0) {
            job->folder = strchr(argument, '=') ? strchr(argument, '=') + 1 : *arguments++;
            if (!job->folder || !*job->folder)
                return bad_usage("needs a directory after", "--extract", "");
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            printf("%s%s", usage, help);
            return EXIT_DONE;
        } else if (strcmp(argument, "--version") == 0) {
            puts("anedump " ANECC_VERSION);
            return EXIT_DONE;
        } else {
            return unknown_option(job->dump.arena, argument);
        }
    }
    if (job->path)
        return KEEP_GOING;
    fprintf(stderr, "anedump: error: no model given\n%s", usage);
    return EXIT_USAGE;
}

/* Collects the library's messages about one program as findings. */
struct inspection {
    struct dump *dump;
    size_t program;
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
         arena_printf(dump->arena, "program %zu: %s", inspection->program, message));
}

static void check_program(struct dump *dump, size_t index, struct diag *findings)
{
    const struct model *model = dump->model;
    size_t count = model->programs[index].stream.task_count;
    int64_t slot_bytes[SLOT_COUNT];
    program_slot_bytes(model, &model->programs[index], slot_bytes);
    tasks_check(model->target, dump->tasks[index], count, slot_bytes, findings);
    for (size_t i = 0; i < count; i++) {
        const struct task *task = &dump->tasks[index][i];
        if (!task_in_notch(task))
            continue;
        const char *layer = task_layer(model, index, i);
        diag_error(
            findings, NULL, "task %zu: %s reads %" PRId64 " bytes a core, in the DMA notch%s", i,
            layer ? arena_printf(dump->arena, "layer '%s'", quote_plain(dump->arena, layer)) : "it",
            task_cost(model->target, task).core_bytes,
            model->target->has_notch ? "" : " (measured on M3; not known on this chip)");
    }
}

/* False if some program does not decode. */
static bool inspect(struct job *job)
{
    struct dump *dump = &job->dump;
    const struct model *model = dump->model;
    dump->checked = job->check;
    dump->tasks = NEW_ARRAY(dump->arena, struct task *, model->program_count);
    for (size_t i = 0; i < model->program_count; i++) {
        struct diag findings = {.sink = add_finding, .context = &(struct inspection){dump, i}};
        dump->tasks[i] =
            tasks_decode(dump->arena, model->target, &model->programs[i].stream, &findings);
        if (!dump->tasks[i])
            return false;
        if (job->check)
            check_program(dump, i, &findings);
    }
    return true;
}

static bool make_folders(struct job *job)
{
    char *path = arena_printf(job->dump.arena, "%s/", job->folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return diag_error(&job->diag, IN_FILE(path), "cannot make this directory: %s",
                              strerror(errno));
        *slash = '/';
    }
    return true;
}

static bool copy_program(struct job *job, const struct program *program, const char *path)
{
    interrupts_catch(NULL, NULL);
    struct arena *arena = arena_child(job->dump.arena);
    struct output *output = output_open(arena, path, &job->diag);
    char *block = NEW_ARRAY(arena, char, MIB);
    bool copied = output != NULL;
    for (int64_t done = 0; copied && done < program->file_bytes; done += MIB) {
        size_t size = (size_t)min64(MIB, program->file_bytes - done);
        int error = file_read_at(job->fd, block, size, program->file_offset + done);
        copied = error ? diag_error(&job->diag, IN_FILE(job->path), "%s", strerror(error))
                       : output_write(output, block, size, done, &job->diag);
        copied = copied && !interrupt_was_caught();
    }
    copied = copied && output_commit(output, &job->diag);
    arena_destroy(arena);
    interrupts_release();
    return copied;
}

static bool extract(struct job *job)
{
    const struct model *model = job->dump.model;
    const char **paths = NEW_ARRAY(job->dump.arena, const char *, model->program_count);
    for (size_t i = 0; i < model->program_count; i++) {
        paths[i] = arena_printf(job->dump.arena, "%s/%03zu.hwx", job->folder, i);
        if (path_same_file(job->dump.arena, paths[i], job->path))
            return diag_error(&job->diag, IN_FILE(paths[i]), "this output is the model itself");
    }
    if (!make_folders(job))
        return false;
    for (size_t i = 0; i < model->program_count; i++) {
        if (!copy_program(job, &model->programs[i], paths[i]))
            return false;
        if (!job->json)
            puts(paths[i]);
    }
    return true;
}

static bool run(void *context)
{
    struct job *job = context;
    struct dump *dump = &job->dump;
    int64_t size;
    job->fd = file_open(dump->arena, job->path, &size, NULL, &job->diag);
    if (job->fd < 0)
        return false;
    dump->model = model_read(dump->arena, job->fd, size, job->path, &job->diag);
    if (!dump->model || (job->folder && !extract(job)))
        return false;
    if (job->folder && !job->json && !job->check)
        return true;

    bool decoded = inspect(job);
    if (decoded && job->json)
        dump_json(dump);
    else if (decoded && !job->check)
        dump_text(dump);
    else if (decoded && dump->finding_count == 0)
        printf("%s: ok\n", job->path);
    for (size_t i = 0; i < dump->finding_count; i++)
        diag_error(&job->diag, IN_FILE(job->path), "%s", dump->findings[i]);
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
    struct job job = {
        .dump = {.arena = arena_create(), .out = stdout},
        .diag = {.sink = print_message},
    };
    if (!job.dump.arena) {
        diag_error(&job.diag, NULL, "out of memory");
        return EXIT_FAILED;
    }
    int status = parse_arguments(&job, argv + (argc > 0));
    if (status == KEEP_GOING)
        status = arena_try(job.dump.arena, &job.diag, run, &job) ? EXIT_DONE : EXIT_FAILED;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        diag_error(&job.diag, NULL, "cannot write to standard output: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    arena_destroy(job.dump.arena);
    return status;
}
