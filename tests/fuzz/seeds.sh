#!/usr/bin/env bash
# seeds.sh MLXRUN FOLDER: fills the folder with valid files of every format, for the fuzzers to start from.
set -eu
mlxrun=$1 seeds=$2 tests=$(dirname "$0")/..
mkdir -p "$seeds"
cp "$tests"/golden/*.mlxg "$tests"/formats/*.{mlxfn,gguf,npz} "$seeds"
cp "$tests"/onnx/*.onnx "$tests"/onnx/layout/*/*.pb "$seeds" --backup=numbered
unzip -qo "$tests/formats/forms.npz" -d "$seeds"

# A short program is mutated to more effect than a long one.
for program in "$tests"/language/*.mlxg; do
  awk -v RS= -v prefix="$seeds/$(basename "$program")" '{ print > (prefix NR) }' "$program"
done
for graph in "$tests"/golden/*.mlxg; do
  grep -q custom_function "$graph" && continue # which has no form in JSON
  "$mlxrun" "$graph" --export-json "$seeds/$(basename "$graph").json"
done
cp "$tests/golden/json_format.json" "$tests"/golden/*.expected.json "$seeds"

echo 'output("a", mx.arange(6.0).reshape(2, 3)); output("b", [True, False])' |
  "$mlxrun" - -o "a=$seeds/a.npy" -o "$seeds/both.npz" -o "$seeds/both.safetensors" -o "$seeds/both.json"
