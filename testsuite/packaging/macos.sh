#!/usr/bin/env bash
# macos.sh BUILD FOLDER ZIG: links every program, library and test for aarch64-macos in FOLDER, with zig's
# C compiler. Nothing is run. Each library that BUILD found is replaced by a stub with the headers
# and symbols of its Debian package.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
need dpkg-query nm ninja
mkdir -p "$2"
native=$(cd "$1" && pwd) build=$(cd "$2" && pwd) zig=$3
stubs=$build/stubs
mkdir -p "$stubs"/{bin,include,lib/pkgconfig}

for tool in "cc -target aarch64-macos" ar ranlib; do
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig" "$tool" >"$stubs/bin/${tool%% *}"
done
chmod +x "$stubs"/bin/*

# stub_library NAME: with the symbols on standard input.
stub_library() {
    sort -u | sed 's/.*/char &;/' >"$work/stub.c"
    "$stubs/bin/cc" -shared -w -fno-builtin "$work/stub.c" -o "$stubs/lib/lib$1.dylib"
}

# macOS has this one itself, and zig has its header.
printf '%s\n' iconv iconv_open iconv_close | stub_library iconv

# stub MODULE: of pkg-config.
stub() {
    local package library libraries=""
    package=$(dpkg-query -S "*/pkgconfig/$1.pc" | sed -n '1s/[:,].*//p'):$(dpkg --print-architecture)
    dpkg-query -L "$package" | sed -n 's|^/usr/include/\(.*\.h\)$|\1|p' |
        (cd /usr/include && xargs cp -p --parents -t "$stubs/include")
    for library in $(pkg-config --libs-only-l "$1"); do
        nm -D --defined-only --without-symbol-versions \
            "$(cc -print-file-name="lib${library#-l}.so")" |
            awk '$2 != "A" { print $3 }' | stub_library "${library#-l}"
        libraries+=" $library"
    done
    printf '%s\n' "Name: $1" "Description: a stub" "Version: $(pkg-config --modversion "$1")" \
        "Cflags: -I${stubs// /\\ }/include" "Libs: -L${stubs// /\\ }/lib$libraries" \
        >"$stubs/lib/pkgconfig/$1.pc"
}

while read -r module; do
    stub "$module"
done < <(sed -n 's/^[A-Z0-9_]*_MODULE_NAME:INTERNAL=//p' "$native/CMakeCache.txt")

PKG_CONFIG_LIBDIR=$stubs/lib/pkgconfig cmake -S "$source_dir" -B "$build" -G Ninja \
    -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_C_COMPILER="$stubs/bin/cc" \
    -DCMAKE_AR="$stubs/bin/ar" -DCMAKE_RANLIB="$stubs/bin/ranlib" -DCMAKE_INSTALL_NAME_TOOL=false \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="-O0 -g0 -fno-sanitize=undefined" \
    -DCMAKE_PREFIX_PATH="$stubs" -DIconv_INCLUDE_DIR="$stubs/include" \
    -DANECC_EXECUTABLE="$native/bin/anecc" -DANECC_WERROR=ON
cmake --build "$build" -- -k 0

for file in bin/{anecc,anerun,anedump} driver/libanecc.dylib runtime/libane_rt.dylib; do
    # The magic number of a 64-bit Mach-O file, and the processor type of arm64.
    [ "$(od -An -N8 -tx1 "$build/$file" | tr -d ' ')" = cffaedfe0c000001 ] ||
        fail "$file is not for aarch64-macos"
done
