#!/usr/bin/env bash
# A project that takes anecc from a git URL with FetchContent compiles and runs a model.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
need git make

# A repository of the files as they stand, committed or not.
repository=$work/anecc.git
git init -q --bare "$repository"
snapshot() { git --git-dir "$repository" --work-tree "$source_dir" "$@"; }
snapshot add -A
snapshot -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
    commit -q --no-verify -m snapshot

export CMAKE_BUILD_TYPE=None # not optimised, which builds three times as fast
check_project "${ANECC_TEST_GENERATOR:-Unix Makefiles}" "include(FetchContent)
FetchContent_Declare(anecc GIT_REPOSITORY \"file://$repository\" GIT_TAG $(snapshot rev-parse HEAD))
FetchContent_MakeAvailable(anecc)"
