#!/usr/bin/env bash
# make-seeds.sh ANECC FOLDER: fills FOLDER/TARGET for each fuzz target, with the text in seeds/ and
# with binary files made here.
set -euo pipefail
anecc=$1 out=$2 here=$(dirname "$0")
mkdir -p "$out"/{hwx,npy,safetensors}
cp -R "$here"/seeds/. "$out"

byte() { printf '%b' "\\0$(printf %o "$1")"; }
filler() { printf '%*s' "$1" '' | tr ' ' '8'; } # 0x38 bytes are a modest number in every float type

# npy NAME DESCR FORTRAN_ORDER SHAPE DATA_BYTES
npy() {
    local header="{'descr': '$2', 'fortran_order': $3, 'shape': $4, }"$'\n'
    { printf '\223NUMPY\1\0'; byte ${#header}; byte 0; printf %s "$header"; filler "$5"; } \
        >"$out/npy/$1.npy"
}
npy half '<f2' False '(2, 3)' 12
npy big-endian '>f4' True '(2, 1, 3)' 24
npy double '<f8' False '()' 8
npy integer '<i8' True '(2, 2)' 32
npy bool '|b1' False '(5,)' 5

# safetensors DTYPE ELEMENT_BYTES
safetensors() {
    local header='{"__metadata__":{"format":"pt"},'
    header+="\"w\":{\"dtype\":\"$1\",\"shape\":[3,4],\"data_offsets\":[0,$((12 * $2))]},"
    header+="\"b\":{\"dtype\":\"$1\",\"shape\":[3],\"data_offsets\":[$((12 * $2)),$((15 * $2))]}}"
    { byte ${#header}; printf '\0\0\0\0\0\0\0%s' "$header"; filler $((15 * $2)); } \
        >"$out/safetensors/$1.safetensors"
}
safetensors F16 2
safetensors BF16 2
safetensors F32 4
safetensors I8 1

for model in "$here"/seeds/yaml/*.yaml; do
    for target in m1 m2 m3 m4; do
        "$anecc" -q "$model" --target $target -o "$out/hwx/$(basename "$model" .yaml)-$target.hwx"
    done
done
