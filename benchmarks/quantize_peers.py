"""The other side of quantize_speed.py, on a Llama checkpoint of one layer.

python3 quantize_peers.py gguf CHECKPOINT FILE.gguf          the input of llama-quantize
python3 quantize_peers.py palettize CHECKPOINT SECONDS.json  times only the palettiser
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

Tensors = dict[str, Any]


def read_bf16(path: Path) -> Tensors:
    """As fp16, with noise in the low bits that keeps the values from repeating."""
    data = np.fromfile(path, np.uint8)
    start = 8 + int(data[:8].view("<u8")[0])
    tensors, noise = {}, np.random.default_rng(0)
    for name, entry in json.loads(data[8:start].tobytes()).items():
        first, end = entry["data_offsets"]
        bits = data[start + first : start + end].view("<u2").astype("<u4") << 16
        bits |= noise.integers(1 << 16, size=bits.size, dtype="<u4")
        tensors[name] = bits.view("<f4").astype(np.float16).reshape(entry["shape"])
    return tensors


def write_gguf(config: dict[str, Any], tensors: Tensors, path: str) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        stored = tensor if tensor.ndim > 1 else tensor.astype(np.float32)
        writer.add_tensor(str(names.get_name(name, (".weight",))), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def palettize(tensors: Tensors, path: str) -> None:
    """With k-means and a table for every 16 rows."""
    import coremltools as ct
    from coremltools.converters.mil import Builder
    from coremltools.converters.mil.mil import types
    from coremltools.optimize import coreml

    matrices = [tensor for tensor in tensors.values() if tensor.ndim > 1]
    row = Builder.TensorSpec((1, max(w.shape[1] for w in matrices)), types.fp16)

    def layers(x: Any) -> list[Any]:
        parts = [Builder.slice_by_size(x=x, begin=[0, 0], size=[1, w.shape[1]]) for w in matrices]
        return [Builder.linear(x=part, weight=w) for part, w in zip(parts, matrices, strict=True)]

    target = ct.target.macOS15
    program = Builder.program([row], opset_version=target)(layers)
    model = ct.convert(program, minimum_deployment_target=target, skip_model_load=True)
    how = coreml.OpPalettizerConfig(nbits=4, granularity="per_grouped_channel", group_size=16)
    start, work = time.perf_counter(), time.process_time()
    coreml.palettize_weights(model, coreml.OptimizationConfig(how))
    Path(path).write_text(json.dumps([time.perf_counter() - start, time.process_time() - work]))


def main() -> None:
    job, checkpoint, output = sys.argv[1:]
    tensors = read_bf16(Path(checkpoint, "model.safetensors"))
    if job == "gguf":
        write_gguf(json.loads(Path(checkpoint, "config.json").read_text()), tensors, output)
    else:
        palettize(tensors, output)


if __name__ == "__main__":
    main()
