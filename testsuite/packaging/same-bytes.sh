#!/usr/bin/env bash
# same-bytes.sh BIN OTHER_BIN [RUNNER...]: two builds, the second perhaps for another processor
# and started through RUNNER, write the same files and compute the same results.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
ours=$1 theirs=$2 runner=("${@:3}")

# compare MODEL [OPTION...]
compare() {
    for target in m1 m2 m3 m4; do
        "$ours/anecc" -q "$@" --target $target -o "$work/ours.hwx"
        "${runner[@]}" "$theirs/anecc" -q "$@" --target $target -o "$work/theirs.hwx" -j 3
        cmp "$work/ours.hwx" "$work/theirs.hwx"
        echo "same bytes for $target: ${*##*/}"
    done
    "$ours/anecc" -q "$@" -o "$work/ours.mlpackage"
    "${runner[@]}" "$theirs/anecc" -q "$@" -o "$work/theirs.mlpackage" -j 3
    diff -r "$work/ours.mlpackage" "$work/theirs.mlpackage"
}

# layer OPERATION INPUT_SHAPE WEIGHT_SHAPE: from each type of weights.
layer() {
    write_input "$work/x.npy" "$2"
    for type in F16:2 BF16:2 F32:4; do
        local model=$work/$1-$3-${type%:*}.yaml
        write_tensor "$work/w.safetensors" w "${type%:*}" "${type#*:}" "$3"
        cat >"$model" <<END
weights: w.safetensors
inputs: {x: [$2]}
nodes: [{name: h, op: $1, inputs: [x, w]}, {name: y, op: gelu, inputs: [h]}]
outputs: [y]
END
        compare "$model"
    done
    local run=("$work/ours.hwx" --device emulator --input "$work/x.npy" --output)
    for form in none int8 lut4; do
        compare "$model" --quantize $form
        "$ours/anerun" "${run[@]}" "$work/ours.npy"
        "${runner[@]}" "$theirs/anerun" "${run[@]}" "$work/theirs.npy"
        cmp "$work/ours.npy" "$work/theirs.npy"
    done
}

layer linear 1,512 1024,512
layer linear 5,131 257,131
layer conv2d 1,19,9,11 67,19,3,3
cat >"$work/decoder.ang" <<END
h = embedding(random([100, 64], 1))
for window in [0, 5] {
    x = rms_norm(h, random([64], 2))
    q = rope(reshape(linear(x, random([64, 64], 3)), [4, 16]))
    k = rope(rms_norm(reshape(linear(x, random([32, 64], 4)), [2, 16])))
    v = reshape(linear(x, random([32, 64], 5), random([32], 6)), [2, 16])
    seen = reshape(cached_attention(q, k, v, window=window), [1, 64])
    h = layer_norm(h + linear(seen, random([64, 64], 7)))
    gated = silu(linear(h, random([96, 64], 8))) * linear(h, random([96, 64], 9))
    h = h + linear(gated, random([64, 96], 10))
}
output logits = linear(rms_norm(h), random([100, 64], 11))
END
compare "$work/decoder.ang" --context 40
compare "$work/decoder.ang" --context 40 --quantize lut4
for model in "$source_dir"/testsuite/fuzz/seeds/{yaml/*.yaml,ang/*.ang} "$source_dir/examples/mlp.yaml"; do
    compare "$model"
done
