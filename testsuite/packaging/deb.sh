#!/usr/bin/env bash
# deb.sh BUILD: the Debian package, unpacked in a folder of its own, compiles and runs a model.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
need dpkg-deb dpkg-shlibdeps file ninja

(cd "$work" && cpack --config "$1/CPackConfig.cmake")
for library in libc6 libyaml libjansson; do
    dpkg-deb --field "$work"/anecc_*.deb Depends | grep "$library"
done
dpkg-deb --extract "$work"/anecc_*.deb "$work/root"
check_pkg_config "$work/root/usr"
check_project Ninja "find_package(anecc REQUIRED)" -DCMAKE_PREFIX_PATH="$work/root/usr"
