/* Any bytes as an ONNX model, with a small file of external data beside it. An input that begins
 * with "opset" is in the words of onnx_writer.h, whose mutations reach deeper into the operators
 * than those of bytes do; now and then one is turned into its bytes, to be mutated as such. */
#include <string.h>

#include "testsuite/common/onnx_writer.h"
#include "testsuite/fuzz/harness.h"

static struct text as_bytes(struct arena *arena, const uint8_t *data, size_t size)
{
    struct text text = {.arena = arena};
    text_append(&text, data, size);
    return size > 5 && memcmp(data, "opset", 5) == 0 ? onnx_from_words(arena, text.data) : text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const float weights[64] = {1, 2, 3};
    struct arena *arena = arena_create();
    struct text file = as_bytes(arena, data, size);
    harness_write("data", weights, sizeof weights);
    harness_compile(harness_write("model.onnx", file.data, file.length), size, false);
    arena_destroy(arena);
    return 0;
}

#ifdef WITH_LIBFUZZER
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    if (seed % 32 == 0) {
        struct arena *arena = arena_create();
        struct text file = as_bytes(arena, data, size);
        size = file.length < most ? file.length : most;
        memcpy(data, file.data, size);
        arena_destroy(arena);
    }
    return LLVMFuzzerMutate(data, size, most);
}
#endif
