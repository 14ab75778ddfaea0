#!/usr/bin/env bash
# manual.sh BIN: the manual's links lead somewhere, and the worked example shows what the programs
# print.
set -euo pipefail
PATH=$1:$PATH
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0

anchors() {
    sed -n 's/^#\{1,\} //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

while read -r page; do
    while IFS='#' read -r path anchor; do
        target=$(dirname "$page")/${path:-$(basename "$page")}
        if [ ! -e "$target" ] || { [ -n "$anchor" ] && ! grep -qxe "$anchor" <(anchors "$target"); }; then
            echo "$page: the link to $path${anchor:+#}$anchor leads nowhere"
            status=1
        fi
    done < <(grep -o '\]([^):]*)' "$page" | sed 's/^](//; s/)$//')
done < <(find "$source_dir/README.md" "$source_dir/docs" -name '*.md')

# A listing is a command after "$ ", then lines of its output, with "..." for those left out.
cd "$work"
ln -s "$source_dir/examples" .
output=
while IFS= read -r line; do
    case $line in
    '    $ '*) output=$(sh -c "${line#*$ }") ;;
    '') output= ;;
    '    ...') ;;
    *)
        if [ -n "$output" ] && ! grep -qxFe "${line#    }" <<<"$output"; then
            echo "example.md shows a line that is not printed: $line"
            status=1
        fi
        ;;
    esac
done <"$source_dir/docs/internals/example.md"
exit $status
