#!/bin/sh
# Installs the dependencies, builds into build/ and runs the tests. Arguments go to ctest.
set -eu
cd "$(dirname "$0")/.."
jobs=$(getconf _NPROCESSORS_ONLN)

scripts/install-dependencies.sh
cmake -S . -B build
cmake --build build --parallel "$jobs"
ctest --test-dir build --parallel "$jobs" --output-on-failure "$@"
