/* Any bytes as the weights of a small graph, as one file or as a shard index, through a whole
 * compile that reads and packs them. */
#include <string.h>

#include "testsuite/fuzz/harness.h"

#define GRAPH                                                                                      \
    "inputs: {x: [1, 4]}\n"                                                                        \
    "nodes: [{name: y, op: linear, inputs: [x, w, b]}]\n"                                          \
    "outputs: [y]\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char header[] =
        "{\"w\":{\"dtype\":\"F16\",\"shape\":[1,4],\"data_offsets\":[0,8]},"
        "\"b\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[8,10]}}";
    const char *model = "weights: w.safetensors\n" GRAPH;
    if (size > 1 && data[0] == '{' && data[1] != 0) {
        uint8_t shard[8 + sizeof header - 1 + 10] = {sizeof header - 1};
        memcpy(shard + 8, header, sizeof header);
        harness_write("shard.safetensors", shard, sizeof shard);
        harness_write("model.safetensors.index.json", data, size);
        model = "weights: model.safetensors.index.json\n" GRAPH;
    } else {
        harness_write("w.safetensors", data, size);
    }
    harness_compile(harness_write("model.yaml", model, strlen(model)), size, true);
    return 0;
}
