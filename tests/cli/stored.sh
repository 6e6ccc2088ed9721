# What each version of the formats stored still opens, and means the same.
. "$(dirname "$0")/lib.sh"

# The path and type of every value in a JSON file, whatever its place in a list.
keys() { jq -r 'paths as $p | "\($p | map(strings) | join(".")) \(getpath($p) | type)"' "$1" | sort -u; }

for stored in "$ROOT"/tests/stored/version-*; do
  version=$(basename "$stored")

  check "$version: both forms of the graph give the stored outputs, in every format"
  for graph in graph.mlxg graph.json; do
    for outputs in outputs.safetensors outputs.json; do
      run "$stored/$graph" -i "$stored/inputs.safetensors" --expect "$stored/$outputs"
    done
    run "$stored/$graph" --expect "gradient=$stored/gradient.npy"
  done

  check "$version: an npz file holds them too, with bfloat16 widened"
  run "$stored/graph.mlxg" --expect "$stored/outputs.npz"

  check "$version: other inputs do not"
  exits 1 "$stored/graph.mlxg" --seed 1 --expect "$stored/outputs.safetensors"

  check "$version: the report is a baseline, and a new one has all its keys"
  run "$stored/graph.mlxg" --bench 3 --profile --baseline "$stored/report.json" --max-regression 1e9 --report new.json
  stderr_has "against the baseline's"
  equal "$(comm -23 <(keys "$stored/report.json") <(keys new.json))" ""
done

for stored in "$ROOT"/tests/stored/checkpoint-*; do
  check "$(basename "$stored"): the job goes on to the stored end"
  cp "$stored/step-3.safetensors" job.safetensors
  run "$stored/graph.mlxg" --seed 7 --steps 8 --checkpoint job.safetensors --expect "$stored/step-8.json"
  stderr_has "resuming after step 3"
done
