#!/usr/bin/env bash
# fuzz.sh [SECONDS [TARGET...]]: builds the libFuzzer targets with ASan and UBSan in build-fuzz/
# and runs each for SECONDS (600) in turn. The corpus is kept there between runs, and so is any
# input that fails, under findings/. Needs clang and its runtime libraries.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-600}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(yaml ang config safetensors npy onnx hwx)
build="build-fuzz"
fuzz=$build/testsuite/fuzz

cmake -S . -B $build -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Sanitize \
    -DANECC_SANITIZE=address,undefined -DANECC_FUZZ=ON
cmake --build $build --target fuzzers
testsuite/fuzz/make-seeds.sh $build/bin/anecc $fuzz/seeds
mkdir -p $build/findings

for target in "${targets[@]}"; do
    mkdir -p "$build/corpus/$target"
    log=$build/$target.log
    if ! "$fuzz/fuzz_$target" "$build/corpus/$target" "$fuzz/seeds/$target" \
        -max_total_time="$seconds" -timeout=60 -rss_limit_mb=2048 \
        -artifact_prefix="$build/findings/$target-" 2>"$log"; then
        tail -n 60 "$log"
        exit 1
    fi
    echo "$target: $(tail -n 1 "$log")"
done
