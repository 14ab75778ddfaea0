/* Any bytes as an .npy file, through the reader that constants and anerun's inputs share. */
#include <string.h>

#include "support/npy.h"
#include "testsuite/fuzz/harness.h"

struct reading {
    struct arena *arena;
    const char *path;
    struct diag diag;
};

static bool read_array(void *context)
{
    struct reading *r = context;
    const struct npy *npy = npy_open(r->arena, r->path, NULL, &r->diag);
    const float *values = npy ? npy_read(r->arena, npy, NULL, &r->diag) : NULL;
    if (values) /* the sanitizer checks that they are all there */
        arena_copy(r->arena, values, (size_t)npy->count * sizeof *values);
    return values != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reading r = {.arena = arena_create(), .path = harness_write("array.npy", data, size)};
    bool done = arena_try(r.arena, &r.diag, read_array, &r);
    harness_expect(done == (r.diag.errors == 0), "a refusal, and only that, to give an error");
    arena_destroy(r.arena);
    if (done) {
        const char *model = "constants: {c: {file: array.npy}}\n"
                            "inputs: {x: [1]}\n"
                            "nodes: [{name: y, op: add, inputs: [x, c]}]\n"
                            "outputs: [y]\n";
        harness_compile(harness_write("model.yaml", model, strlen(model)), size, true);
    }
    return 0;
}
