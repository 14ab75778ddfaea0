/* Opening and closing a model, choosing its device, and keeping its errors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "container/checksum.h"
#include "container/upgrade.h"
#include "runtime/drm/drm.h"
#include "runtime/runtime.h"
#include "support/file.h"

enum { MOST_OPTIONS_BYTES = 4096 };

int runtime_fail(ane_model *model, const char *format, ...)
{
    char text[ERROR_BYTES]; /* the arguments may include the message that this replaces */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(model->error, text, strlen(text) + 1);
    return -1;
}

bool runtime_is_open(const ane_model *model)
{
    return model && model->is_open;
}

int runtime_try(ane_model *model, bool (*body)(void *))
{
    model->diag.errors = 0;
    return arena_try(model->arena, &model->diag, body, model) ? 0 : -1;
}

/* The caller labels messages in its own way, so ours is taken out. */
static void keep_message(void *context, enum severity severity, const char *message)
{
    ane_model *model = context;
    const char *label = severity == SEVERITY_ERROR     ? "error: "
                        : severity == SEVERITY_WARNING ? "warning: "
                                                       : "note: ";
    const char *found = strstr(message, label);
    char text[ERROR_BYTES];
    (void)snprintf(text, sizeof text, "%.*s%s", found ? (int)(found - message) : 0, message,
                   found ? found + strlen(label) : message);

    if (severity == SEVERITY_ERROR && model->diag.errors <= 1)
        runtime_fail(model, "%s", text);
    else if (model->diag.errors > 0)
        runtime_fail(model, "%s\n%s", model->error, text);
    else if (model->options.warn)
        model->options.warn(model->options.context, text);
    else
        (void)fprintf(stderr, "ane_rt: warning: %s\n", text);
}

static struct device *open_device(ane_model *model)
{
    const char *name = model->options.device ? model->options.device : "auto";
    const struct chip *target = model->file->target;
    bool automatic = strcmp(name, "auto") == 0;

    if (!automatic && strcmp(name, "emulator") != 0) {
        if (!strchr(name, '/'))
            diag_error(&model->diag, NULL,
                       "unknown device '%s'; use auto, emulator or a path such as " DRM_NODE "0",
                       name);
        else if (model->options.find_overflow)
            diag_error(&model->diag, NULL, "only the emulator can find an overflow, not %s", name);
        else
            return drm_open(model->arena, name, target, &model->diag);
        return NULL;
    }
    if (automatic && !model->options.find_overflow) {
        struct device *engine = drm_find(model->arena, target, &model->diag);
        if (engine)
            return engine;
    }
    struct emulator_options options = {
        .target = target,
        .threads = model->options.threads,
        .window_bytes = (int64_t)model->options.window_bytes,
        .watcher = programs_note_overflow,
        .context = model,
    };
    struct submit_device *emulator = emulator_open(model->arena, &options, &model->diag);
    return emulator ? &emulator->device : NULL;
}

static bool open_model(void *context)
{
    ane_model *model = context;
    model->path = arena_strdup(model->arena, model->path);
    int64_t file_bytes = 0;
    model->fd = file_open(model->arena, model->path, &file_bytes, NULL, &model->diag);
    if (model->fd < 0)
        return false;
    model->file = model_read(model->arena, model->fd, file_bytes, model->path, &model->diag);
    const struct input_file file = {model->arena, model->fd, file_bytes, model->path, &model->diag};
    if (!model->file || !checksum_verify(&file, model->file, model->options.threads) ||
        !programs_validate(model))
        return false;
    tensors_describe(model);
    lookups_prepare(model);
    if (!decoder_prepare(model))
        return false;
    model->device = open_device(model);
    if (model->device && strcmp(model->device->name, "emulator") != 0)
        model_warn_of_lessons(model->arena, model->file, model->path, &model->diag);
    return model->device && programs_load(model);
}

/* The caller may have been built with an older header, whose options end sooner, or a newer. */
static int take_options(ane_model *model, const ane_options *options)
{
    const size_t first_release_bytes = offsetof(ane_options, context) + sizeof options->context;
    size_t given_bytes = options ? options->size : 0;
    if (options && (given_bytes < first_release_bytes || given_bytes > MOST_OPTIONS_BYTES))
        return runtime_fail(model, "the options do not start from ANE_OPTIONS_INIT");
    for (size_t i = sizeof *options; i < given_bytes; i++)
        if (((const uint8_t *)options)[i])
            return runtime_fail(model, "an option needs a later libane_rt than " ANECC_VERSION);
    if (options)
        memcpy(&model->options, options,
               given_bytes < sizeof *options ? given_bytes : sizeof *options);
    if (model->options.threads < 0)
        return runtime_fail(model, "the number of threads is negative");
    if (!model->options.window_bytes || model->options.window_bytes > ADDRESS_WINDOW_BYTES)
        model->options.window_bytes = ADDRESS_WINDOW_BYTES;
    return 0;
}

int ane_open(const char *path, const ane_options *options, ane_model **result)
{
    if (!result)
        return -1;
    ane_model *model = *result = calloc(1, sizeof *model);
    if (!model)
        return -1;
    model->diag = (struct diag){.sink = keep_message, .context = model};
    model->path = path;
    model->arena = arena_create();
    if (!model->arena)
        return runtime_fail(model, "out of memory");
    if (!path)
        return runtime_fail(model, "no path was given");

    model->is_open = take_options(model, options) == 0 && runtime_try(model, open_model) == 0;
    if (model->is_open)
        return 0;
    arena_destroy(model->arena); /* gives the device its memory back at once */
    model->arena = NULL;
    return -1;
}

void ane_close(ane_model *model)
{
    if (model)
        arena_destroy(model->arena);
    free(model);
}

const char *ane_error(const ane_model *model)
{
    return model ? model->error : "out of memory";
}

const char *ane_device(const ane_model *model)
{
    return runtime_is_open(model) ? model->device->name : "";
}

const char *ane_target(const ane_model *model)
{
    return runtime_is_open(model) ? model->file->target->name : "";
}

const char *ane_version(void)
{
    return ANECC_VERSION;
}
