#!/usr/bin/env bash
# check.sh CHECK [CC [FLAG...]]: holds the source to the floor plan of docs/internals/design.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Each folder, and the others that it may include.
declare_plan() {
    cat <<END
support
hw support
container support hw
ir support
frontend support ir
passes support ir hw
codegen support ir hw container
runtime support hw container
driver support hw container ir frontend passes codegen runtime
END
}

# Within those: a path, then the paths that nothing below it may include.
declare_walls() {
    cat <<END
codegen/tile/ ir/graph.h codegen/select/ codegen/schedule/
codegen/schedule/ ir/ codegen/select/
codegen/select/ codegen/schedule/
END
}

sources() {
    # shellcheck disable=SC2046 # the folders' names are single words
    find $(declare_plan | cut -d ' ' -f 1) -name '*.[chly]' | sort
}

# "FILE HEADER" for each of our own headers that a file includes.
includes() {
    sources | xargs grep -H '^#include "[a-z_]*/' | sed 's/:#include "/ /; s/".*//'
}

# Fails, with a heading, if there is any input.
expect_none() {
    local found
    found=$(cat)
    [ -z "$found" ] || { printf '%s:\n%s\n' "$1" "$found"; false; }
}

check_includes() {
    includes | awk -v plan="$(declare_plan | tr '\n' ';')" -v walls="$(declare_walls | tr '\n' ';')" '
        BEGIN {
            for (row = split(plan, rows, ";"); row; row--)
                for (i = split(rows[row], words, " "); i; i--)
                    allowed[words[1], words[i]]
            wall_count = split(walls, wall, ";")
        }
        {
            split($1, from, "/")
            split($2, to, "/")
            if (!((from[1], to[1]) in allowed))
                print
            for (row = 1; row <= wall_count; row++)
                for (i = split(wall[row], words, " "); i > 1; i--)
                    if (index($1, words[1]) == 1 && index($2, words[i]) == 1)
                        print
        }' | expect_none "These includes are not in the floor plan"
}

# A file and its header count as one.
check_circles() {
    includes | sed -E 's/\.[chly]( |$)/\1/g' | { tsort 2>&1 >/dev/null || true; } |
        expect_none "These files include each other in a circle"
}

# A generation is named as h13 or H13 anywhere, and as "m1" in a string. A comment may speak of
# the M1 that somebody measured, or whose driver it is.
check_generations() {
    sources | grep -Ev '^hw/(h[0-9]+/|chips\.c)' |
        { xargs grep -EnH '(^|[^A-Za-z0-9])[Hh]1[3-9]([^0-9]|$)|"[Mm][1-9]"' || true; } |
        expect_none "Only hw/chips.c and a chip's own folder may name a generation"
}

# If all of them can stand together in either order, any two can; and each needs no other first.
check_headers() {
    local order header
    for order in sort "sort -r"; do
        sources | grep '\.h$' | $order | sed 's/.*/#include "&"/' | "$@" -fsyntax-only -xc -
    done
    for header in $(sources | grep '\.h$'); do
        echo "#include \"$header\"" | "$@" -fsyntax-only -xc -
    done
}

"check_$1" "${@:2}"
