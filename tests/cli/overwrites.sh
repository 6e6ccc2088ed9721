# No option loses a file that the run reads, or one of another kind.
. "$(dirname "$0")/lib.sh"
echo 'output("w", mx.ones([4])); output("b", mx.zeros([4]))' | run - -o model.safetensors -o w=w.npy
echo 'output("y", mx.load("model.safetensors")["w"] * 2)' >g.mlxg
echo '{"n": 2}' >config.json
# keeps FILE MESSAGE ARGUMENT...
keeps() {
  cp "$1" "$scratch/before"
  refuses "${@:2}"
  same_files "$1" "$scratch/before"
}

check "what a graph loads, by whatever path"
ln -s model.safetensors soft.safetensors
ln model.safetensors hard.safetensors
for path in model.safetensors "$PWD/./model.safetensors" soft.safetensors hard.safetensors; do
  for option in --output --save-inputs; do keeps model.safetensors "which this run reads" g.mlxg $option "$path"; done
done
keeps model.safetensors "which this run reads" g.mlxg --steps 2 --checkpoint model.safetensors
echo 'output("y", load_json("config.json")["n"])' | keeps config.json "which this run reads" - --export-json config.json
echo 'output("y", input("w", mx.float32, [4], file="w.npy") + 1)' | keeps w.npy "which this run reads" - -o w.npy
mkdir shards
cp model.safetensors shards/a.safetensors
echo 'output("y", mx.load("shards")["w"])' | keeps shards/a.safetensors "which this run reads" - -o shards/a.safetensors
cp model.safetensors out.constants.safetensors
echo 'output("y", mx.load("out.constants.safetensors")["w"])' | keeps out.constants.safetensors "reads" - --export-json out.json

check "an input, the expected file and the baseline"
echo 'output("w", input("w", mx.float32, [4]) + 1)' >plain.mlxg
keeps w.npy "which this run reads" plain.mlxg -i w=w.npy -o w.npy
keeps w.npy "which this run reads" plain.mlxg -i w=0 --expect w=w.npy -o w.npy
run g.mlxg --bench 3 --report base.json
keeps base.json "which this run reads" g.mlxg --baseline base.json --report base.json
keeps base.json "which this run reads" g.mlxg plain.mlxg -i w=0 --baseline base.json --report base.json
echo 'output("y", load_json("base.json")["version"])' >reader.mlxg
keeps base.json "which this run reads" g.mlxg reader.mlxg --report base.json

check "reports replace only an empty file or their own kind"
for pair in junit:xml report:json trace:json table:csv table:md plot:svg; do
  file=kept.${pair#*:}
  echo '{"version": 1, "outputs": []}' >$file
  keeps $file "which is not" g.mlxg --bench 3 --${pair%:*} $file
  : >$file
  run g.mlxg --bench 3 --${pair%:*} $file
  run g.mlxg --bench 3 --${pair%:*} $file
done
keeps plain.mlxg "which is not JUnit XML" --junit plain.mlxg g.mlxg

check "a saved state is given back, and may be written over itself"
printf '%s\n' 'n = input("n", mx.int32, [], data=0)' 'output("next.n", n + input("step", mx.int32, [], data=1))' \
  'output("seen", n)' >count.mlxg
run count.mlxg --steps 3 -o state.npz -o next.n=n.npy
run count.mlxg --steps 2 -i state.npz -o state.npz
run count.mlxg -i state.npz --format json
json_is .outputs.seen.data 5
run count.mlxg -i n=state.npz --format json
json_is .outputs.seen.data 5
run count.mlxg --steps 2 -i n=n.npy -o next.n=n.npy
run count.mlxg -i n=n.npy --format json
json_is .outputs.seen.data 5

check "unless something in the file would be lost"
keeps state.npz "which this run reads" count.mlxg --steps 2 -i state.npz -o seen=state.npz
run count.mlxg --save-inputs all.npz
keeps all.npz "which this run reads" count.mlxg --steps 2 -i all.npz -o all.npz
keeps all.npz "which this run reads" count.mlxg --steps 2 -i n=all.npz -o all.npz
keeps state.npz "which this run reads" count.mlxg --steps 2 -i state.npz --expect state.npz -o state.npz

check "a mapped file that is written to during a run fails it, and nothing is saved"
echo 'output("next.n", input("n", mx.float32, [], data=0) + input("w", mx.float32, [4]).sum()); output("one", 1)' >long.mlxg
: >"$STDOUT"
"$MLXRUN" long.mlxg -i w=w.npy --steps 2000000000 -o late.npz >"$STDOUT" 2>"$STDERR" --format text &
until [ -s "$STDOUT" ] || ! kill -0 $!; do sleep 0.02; done
printf '\1' | dd of=w.npy bs=1 seek=130 conv=notrunc status=none
status=0
wait $! || status=$?
equal $status 3
stderr_has "'w.npy' was written to while it was in use"
[ ! -e late.npz ] || fail "late.npz was written"
