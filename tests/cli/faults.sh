# Writes that fail or are killed, and standard streams in odd states.
. "$(dirname "$0")/lib.sh"
echo 'output("y", input("x", mx.float32, [param("n", 1000)], data=1) + mx.array([0.5] * 100).sum())' >g.mlxg
mkdir kept

# The messages go through a pipe, as the limit is on every file.
without_room() {
  status=0
  message=$( (ulimit -f 0 && "$MLXRUN" "$@" --format none) 2>&1) || status=$?
  [[ $status = 3 && $message = *"cannot write 'kept/"* ]] || fail "status $status: $message"
}

for destination in --output={f.npy,f.npz,f.safetensors,f.json} --export-dot={f.dot,f.svg} \
  --{save-inputs,report,trace,export-json}=f.json --junit=f.xml; do
  check "a full disk under $destination leaves the earlier file, and nothing else"
  file=kept/${destination#*=}
  run g.mlxg "${destination%=*}=$file"
  rm -f kept/*.constants.safetensors
  echo earlier >>"$file"
  cp "$file" earlier
  without_room g.mlxg "${destination%=*}=$file"
  same_files "$file" earlier
  equal "$(ls -A kept)" "${file#*/}"
  rm "$file"
done
without_room g.mlxg --dump-kernels kept
equal "$(ls -A kept)" ""

check "a full standard output is an error for every writer"
for option in --format={text,json,safetensors} --{report,trace,junit,export-json}=- --{explain,inspect,export-dot,help}; do
  echo 'output("y", mx.exp(mx.arange(3)))' | STDOUT=/dev/full exits 3 - "$option"
  stderr_has "cannot write standard output"
done

check "an export that fails leaves the earlier graph its own constants"
printf '%s\n' 'x = mx.array([param("n", 1)] * 100)' 'for i in range(param("n", 1)): x = x + 1' 'output("y", x)' >table.mlxg
run table.mlxg --export-json table.json -o want.json
(ulimit -f 4 && exits 3 table.mlxg --set n=500 --export-json table.json)
run table.json --expect want.json

check "a kill during a write leaves the earlier file"
echo earlier >kept/f.json
"$MLXRUN" g.mlxg --set n=20000000 -o kept/f.json &
until readlink /proc/$!/fd/* | grep -q /kept/ || ! kill -0 $!; do sleep 0.01; done
kill -KILL $!
wait $! 2>/dev/null || :
equal "$(cat kept/f.json) $(ls kept)" "earlier f.json"

check "a later write removes an old temporary file"
touch -d 2020-01-01 kept/.mlxrun-1-0
run g.mlxg -o kept/f.json
[ ! -e kept/.mlxrun-1-0 ] || fail "it is still there"

check "with standard error closed, a note does not land in a file"
echo 'output("h", mx.ones(2, mx.bfloat16))' >half.mlxg
run half.mlxg -o open.npy
"$MLXRUN" half.mlxg -o closed.npy 2>&-
same_files open.npy closed.npy

check "pipes that the caller left non-blocking are waited for"
(sleep 0.2 && cat g.mlxg) | {
  dd iflag=nonblock oflag=nonblock count=0 status=none
  "$MLXRUN" - --set n=100000 --format json 2>"$STDERR"
} | (sleep 0.4 && cat >"$STDOUT")
json_is '.outputs.y.data | length' 100000

check "two options cannot write one file"
refuses "would both write 'f.json'" g.mlxg -o f.json --report f.json
ln -s . here
refuses "would both write 'here/f.npz'" g.mlxg -o f.npz --save-inputs here/f.npz

check "two spellings of one output file fill it together"
echo 'output("a", 1); output("b", 2)' | run - -o a=both.json -o b=./both.json
equal "$(jq -c '.outputs | keys' both.json)" '["a","b"]'

check "no option overwrites the graph"
run g.mlxg --export-json g.json
cp g.json before.json
for option in --output --report --export-json; do
  refuses "$option would overwrite the graph 'g.json'" g.json $option ./g.json
done
same_files g.json before.json
