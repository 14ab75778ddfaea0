#!/bin/sh
# Installs the dependencies, builds into build/, compiles examples/mlp.yaml for an M3, and runs it
# on the emulator.
set -eu
cd "$(dirname "$0")/.."

scripts/install-dependencies.sh
cmake -S . -B build
cmake --build build --parallel "$(getconf _NPROCESSORS_ONLN)" --target anecc anerun anedump

set -x
build/bin/anecc examples/mlp.yaml --target m3 -o build/mlp.hwx --report build/mlp.html
build/bin/anerun build/mlp.hwx --device emulator --input examples/mlp-input.npy --output build/y.npy
