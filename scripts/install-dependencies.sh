#!/bin/sh
# Installs what building and testing anecc needs, on Debian, Ubuntu, Fedora, or macOS with Homebrew.
# Does nothing, and asks for no password, if it is all there.
set -eu

is_complete() {
    for program in cc make cmake ninja flex bison pkg-config git; do
        command -v "$program" >/dev/null || return 1
    done
    command -v protoc-c >/dev/null || command -v protoc-gen-c >/dev/null || return 1
    pkg-config --exists yaml-0.1 jansson libxxhash cmocka libmd libprotobuf-c || return 1
    if command -v dpkg >/dev/null; then # for the .deb
        command -v dpkg-shlibdeps >/dev/null && command -v file >/dev/null || return 1
    fi
    printf '#include <stdio.h>\n' | cc -E - >/dev/null 2>&1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Apple's own bison would pass for one, but is too old. CMake finds those that are off the path.
install_with_homebrew() {
    command -v brew >/dev/null || {
        echo "$0: on macOS this needs Homebrew, which also installs Apple's compiler." >&2
        exit 1
    }
    brew list --formula --versions "$@" >/dev/null || brew install --formula "$@"
}

if [ "$(uname -s)" = Darwin ]; then
    install_with_homebrew cmake ninja flex bison pkgconf libyaml jansson xxhash cmocka libmd \
        protobuf-c
elif is_complete; then
    exit 0
elif command -v apt-get >/dev/null; then
    as_root apt-get update -q
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends \
        gcc libc6-dev make cmake ninja-build flex bison pkg-config git dpkg-dev file \
        libyaml-dev libjansson-dev libcmocka-dev libmd-dev libprotobuf-c-dev protobuf-c-compiler \
        libxxhash-dev
elif command -v dnf >/dev/null; then
    as_root dnf install -y \
        gcc make cmake ninja-build flex bison pkgconf-pkg-config git-core diffutils findutils \
        libyaml-devel jansson-devel libcmocka-devel libmd-devel protobuf-c-devel \
        protobuf-c-compiler xxhash-devel
else
    echo "$0: found neither apt-get nor dnf. Install a C compiler, Make, CMake, Ninja, flex," \
        "bison, pkg-config, git, libyaml, Jansson, xxHash, cmocka, libmd and protobuf-c." >&2
    exit 1
fi
