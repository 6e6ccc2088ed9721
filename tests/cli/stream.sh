# --stream.
. "$(dirname "$0")/lib.sh"
cat >sum.mlxg <<'END'
x = input("x", mx.int32, ["T"])
total = input("total", mx.int32, [], data=0) + x.sum() * input("gain", mx.int32, [], data=1)
output("next.total", total)
output("so_far", total)
output("length", input("length", mx.int32, [], data=x.size))
END
values() { jq -c ".outputs.$1.data" "$STDOUT" | xargs; }
lines() { printf '%s\n' "$@"; }

for device in cpu $(! has_gpu || echo cuda); do
  [ $device = cpu ] || [ -z "$TEST_GPU_ENV" ] || export $TEST_GPU_ENV
  export MLXRUN_DEVICE=$device

  check "the state lasts over all shapes, and another input holds for its line, on $device"
  lines '{"x": [1, 2]}' '{"x": [10]}' '' '{"gain": 100, "x": [1, 2]}' '{"x": [1000, 0]}' '{"total": 5, "x": [1]}' '{"x": [1]}' |
    run sum.mlxg --stream
  equal "$(values so_far)" "3 13 313 1313 6 7"
  equal "$(values length)" "2 1 2 2 1 1"
  stdout_lacks next.

  check "each line gives what a run of its own does, on $device"
  cat >model.mlxg <<'END'
x, w = input("x", mx.float32, [None, 2]), input("w", mx.float32, [2, 3], normal=1.0)
output("y", mx.tanh(x @ w) * state("first", x.sum() + w.sum()))
END
  lines '{"x": [[1, 2]]}' '{"x": [[0, 1], [1, 1]]}' '{"x": [[2, 1]]}' | run model.mlxg --stream
  cp "$STDOUT" streamed
  for x in '[[1, 2]]' '[[0, 1], [1, 1]]' '[[2, 1]]'; do "$MLXRUN" model.mlxg -i "x=$x" --format json; done >alone 2>"$STDERR"
  same_files streamed alone
done
unset MLXRUN_DEVICE

check "an answer comes before the next request is sent"
coproc SERVER { "$MLXRUN" sum.mlxg --stream; }
for x in 1 2; do
  echo "{\"x\": [$x]}" >&"${SERVER[1]}"
  read -r -t 60 answer <&"${SERVER[0]}"
done
equal "$(jq .outputs.so_far.data <<<"$answer")" 3
exec {SERVER[1]}>&-

check "a shape compiles once, and the cache is bounded"
{ echo 'print("built")'; cat sum.mlxg; } >noisy.mlxg
requests() { jq -nc "$1 | {x: [range(.) | 1]}"; }
requests 'range(50) | . % 5' | run noisy.mlxg --stream
equal "$(grep -c built "$STDERR")" 5
requests 'range(300), 299, 1' | run noisy.mlxg --stream
equal "$(grep -c built "$STDERR")" 301
equal "$(jq -s 'last.outputs.so_far.data' "$STDOUT")" $((299 * 300 / 2 + 300))

check "random draws go on from line to line"
echo 'output("r", mx.random.randint(0, 10**9, []) + input("x", mx.int32, [None], data=[0]).sum())' >random.mlxg
run random.mlxg --steps 3 --format json
cp "$STDOUT" stepped
lines '{}' '{"x": [0, 0]}' '{}' | run random.mlxg --stream
same_files "$STDOUT" stepped

check "a series of safetensors, or of results, does as well"
echo 'output("x", mx.arange(param("n"))); output("other", 1)' >source.mlxg
for format in safetensors json; do
  for n in 3 50000 0 4; do "$MLXRUN" source.mlxg --set n=$n --format $format; done >series.$format
  run sum.mlxg --stream <series.$format
  equal "$(values so_far)" "3 1249975003 1249975003 1249975009"
done
head -c -4 series.safetensors | refuses "file 4 of standard input: the file is truncated" sum.mlxg --stream

check "a bad line is an error that gives its number, and the state so far is kept"
for line in '{"x": [1, }' '[1]' '{"y": [1]}' '{"x": [1.5]}' '{"x": [[1], [2, 3]]}' '{"x": "a"}' '{"x": [1], "gian": 2}'; do
  rm -f state.json
  lines '{"x": [7]}' '' "$line" '{"x": [1]}' | refuses "line 3 of standard input" sum.mlxg --stream -o state.json
  equal "$(values so_far) $(jq '.outputs["next.total"].data' state.json)" "7 7"
done
lines '{"x": [1]}' | run sum.mlxg --stream -i state.json -o next.total=next.npy
equal "$(values so_far)" 8
echo 'output("next.s", input("s", mx.int32, ["T"], data=0) + input("x", mx.int32, ["T"]))' >grows.mlxg
lines '{"x": [1]}' '{"x": [1, 2]}' | refuses "the state 's' is int32[1], and cannot become int32[2]" grows.mlxg --stream
refuses "--bench does not go with --stream" sum.mlxg --stream --bench
refuses "can be read only once" - --stream

check "every shape finds each constant's own packed weights"
cat >packed.mlxg <<'EOF'
x = input("x", mx.float32, ["T"])[:, None] + mx.zeros([64])
sums = [x @ mx.array([i % 3 * k for i in range(64 * 96)], mx.float32).reshape(64, 96) for k in [1, 5]]
output("y", mx.concatenate(sums, 1).astype(mx.int32).sum())
EOF
jq -nc '(20, 30, 20) | {x: [range(.) | 1]}' | run packed.mlxg --stream
equal "$(values y)" "$((20 * 6144 * 6)) $((30 * 6144 * 6)) $((20 * 6144 * 6))"

# The sanitizer holds on to freed memory.
if ! grep -q __asan_init "$MLXRUN"; then
  check "neither requests nor shapes add up in memory, and the weights are there once"
  { echo 'output("w", input("w", mx.int32, [2**22], uniform=[0, 9])[input("x", mx.int32, ["T"]).sum()])'; } >heavy.mlxg
  (ulimit -d 100000 && requests 'range(400), (range(100000) | 1)' | run heavy.mlxg --stream --threads 1)
  equal "$(wc -l <"$STDOUT")" 100400
fi
