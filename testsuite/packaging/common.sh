# shellcheck shell=bash
# What the packaging tests share: a private folder with a space in its name, a sharded model, and
# the checks that any project which compiles that model must pass.
set -euo pipefail
export LC_ALL=C
source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/anecc test-XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'echo "FAILED: ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# need PROGRAM...
need() {
    for program in "$@"; do
        command -v "$program" >/dev/null && continue
        echo "SKIPPED: needs $program"
        [ -z "${ANECC_REQUIRE_ALL:-}" ] || exit 1
        exit 77
    done
}

# noise BYTES: the same on each call. With bit 6 of every byte clear they are numbers below 2 in
# any float type, denormals among them.
noise() {
    { seq 1 100000000 | gzip -1 -n | tr '\100-\177\300-\377' '\000-\077\200-\277' || :; } |
        head -c "$1"
}

byte() {
    printf '%b' "\\0$(printf %o "$1")"
}

# write_tensor FILE NAME DTYPE ELEMENT_BYTES SHAPE
write_tensor() {
    local bytes=$((${5//,/*} * $4))
    local header="{\"$2\":{\"dtype\":\"$3\",\"shape\":[$5],\"data_offsets\":[0,$bytes]}}"
    { byte ${#header}; printf '\0\0\0\0\0\0\0%s' "$header"; noise $bytes; } >"$1"
}

# write_input FILE SHAPE
write_input() {
    local header="{'descr': '<f2', 'fortran_order': False, 'shape': ($2), }"$'\n'
    { printf '\223NUMPY\1\0'; byte ${#header}; printf '\0%s' "$header"; noise $((${2//,/*} * 2)); } >"$1"
}

# write_model FOLDER: model.yaml, with its weights in two shards, and x.npy.
write_model() {
    mkdir -p "$1/my weights"
    write_tensor "$1/my weights/shard 1.safetensors" up BF16 2 48,32
    write_tensor "$1/my weights/shard 2.safetensors" down F32 4 8,48
    write_input "$1/x.npy" 1,32
    echo '{"weight_map": {"up": "shard 1.safetensors", "down": "shard 2.safetensors"}}' \
        >"$1/my weights/model.safetensors.index.json"
    cat >"$1/model.yaml" <<END
weights: my weights/model.safetensors.index.json
inputs: {x: [1, 32]}
nodes:
  - {name: u, op: linear, inputs: [x, up]}
  - {name: r, op: relu, inputs: [u]}
  - {name: y, op: linear, inputs: [r, down]}
outputs: [y]
END
}

# Every compile renames a new file into place.
identity() {
    ls -i "$1"
}

# check_incremental MODEL_FOLDER OUTPUT BUILD_COMMAND...
check_incremental() {
    local model=$1 output=$2 before
    shift 2
    "$@"
    before=$(identity "$output")
    touch "$model/unrelated.txt" "$model/my weights/unrelated.txt"
    "$@"
    [ "$(identity "$output")" = "$before" ] || fail "a second build compiled again: $*"
    for file in "my weights/shard 2.safetensors" model.yaml; do
        until [ "$model/$file" -nt "$output" ]; do touch "$model/$file"; done
        "$@"
        [ "$(identity "$output")" != "$before" ] || fail "touching $file did not rebuild: $*"
        before=$(identity "$output")
    done
    "$@"
    [ "$(identity "$output")" = "$before" ] || fail "a build after a rebuild compiled again: $*"
}

# check_project GENERATOR HOW_TO_GET_ANECC [CMAKE_OPTION...]
check_project() {
    local project="$work/project for $1"
    local build="$project/out dir"
    write_model "$project"
    cat >"$project/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.20)
project(user C)
$2
enable_testing()
anecc_add_model(net SOURCE model.yaml TARGET m3 REPORT net.json OPTIONS -q)
anecc_add_golden_test(pinned MODEL net GOLDEN net.golden)
add_test(NAME anerun COMMAND anecc::anerun net.hwx --device emulator
         --input "$project/x.npy" --output y.npy)
add_executable(run "$source_dir/examples/run_model.c")
target_link_libraries(run PRIVATE anecc::ane_rt)
add_executable(compile "$source_dir/examples/compile.c")
target_link_libraries(compile PRIVATE anecc::libanecc)
add_test(NAME libraries COMMAND sh -c "./compile ../model.yaml own.hwx m3 && cmp own.hwx net.hwx && ./run net.hwx x y")
END
    cmake -S "$project" -B "$build" -G "$1" "${@:3}"
    check_incremental "$project" "$build/net.hwx" cmake --build "$build" --parallel 2
    grep -q '"m3"' "$build/net.json"

    ! ctest --test-dir "$build" -R pinned || fail "a golden test passed without its file"
    cmake --build "$build" --target bless-pinned
    ctest --test-dir "$build" --output-on-failure
    sed -i.old 's/op: relu/op: tanh/' "$project/model.yaml"
    cmake --build "$build"
    ! ctest --test-dir "$build" -R pinned || fail "a golden test passed on other descriptors"
}

# check_pkg_config PREFIX
check_pkg_config() {
    local pc flags
    pc=$(dirname "$(find "$1" -name ane_rt.pc)")
    write_model "$work/c"
    for pair in compile:anecc run_model:ane_rt; do
        # shellcheck disable=SC2162 # pkg-config writes a space in a path with a backslash
        read -a flags < <(PKG_CONFIG_PATH=$pc pkg-config --cflags --libs "${pair#*:}")
        cc -std=c99 -Wall -Wextra -Werror -pedantic "$source_dir/examples/${pair%:*}.c" \
            "${flags[@]}" -Wl,-rpath,"$pc/.." -o "$work/c/${pair%:*}"
    done
    "$work/c/compile" "$work/c/model.yaml" "$work/c/model.hwx" m3
    "$work/c/run_model" "$work/c/model.hwx" x y
}
