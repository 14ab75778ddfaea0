/* Any bytes as a compiled model: converted to .anec, then validated and run on the emulator. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "container/checksum.h"
#include "driver/anecc.h"
#include "runtime/ane_rt.h"
#include "testsuite/fuzz/harness.h"

/* Otherwise every mutant would stop at its checksum. */
static bool seal(void *context)
{
    const struct input_file *file = context;
    const struct model *model =
        model_read(file->arena, file->fd, file->bytes, file->path, file->diag);
    return model && model->version >= 2 && checksum_store(checksum_create(file, model), 1) == 0;
}

static void convert(const char *path)
{
    char output[2048];
    snprintf(output, sizeof output, "%s.anec", path);
    struct anecc *compiler = anecc_create();
    harness_expect(anecc_compile(compiler, path, output) == ANECC_OK ||
                       *anecc_text(compiler, ANECC_MESSAGES),
                   "a refusal to give its cause");
    anecc_destroy(compiler);
    remove(output);
}

static int transfer(ane_model *model, ane_role role)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < ane_tensor_count(model); i++) {
        const ane_tensor *tensor = ane_tensor_at(model, i);
        if (tensor->role != role)
            continue;
        uint16_t *halves = calloc(tensor->count, sizeof *halves);
        status = role == ANE_INPUT ? ane_write_fp16(model, tensor, halves, tensor->count)
                                   : ane_read_fp16(model, tensor, halves, tensor->count);
        free(halves);
    }
    return status;
}

static bool run(ane_model *model)
{
    if (ane_context(model) > 0)
        return !ane_decode(model, 0) && !ane_decode(model, (int64_t)ane_vocabulary(model) - 1) &&
               ane_best_token(model) >= 0 && !ane_reset(model);
    return !transfer(model, ANE_INPUT) && !ane_run(model) && !transfer(model, ANE_OUTPUT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = harness_write("model.hwx", data, size);
    struct input_file file = {arena_create(), open(path, O_RDWR | O_CLOEXEC), (int64_t)size, path,
                              &(struct diag){0}};
    harness_expect(file.arena && file.fd >= 0, "the input to open");
    arena_try(file.arena, file.diag, seal, &file);
    arena_destroy(file.arena);
    close(file.fd);
    convert(path);

    ane_model *model = NULL;
    bool done = harness_open(path, &model) == 0 && run(model);
    harness_expect(done || *ane_error(model), "a refusal to give its cause");
    ane_close(model);
    return 0;
}
