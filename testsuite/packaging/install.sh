#!/usr/bin/env bash
# install.sh BUILD: what `cmake --install` gives, after the tree has been moved elsewhere.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
need make ninja nm readelf

cmake --install "$1" --prefix "$work/first"
prefix="$work/moved here"
mv "$work/first" "$prefix"

for program in anecc anerun anedump anecc-hardware-check; do
    "$prefix/bin/$program" --version
    # Each option in the help is in the man page.
    page=$(sed 's/\\-/-/g' "$prefix/share/man/man1/$program.1")
    for option in $("$prefix/bin/$program" --help | grep -oE -- '--[a-z][a-z-]*'); do
        grep -qF -- "$option" <<<"$page" || fail "$program.1 lacks $option"
    done
done

# A library exports what its header declares, and nothing else.
for name in anecc ane_rt; do
    library=$(find "$prefix" -name "lib$name.so")
    readelf -d "$library" | grep "SONAME.*\[lib$name\.so\.[0-9]*\]"
    diff <(nm -D --defined-only "$library" | awk '{print $3}' | sort) \
        <(sed -nE 's/^ANE(CC)?_API [^(]*[ *]([a-z0-9_]+)\(.*/\2/p' "$prefix/include/$name.h" | sort)
done
! readelf -d "$(find "$prefix" -name libane_rt.so)" | grep -E 'yaml|jansson|protobuf|anecc' ||
    fail "the runtime links a part of the compiler"
! find "$prefix" -type f \( -name '*.cmake' -o -name '*.pc' \) -exec grep -lF "$source_dir" {} + ||
    fail "an installed file names the checkout"

check_pkg_config "$prefix"
check_project Ninja "find_package(anecc 0.1 REQUIRED)" -DCMAKE_PREFIX_PATH="$prefix"
check_project "Unix Makefiles" "find_package(anecc REQUIRED)" -DCMAKE_PREFIX_PATH="$prefix"

# A model in a subfolder with a space, as a package, which is a folder that must also be cleaned.
write_model "$work/nested/sub folder"
printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(nested NONE)' \
    'find_package(anecc REQUIRED)' 'add_subdirectory("sub folder")' >"$work/nested/CMakeLists.txt"
echo 'anecc_add_model(net SOURCE model.yaml OUTPUT net.mlpackage)' \
    >"$work/nested/sub folder/CMakeLists.txt"
for generator in Ninja "Unix Makefiles"; do
    build="$work/nested/$generator"
    cmake -S "$work/nested" -B "$build" -G "$generator" -DCMAKE_PREFIX_PATH="$prefix"
    check_incremental "$work/nested/sub folder" "$build/sub folder/net.mlpackage/Manifest.json" \
        cmake --build "$build"
    cmake --build "$build" --target clean
    test ! -e "$build/sub folder/net.mlpackage"
done

# A decoder that a YAML file names, cut into packages whose names the build does not know.
write_model "$work/cut"
echo 'checkpoint: my weights' >"$work/cut/model.yaml"
echo '{}' >"$work/cut/my weights/config.json"
printf '%s\n' 'h = linear(linear(embedding(random([9, 32], 1)), up), down)' \
    'output y = linear(linear(h, random([80000, 8], 2)), random([9, 80000], 3))' >"$work/cut/own.ang"
printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(cut NONE)' \
    'find_package(anecc REQUIRED)' 'anecc_add_model(net SOURCE model.yaml FAMILY own.ang' \
    'OUTPUT net.mlpackage OPTIONS --package-size 2)' >"$work/cut/CMakeLists.txt"
cmake -S "$work/cut" -B "$work/cut/build" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
check_incremental "$work/cut" "$work/cut/build/net-2of2.mlpackage/Manifest.json" \
    cmake --build "$work/cut/build"

cmake -S "$source_dir/examples/cmake" -B "$work/example" -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$work/example"
test -s "$work/example/mlp.html"

mkdir "$work/make"
cp "$source_dir/examples/make/Makefile" "$work/make"
for folder in "plain model" 'model[v2]' 'odd #1: 50% = a;b [x] (y) *?|'; do
    write_model "$work/$folder"
    rm -f "$work"/make/model.*
    check_incremental "$work/$folder" "$work/make/model.hwx" \
        make -C "$work/make" ANECC="$prefix/bin/anecc" MODEL="$work/$folder/model.yaml"
done
# The depfile still names files that are now gone.
rm -r "${work:?}/$folder"
make -C "$work/make" ANECC="$prefix/bin/anecc" MODEL="$work/plain model/model.yaml"
